"""Writes to the terminal: results to stdout, and progress to stderr.

Control and invisible characters are always escaped, because much of the text comes from servers.
"""

import json
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from polychrome.api.text import visible

Cell = str | Text

_UNLIMITED_WIDTH = 100_000
_COLUMN_GAP = 3


def _console(*, stderr: bool = False) -> Console:
    # As in kubectl, lines are never cropped. Otherwise one long name could hide a whole column.
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=_UNLIMITED_WIDTH
    )


def styled(text: str, style: str = "") -> Text:
    return Text(visible(text), style=style)


def _text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else styled(cell)


def show(*parts: Cell) -> None:
    """Print a line of the result to stdout."""
    _console().print(Text.assemble(*map(_text, parts)), soft_wrap=True)


def info(*parts: Cell) -> None:
    """Print a line for the user to stderr."""
    _console(stderr=True).print(Text.assemble(*map(_text, parts)), soft_wrap=True)


def success(message: str) -> None:
    info(styled("✔ ", "green"), message)


def warn(message: str) -> None:
    info(styled("! ", "yellow"), message)


def confirm(question: str) -> bool:
    """Ask a yes-or-no question. An empty answer, the end of input and Ctrl-C all mean no."""
    # asyncio turns Ctrl-C into a cancellation, which a blocking read would not notice.
    handler = (
        signal.signal(signal.SIGINT, signal.default_int_handler) if sys.stdin.isatty() else None
    )
    try:
        return click.confirm(visible(question), err=True)
    except click.Abort:
        info()
        return False
    finally:
        if handler:
            signal.signal(signal.SIGINT, handler)


@contextmanager
def progress(message: str) -> Iterator[None]:
    """Show a spinner while the block runs, or print the message if stderr is not a terminal."""
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status(styled(message)):
            yield
    else:
        info(f"{message}...")
        yield


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, indent: int = 0) -> None:
    """Print columns as kubectl does. If all headings are empty, their row is omitted."""
    # rich's Table is many times slower, because it prepares every cell for wrapping.
    header = [[styled(heading, "bold") for heading in headings]] if any(headings) else []
    grid = [list(map(_segment, row)) for row in (*header, *rows)]
    widths = [max(cell.cell_length for cell in column) for column in zip(*grid, strict=True)]
    segments: list[Segment] = []
    for cells in grid:
        spaces = indent
        for cell, width in zip(cells, widths, strict=True):
            if cell.text:  # Spaces are written only before text, so that no line ends in them.
                segments += Segment(" " * spaces), cell
                spaces = 0
            spaces += width - cell.cell_length + _COLUMN_GAP
        segments.append(Segment.line())
    _console().print(Segments(segments), crop=False)


def _segment(cell: Cell) -> Segment:
    if isinstance(cell, Text):
        return Segment(cell.plain, Style.parse(str(cell.style)))
    return Segment(visible(cell))


def print_objects(items: Sequence[object], output: str, *, single: bool = False) -> None:
    """Print objects as kubectl does: a single object by itself, and otherwise a List."""
    print_data(items[0] if single else {"apiVersion": "v1", "kind": "List", "items": items}, output)


def print_data(data: object, output: str) -> None:
    """Print JSON or YAML, escaping control and invisible characters. JSON is all ASCII."""
    if output == "json":
        click.echo(json.dumps(data, indent=2))
    else:
        from polychrome.cli.yaml_text import to_yaml  # It is slow to import.

        click.echo(to_yaml(data).encode(), nl=False)  # YAML is UTF-8 in any locale.
