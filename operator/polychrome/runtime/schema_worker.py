"""Reads a schema and a value, a line each, and prints the problems. See harness.validation."""

import json
import os
import resource
import signal
import sys
from contextlib import suppress

from polychrome.calls.arguments import problems

_SECONDS = 1.0
_SECONDS_PER_BYTE = 4e-6
_MEMORY_BYTES = 512 * 1024 * 1024


def main() -> None:
    os.nice(10)
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    lines = sys.stdin.buffer
    while (schema := lines.readline()) and (value := lines.readline()):
        # With no handler, the timer's signal ends the process wherever it is stuck.
        signal.setitimer(signal.ITIMER_PROF, _SECONDS + len(value) * _SECONDS_PER_BYTE)
        print(json.dumps(problems(schema.decode(), json.loads(value))), flush=True)


if __name__ == "__main__":
    main()
