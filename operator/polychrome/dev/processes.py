"""Child processes that never outlive their parent.

The children share a process group with a watchdog shell that waits on a pipe from the parent.
However the parent ends, even by kill -9, the pipe closes and the shell kills the group.
"""

import asyncio
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Self

from polychrome.api.errors import PolychromeError

_WATCHDOG = 'trap "" INT TERM HUP; read _; kill -TERM 0; sleep 1; rm -rf "$1"; kill -KILL 0'
# These ports are below the ephemeral range. Each process tries them in a different order.
_ports = itertools.cycle(random.sample(range(12_000, 30_000), 18_000))
_reservations: deque[int] = deque()
_MAX_RESERVATIONS = 32
_START_SECONDS = 90
_STOP_SECONDS = 5


class ProcessFailed(PolychromeError):
    """A child process exited, or never became ready."""


def free_port(preferred: int = 0) -> int:
    """Return a free port on loopback, which is `preferred` if possible.

    The kernel does not choose the port, because it could hand the same port out again before the
    child binds it.
    """
    for port in itertools.chain([preferred] if preferred else [], itertools.islice(_ports, 100)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            _reserve(port)
            return port
    raise ProcessFailed("No port can be opened on 127.0.0.1. Check that loopback is up.")


def _reserve(port: int) -> None:
    """Bind the UDP port of the same number, so that `free_port` in other processes skips it.

    A child takes seconds to bind the TCP port, and another `polychrome dev` could take it
    meanwhile.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", port))
        _reservations.append(udp.detach())
    if len(_reservations) > _MAX_RESERVATIONS:
        os.close(_reservations.popleft())


class Processes:
    """A set of named child processes, with a private folder that is removed when they stop."""

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="polychrome-"))
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "polychrome-watchdog", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        return self

    def __exit__(self, *_: object) -> None:
        with self._watchdog:
            for name in reversed(list(self._children)):
                self.stop(name)
            shutil.rmtree(self.folder, ignore_errors=True)
            os.killpg(self._watchdog.pid, signal.SIGKILL)

    def start(
        self,
        name: str,
        *command: str | Path,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> subprocess.Popen[bytes]:
        with self.log(name).open("ab") as log:
            self._children[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
                process_group=self._watchdog.pid,
                user=user,
            )
        return self._children[name]

    def stop(self, name: str, *, grace_seconds: float = _STOP_SECONDS) -> None:
        """Send SIGTERM, wait up to `grace_seconds`, then kill. With 0, kill at once."""
        child = self._children.pop(name)
        if grace_seconds:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(grace_seconds)
        child.kill()
        child.wait()

    def wait(self, name: str) -> int:
        return self._children.pop(name).wait()

    def pid(self, name: str) -> int:
        return self._children[name].pid

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    async def until(self, name: str, ready: Callable[[], Awaitable[bool]]) -> None:
        """Wait for the child `name` to be ready."""
        try:
            async with asyncio.timeout(_START_SECONDS):
                while not await ready():
                    self._check_all_running()
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise self._failure(name, f"was not ready within {_START_SECONDS} s") from None

    async def supervise(self) -> NoReturn:
        """Run until any child exits, then raise ProcessFailed."""
        while True:
            self._check_all_running()
            await asyncio.sleep(0.5)

    def _check_all_running(self) -> None:
        for name, child in self._children.items():
            if child.poll() is not None:
                raise self._failure(name, f"ended with status {child.returncode}")

    def _failure(self, name: str, what: str) -> ProcessFailed:
        tail = self.log(name).read_text(errors="replace").splitlines()[-15:]
        return ProcessFailed("\n".join([f"{name} {what}. The end of its log:", *tail]))
