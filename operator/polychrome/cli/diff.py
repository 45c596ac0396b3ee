"""Prints the differences between a service's frozen tools and the server's current tools."""

import re

from rich.text import Text

from polychrome.api.model import Json
from polychrome.api.text import visible
from polychrome.catalog.drift import ABSENT
from polychrome.cli.output import show, styled
from polychrome.review.diff import Comparison, as_text
from polychrome.review.labels import hints
from polychrome.review.word_diff import diff_words

_MARKER = re.compile(r"\[-|-\]|\{\+|\+\}")


def show_comparison(comparison: Comparison) -> None:
    for warning in comparison.warnings:
        show(styled(f"! {warning}", "bold red"))
    show_changes(comparison)


def show_changes(comparison: Comparison) -> None:
    compared = comparison.to_json()
    for section in filter(None, (compared, compared.get("features"))):
        _show_section(section)


def _show_section(compared: Json) -> None:
    for tool in compared["changed"]:
        show(styled(f"~ {tool['name']}", "bold yellow"))
        if "rejected" in tool:
            show("    ", f"It can no longer be served: {tool['rejected']}")
        for change in tool["changes"]:
            show("    ", styled(f"{change['path']}: ", "bold"), _change_text(change))
    for tool in compared["added"]:
        show(styled(f"+ {tool['name']}", "bold green"))
        show_definition(tool)
    for name in compared["removed"]:
        show(styled(f"- {name}", "bold red"))


def show_definition(tool: Json) -> None:
    """Print the whole definition of a tool or a feature, because a model sees all of it."""
    for key, value in tool.items():
        if key != "name" and isinstance(value, str | dict | list):
            first, *rest = (value if isinstance(value, str) else as_text(value)).split("\n")
            # A bar marks each further line, so that none can pass for another field.
            show("    ", styled(f"{key}: ", "bold"), first)
            for line in rest:
                show("      | ", line)
    if "readOnly" in tool:
        show("    ", styled("hints: ", "bold"), hints(tool))


def word_diff(before: str, after: str) -> Text:
    """Mark changed words as git does, `[-old-]{+new+}`, which is readable without colour."""
    result = Text()
    for old, new in diff_words(before, after):
        result += _escape_markers(old) if old == new else _removed(old) + _added(new)
    return result


def _escape_markers(text: str) -> Text:
    """Escape diff markers in a server's text, which could otherwise show new words as removed."""
    return Text(_MARKER.sub(lambda marker: "\\".join(marker[0]), visible(text)))


def _removed(text: str) -> Text:
    return Text.assemble("[-", _escape_markers(text), "-]", style="red") if text else Text()


def _added(text: str) -> Text:
    return Text.assemble("{+", _escape_markers(text), "+}", style="green") if text else Text()


def _change_text(change: Json) -> Text:
    before, after = change.get("before", ABSENT), change.get("after", ABSENT)
    if isinstance(before, str) and isinstance(after, str):
        return word_diff(before, after)
    return Text() + _removed(as_text(before)) + _added(as_text(after))
