"""Removing characters that a model can read but a person cannot see."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

_INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\p{Cc}--[\t\n\r]]"
_PLAIN_SCRIPTS = r"\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\p{Hira}\p{Kana}\p{Hangul}\p{Common}"
_RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}&&\p{L}]"
_FLAGS = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in region)
    for region in ("gbeng", "gbsct", "gbwls")
)
# Legitimate uses. Each must be next to a visible character that needs it, so a run of invisible
# characters cannot carry a message.
_NEEDED = (
    rf"(?<=\U0001F3F4)(?:{_FLAGS})\U000E007F",
    r"(?<=[\p{Emoji}--\p{ASCII}])[\uFE0E\uFE0F]",
    r"(?<=[0-9#*])\uFE0F(?=\u20E3)",
    r"(?<=\p{Extended_Pictographic}[\uFE0F\p{Emoji_Modifier}]?)\u200D(?=\p{Extended_Pictographic})",
    # Joiners in Persian and the scripts of India, and the word break of Thai and its neighbours.
    rf"(?<=[\p{{L}}\p{{Mn}}\p{{Mc}}--[{_PLAIN_SCRIPTS}{_INVISIBLE}\u0300-\u036F]])[\u200B-\u200D]",
    rf"(?<={_RIGHT_TO_LEFT})[\u200E\u200F\u061C]|[\u200E\u200F\u061C](?={_RIGHT_TO_LEFT})",
    r"(?<=\p{Han})[\uFE00-\uFE02\U000E0100-\U000E011F]",
    r"(?<=[\p{Mongolian}&&\p{L}])[\u180B-\u180F]",
)
_NEEDED_OR_NOT = rf"(?={_INVISIBLE})(?:({'|'.join(_NEEDED)})|.)"


@cache
def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # It is slow to import.

    return regex.compile(pattern, regex.V1)


def strip_invisible(text: str) -> str:
    """Remove invisible characters, except those that a script or an emoji needs."""
    if text.isascii() and text.isprintable():
        return text
    return (
        _compiled(_NEEDED_OR_NOT).sub(r"\1", text) if _compiled(_INVISIBLE).search(text) else text
    )


def escape_invisible(pattern: str) -> str:
    """Escape the invisible characters in a regular expression, keeping its meaning.

    Characters beyond the Basic Multilingual Plane have no portable escape, and are left as they
    are.
    """
    return _compiled(_INVISIBLE).sub(
        lambda match: f"\\u{ord(match[0]):04x}" if match[0] <= "\uffff" else match[0], pattern
    )
