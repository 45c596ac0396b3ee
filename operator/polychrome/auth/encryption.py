"""Encrypting people's tokens for the ledger, under keys from a file that can be rotated."""

import base64
import hashlib
import re
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken

from polychrome.api.errors import InvalidInput, PolychromeError
from polychrome.ledger.account_connections import Encrypted

_KEY = re.compile(r"[!-~]{32,1024}")


class KeyUnavailable(PolychromeError):
    """The gateway lacks the key that a token needs. Nothing stored was changed."""


class Keyring:
    """The encryption keys. The first encrypts, and any of them decrypts."""

    def __init__(self, file: str | None) -> None:
        self._file = file
        self._keys: dict[str, Fernet] = {}
        self.reload()

    @property
    def key_ids(self) -> list[str]:
        return list(self._keys)

    def reload(self) -> None:
        """Read the file again. If that fails, the earlier keys stay in use."""
        if self._file is None:
            return
        try:
            text = Path(self._file).read_text("utf-8-sig", "replace")
        except OSError as error:
            raise InvalidInput(f"--encryption-key-file: {error.strerror}.") from None
        self._keys = dict(map(_derive, _parse_keys(text)))

    def check_usable(self) -> None:
        if not self._keys:
            raise KeyUnavailable(
                "The gateway has no encryption key for people's tokens. Its administrator must set"
                " --encryption-key-file, or the chart's gateway.encryptionKeySecretRef."
            )

    def encrypt(self, binding: str, text: str) -> Encrypted:
        self.check_usable()
        key_id, key = next(iter(self._keys.items()))
        return Encrypted(key.encrypt(f"{binding} {text}".encode()).decode(), key_id)

    def decrypt(self, binding: str, encrypted: str) -> str | None:
        """Return the text, or None if it was encrypted for another binding."""
        self.check_usable()
        for key in self._keys.values():
            try:
                own, _, text = key.decrypt(encrypted).decode().partition(" ")
            except (InvalidToken, ValueError):
                continue
            return text if own == binding else None
        raise KeyUnavailable(
            "The stored token was encrypted under a key that the gateway does not have. The token"
            " is kept. The gateway's administrator must put that encryption key back."
        )


def _parse_keys(text: str) -> list[str]:
    keys = [line for each in text.splitlines() if (line := each.strip()) and line[0] != "#"]
    if not (keys and all(map(_KEY.fullmatch, keys))):
        raise InvalidInput(
            "--encryption-key-file must be UTF-8 text with one key on each line, of 32 or more"
            " characters and with no space. Make one with `openssl rand -base64 32`."
        )
    return keys


def _derive(key: str) -> tuple[str, Fernet]:
    """Return a key's ID and its cipher. This is a stored format: see docs/formats.md."""
    digest = hashlib.sha256(key.encode()).digest()
    return hashlib.sha256(digest).hexdigest()[:16], Fernet(base64.urlsafe_b64encode(digest))
