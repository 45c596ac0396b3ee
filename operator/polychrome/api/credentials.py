"""Containers that never print the credentials they hold, and redaction of credentials in text."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec

from polychrome.api.json_size import few_strings
from polychrome.api.key_detection import (
    DISTINCTIVE_LENGTH,
    secret_parts,
    suspected_keys,
)

REDACTED = "[redacted]"

_to_json = msgspec.json.Encoder(enc_hook=str).encode  # The hook is for subclasses of `str`.


def is_header_value(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable()


def _encodings(secret: str) -> Iterator[str]:
    """Yield a secret as it is, URL-encoded, JSON-escaped and in base64."""
    escaped = json.dumps(secret)[1:-1]
    yield from (secret, quote(secret, safe=""), escaped, escaped.replace("/", "\\/"))
    if len(secret) >= DISTINCTIVE_LENGTH:
        # Text has three base64 forms, depending on its offset. The characters at either end also
        # depend on the neighbouring bytes, so they are left out.
        for offset in range(3):
            data = secret.encode()[offset:]
            encoded = base64.b64encode(data[: len(data) // 3 * 3]).decode()
            yield from (encoded, encoded.replace("+", "-").replace("/", "_"))


def _rare_encodings(secret: str) -> Iterator[str]:
    """Yield a secret as forms, HTML, and the JSON encoders of Go and .NET escape it."""
    yield from (quote(secret, safe=""), quote(secret), quote_plus(secret), html.escape(secret))
    yield secret.translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&"})
    yield secret.translate({ord(char): f"\\u{ord(char):04X}" for char in "<>&+'`\""})


class Redactor:
    """Removes known secret values, also where they are URL-encoded, JSON-escaped or in base64."""

    def __init__(self, secrets: Iterable[str] = (), parts: Iterable[str] = ()) -> None:
        secrets, parts = set(secrets), set(parts)
        self.whole_values: Redactor = Redactor(secrets) if parts else self
        """A redactor that ignores `parts`.

        A tool's digest is computed after this redactor has run, so its output must never change.
        """
        patterns = {each for secret in secrets | parts if secret for each in _encodings(secret)}
        # Longest first, so that a secret that contains another is redacted in full.
        self._patterns = sorted(patterns, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for pattern in self._patterns:
            if len(pattern) >= DISTINCTIVE_LENGTH:
                text = text.replace(pattern, REDACTED)
            elif pattern in text:
                text = re.sub(rf"(?<!\w){re.escape(pattern)}(?!\w)", REDACTED, text)
        return text

    def in_json(self, value: Any) -> Any:
        """Return a JSON value with all its strings and keys redacted."""
        return self._walk(value) if self._patterns and self._may_be_in(value) else value

    def _may_be_in(self, value: Any) -> bool:
        if (strings := few_strings(value)) is not None:
            return any(pattern in text for text in strings for pattern in self._patterns)
        # Searching many values as one text is a hundred times faster than walking them.
        whole = _to_json(value)
        return any(pattern in whole for pattern in self._json_patterns)

    @cached_property
    def _json_patterns(self) -> list[bytes]:
        return [_to_json(pattern)[1:-1] for pattern in self._patterns]

    def _walk(self, value: Any) -> Any:
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {self(key): self._walk(each) for key, each in value.items()}
        return [self._walk(each) for each in value] if isinstance(value, list) else value

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def finds(self, text: str) -> bool:
        return self(text) != text


class Headers(Mapping[str, str]):
    """The HTTP headers for a service, as a mapping that does not print its values."""

    def __init__(
        self,
        values: Mapping[str, str] | None = None,
        secrets: Iterable[str] = (),
        urls: Iterable[str] = (),
    ) -> None:
        self._values = dict(values or {})
        self._secrets = tuple(secrets)
        self._urls = tuple(urls)

    @property
    def hold_credential(self) -> bool:
        return bool(self._secrets)

    @cached_property
    def redact(self) -> Redactor:
        """A redactor for the service's credentials, their parts and any keys in its URLs."""
        parts = {part for secret in self._secrets for part in secret_parts(secret)}
        parts |= {part for url in self._urls for part in suspected_keys(url).values()}
        parts |= {each for secret in {*self._secrets, *parts} for each in _rare_encodings(secret)}
        return Redactor(self._secrets, parts - set(self._secrets))

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Headers({dict.fromkeys(self._values, REDACTED)})"


@dataclass(frozen=True, repr=False)
class TLSMaterial:
    """A CA, a client certificate and its key, as PEM. Each is empty if the spec names none."""

    ca: bytes = b""
    certificate: bytes = b""
    key: bytes = b""

    def __bool__(self) -> bool:
        return bool(self.ca or self.certificate)


@dataclass(frozen=True, repr=False)
class Credentials:
    """All the credentials that a spec names, as read from the cluster at one moment."""

    headers: Mapping[str, str] = field(default_factory=dict)
    client_secret: str = ""
    tls: TLSMaterial = TLSMaterial()
    secrets: tuple[str, ...] = ()
    """Every value that must not be shown."""
    urls: tuple[str, ...] = ()

    @cached_property
    def as_headers(self) -> Headers:
        return Headers(self.headers, self.secrets, self.urls)
