"""What the kernel knows about a TCP connection. A socket of None is one that has been closed.

Only Linux counts acknowledged bytes. Elsewhere, whatever was written counts as acknowledged.
"""

import array
import fcntl
import math
import select
import socket
import struct
import termios
from contextlib import suppress

_TCP_INFO = getattr(socket, "TCP_INFO", -1)
_BYTES_ACKED_AND_RECEIVED = struct.Struct("120xQQ")


def unacknowledged_bytes(sock: socket.socket | None) -> int:
    """Return how many bytes in the kernel's send queue the peer has not acknowledged."""
    count = array.array("i", [0])
    if sock:
        with suppress(OSError):
            fcntl.ioctl(sock.fileno(), termios.TIOCOUTQ, count)
    return count[0]


def written_bytes(sock: socket.socket | None) -> float:
    """Return how many bytes the kernel has been given. For a closed socket, no peer has as many."""
    # In this order, an acknowledgement between the two questions is not counted twice.
    return (_acknowledged_bytes(sock) or 0) + unacknowledged_bytes(sock) if sock else math.inf


def has_acknowledged(sock: socket.socket | None, size: float) -> bool:
    """Return whether the peer has acknowledged the connection's first `size` bytes."""
    return sock is not None and ((count := _acknowledged_bytes(sock)) is None or count >= size)


def is_quiet(sock: socket.socket | None) -> bool:
    """Return whether the socket is open, with no data, close or reset waiting to be read."""
    if sock is None:
        return False
    poller = select.poll()
    poller.register(sock.fileno(), select.POLLIN)
    return not poller.poll(0)


def _acknowledged_bytes(sock: socket.socket) -> int | None:
    with suppress(OSError, struct.error):
        info = sock.getsockopt(socket.IPPROTO_TCP, _TCP_INFO, _BYTES_ACKED_AND_RECEIVED.size)
        acknowledged, received = _BYTES_ACKED_AND_RECEIVED.unpack(info)
        # A request has come, so a sandbox that has received nothing keeps neither count.
        return acknowledged if received else None
    return None
