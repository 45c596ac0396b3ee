"""Turns a comparison into rows for the side-by-side diff page."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from polychrome.api.model import Json
from polychrome.catalog.digests import definition
from polychrome.catalog.drift import by_label
from polychrome.catalog.features import for_review
from polychrome.review.diff import Comparison
from polychrome.review.labels import hints
from polychrome.review.word_diff import diff_words


@dataclass(frozen=True)
class Row:
    """One field of a tool, before and after."""

    path: str
    pieces: list[tuple[str, str]]
    """The word diff, as (old, new) pairs. An equal pair is unchanged text."""
    prose: bool = False
    """The line breaks are part of the server's text, so the page marks any that changed."""


@dataclass(frozen=True)
class Difference:
    """One tool or feature that was changed, added or removed, or whose hints were relaxed."""

    name: str
    kind: str
    rows: list[Row]
    note: str | None = None


def differences(comparison: Comparison) -> list[Difference]:
    compared = comparison.to_json()
    frozen = {tool.name: tool for tool in comparison.resolved.frozen or ()}
    found = _section(compared, lambda name: definition(frozen[name]))
    if "features" in compared:
        features = by_label(comparison.resolved.catalog)
        found += _section(compared["features"], lambda name: for_review(features[name]))
    changed = {tool["name"] for tool in compared["changed"]}
    # These tools match their frozen definitions, but an upgrade would still remove a gate.
    relaxed = [
        Difference(name, "relaxed", [_hints_row(comparison, name)])
        for name in comparison.lost_gates
        if name in frozen and name not in changed
    ]
    return found + relaxed


def _section(compared: Json, frozen: Callable[[str], Json]) -> list[Difference]:
    changed = [
        Difference(each["name"], "changed", list(map(_row, each["changes"])), each.get("rejected"))
        for each in compared["changed"]
    ]
    added = [
        Difference(each["name"], "added", _one_sided_rows(each, "after"))
        for each in compared["added"]
    ]
    removed = [
        Difference(name, "removed", _one_sided_rows(frozen(name), "before"))
        for name in compared["removed"]
    ]
    return changed + added + removed


def _hints_row(comparison: Comparison, name: str) -> Row:
    sides = (
        ", ".join(sorted(resolved.hints_in_force(resolved.by_upstream_name[name].frozen))) or "none"
        for resolved in (comparison.resolved, comparison.as_upgraded)
    )
    return Row("cautious hints", list(diff_words(*sides)))


def _row(change: Json) -> Row:
    before, after = (change.get(side) for side in ("before", "after"))
    if not (prose := isinstance(before, str) and isinstance(after, str)):
        before, after = (
            _json(change[side]) if side in change else "" for side in ("before", "after")
        )
    return Row(change["path"], list(diff_words(str(before), str(after))), prose)


def _one_sided_rows(tool: Json, side: str) -> list[Row]:
    texts = {
        key: value if isinstance(value, str) else _json(value)
        for key, value in tool.items()
        if key != "name" and isinstance(value, str | dict | list)
    }
    texts |= {"hints": hints(tool)} if "readOnly" in tool else {}
    return [
        Row(key, [("", text) if side == "after" else (text, "")]) for key, text in texts.items()
    ]


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
