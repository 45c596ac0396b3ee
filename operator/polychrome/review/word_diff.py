"""Compares two texts word by word, or by lines if they are long."""

import difflib
import re
from collections.abc import Iterator

# A word diff takes quadratic time. Longer texts are compared by line, or else as a whole.
_MAX_WORDS = 1000
_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)


def diff_words(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Yield a word diff as (old, new) pairs. An equal pair is unchanged text."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    if len(old) + len(new) > 2 * _MAX_WORDS:
        yield from _diff_lines(before, after)
        return
    pending = ["", ""]
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        was, now = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        # Do not split a rewritten phrase at a space that both versions happen to share.
        if kind == "equal" and not (was.isspace() and any(pending)):
            yield pending[0], pending[1]
            yield was, now
            pending = ["", ""]
        else:
            pending = [pending[0] + was, pending[1] + now]
    yield pending[0], pending[1]


def _diff_lines(before: str, after: str) -> Iterator[tuple[str, str]]:
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    if len(old) + len(new) > 2 * _MAX_WORDS:
        yield before, after
        return
    for _, *span in difflib.SequenceMatcher(None, old, new).get_opcodes():
        yield "".join(old[span[0] : span[1]]), "".join(new[span[2] : span[3]])
