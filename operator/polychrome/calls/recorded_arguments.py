"""Redacts a call's arguments and cuts them to a limit, so that the ledger may keep them."""

import json
import re
from itertools import islice
from typing import Any

from polychrome.api.credentials import REDACTED, Redactor
from polychrome.api.key_detection import is_opaque
from polychrome.api.model import Json, Model
from polychrome.calls.request import encode_arguments

CUT = "[cut]"

_MIN_MEMBER_BYTES = 32
_LOOKAHEAD = 1024
"""How far past a cut the search for secrets goes, so that a secret is not cut in half first."""

# `api.key_detection` judges headers and URLs, where a false alarm costs little. In arguments, `key`
# and `session` usually name the very thing that a call acts on, so these patterns are narrower.
_NAMES = (
    r"pass(?:word|wd|phrase)|secret|credentials?|authorization|cookie|token"
    r"|(?:api|access|secret|private)[-_]?key"
)
_SECRET_NAME = re.compile(rf"(?:{_NAMES})$", re.IGNORECASE)
_NOT_A_CREDENTIAL = re.compile(
    r"(page|next|continuation|pagination|sync|cursor|idempotency)[-_]?token$", re.IGNORECASE
)
# A bare value after a space must hold a digit, or prose and source code would match.
_ASSIGNMENT = re.compile(
    rf"""({_NAMES})(?:\\?["']? ?[:=] ?\\?["']([^"'\n]+)|=([^\s"'&;]+)"""
    r"""|(?::| =) (?=\S{0,64}\d)(\S+))""",
    re.IGNORECASE,
)
_SECRET_TEXT = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
    r"|(?<![\w-])(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|AIza)"
    r"(?=[\w-]{0,200}[\dA-Z])[\w-]{20,}"
    r"|\bA[KS]IA[A-Z\d]{16}\b"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|(?<=[Bb]earer )[\w.~+/=-]{16,}"
    r"|(?i:(?<=authorization: basic )|(?<=authorization: token ))[\w.~+/=-]{8,}"
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]{1,256}@")

_LABELS = ("name", "key", "Name", "Key")
_VALUES = ("value", "Value", "data", "text", "new", "old")


class RecordedArguments(Model):
    """A call's arguments, as the ledger keeps them."""

    text: str
    """A JSON object, as compact ASCII text with sorted keys."""
    redacted: bool = False
    cut: bool = False
    """Values were shortened, or left out, to fit a limit."""

    def within(self, limit: int) -> "RecordedArguments":
        if len(self.text) <= limit:
            return self
        shorter = record(json.loads(self.text), self.text, Redactor(), limit)
        return shorter.replace(redacted=self.redacted)


def record(arguments: Json, encoded: str, redact: Redactor, limit: int) -> RecordedArguments:
    """Return at most `limit` bytes of `arguments`, whose JSON text is `encoded`."""
    without_credentials = redact.in_json(arguments)
    if len(encoded) <= limit:
        masker = _Masker(limit)
        text = encode_arguments(masker.mask(without_credentials))
        if masker.room > 0 and len(text) <= limit:
            return RecordedArguments(text=text, redacted=text != encoded)
    text = encode_arguments(_shorten(without_credentials, limit))
    return RecordedArguments(text=text, redacted=REDACTED in text, cut=True)


def mask_text(text: str) -> str:
    """Replace what plainly is a secret: a private key, a token or a password."""
    text = _URL_PASSWORD.sub(rf"\1{REDACTED}@", _SECRET_TEXT.sub(REDACTED, text))
    return _ASSIGNMENT.sub(_mask_assignment, text)


def _mask_assignment(match: re.Match[str]) -> str:
    value = match[2] or match[3] or match[4]
    name = match.string[max(0, match.start() - 16) : match.end(1)]
    return match[0].removesuffix(value) + (REDACTED if _is_secret(name, value) else value)


def _is_secret(name: str, value: str) -> bool:
    name = name[-32:]
    if not (value and _SECRET_NAME.search(name)) or _NOT_A_CREDENTIAL.search(name):
        return False
    # A token may also be a currency, or a word in a parser.
    return is_opaque(value[:256]) if name.lower().endswith("token") else True


class _Masker:
    """Masks the secrets in a JSON value. It drops whatever lies past its first `room` bytes."""

    def __init__(self, room: int) -> None:
        self.room = room

    def mask(self, value: Any, name: str = "") -> Any:
        self.room -= 1
        if isinstance(value, dict):
            # Headers and environment variables often come as {"name": ..., "value": ...}.
            label = next((value[key] for key in _LABELS if key in value), None)
            # What a secret's name holds is secret too, as in {"secret": {"value": ...}}.
            label = name if _SECRET_NAME.search(name[-32:]) else label
            names = dict.fromkeys(_VALUES, label) if isinstance(label, str) else {}
            return {
                self._text(key): self.mask(each, names.get(key) or key)
                for key, each in value.items()
                if self.room > 0
            }
        if isinstance(value, list):
            return [self.mask(each, name) for each in value if self.room > 0]
        if type(value) in (str, int) and _is_secret(name, str(value)):
            return REDACTED
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        kept = text[: max(self.room, 0)]
        self.room -= len(text)
        return mask_text(kept)


def _shorten(arguments: Json, limit: int) -> Json:
    """Share `limit` among the arguments, so that a long one cannot push out the others."""
    members = islice(arguments.items(), limit // _MIN_MEMBER_BYTES)
    smallest_first = sorted(members, key=lambda member: len(encode_arguments(member)))
    kept, room = {}, limit - 1
    for index, (name, value) in enumerate(smallest_first):
        share = room // (len(smallest_first) - index)
        masker = _Masker(share + _LOOKAHEAD)
        ((name, value),) = masker.mask({name: value}).items()
        if masker.room <= 0 or _member_bytes(name, value) > share:
            start = value if isinstance(value, str) else encode_arguments(value)
            while start and (size := _member_bytes(name, start + CUT)) > share:
                start = start[: len(start) * share // size]
            value = start + CUT
        if (size := _member_bytes(name, value)) <= share:
            kept[name], room = value, room - size
    return kept


def _member_bytes(name: str, value: Any) -> int:
    """The size of a member of an object, with the comma or brace that follows it."""
    return len(encode_arguments({name: value})) - 1
