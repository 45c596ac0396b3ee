"""Keeps the tokens that `polychrome login` obtained.

They are encrypted under a key in the user's runtime folder, which is kept out of backups and is
emptied at a restart. So a copy of the home folder holds no usable token.
"""

import json
import math
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from cryptography.fernet import Fernet, InvalidToken
from pydantic import ConfigDict, Field, TypeAdapter

from polychrome.api.errors import PolychromeError
from polychrome.api.model import Model


class Login(Model):
    """A person's sign-in to one gateway."""

    user: str
    namespace: str | None
    tokens: str = Field(repr=False)
    """The SDK's `Tokens`, as JSON."""


class Address(Model):
    """Where the latest login was. It is no secret, and outlasts the login."""

    gateway: str
    namespace: str | None


_LASTING_SECONDS = 60
_Logins = TypeAdapter(dict[str, Login], config=ConfigDict(defer_build=True))


def read() -> dict[str, Login]:
    """Return the logins by gateway URL, the latest last. Without their key there are none."""
    with suppress(OSError, InvalidToken, ValueError):
        encrypted = _file().read_bytes()
        return _Logins.validate_json(Fernet(_key_file().read_bytes()).decrypt(encrypted))
    return {}


def lasting_token(gateway: str) -> str:
    """Return the login's access token if it needs no refresh, without loading the slow SDK."""
    tokens = json.loads(login.tokens) if (login := read().get(gateway)) else {}
    has_time = (tokens.get("expires_at") or math.inf) > time.time() + _LASTING_SECONDS
    return str(tokens.get("access_token", "")) if has_time else ""


def addresses() -> dict[str, str | None]:
    """Return the namespace for each gateway's URL, the latest login's last."""
    found = {gateway: login.namespace for gateway, login in read().items()}
    with suppress(OSError, ValueError):
        latest = Address.model_validate_json(_address_file().read_bytes())
        return {latest.gateway: latest.namespace} | found
    return found


@contextmanager
def editing() -> Iterator[dict[str, Login]]:
    """Yield the logins, and store any change. The lock lets a refresh token be spent only once."""
    from filelock import FileLock  # It is slow to import.

    try:
        with FileLock(_key_file().with_suffix(".lock")):
            logins = read()
            yield logins
            if not logins:
                return _file().unlink(missing_ok=True)
            gateway, login = next(reversed(logins.items()))
            latest = Address(gateway=gateway, namespace=login.namespace)
            _replace(_address_file(), latest.model_dump_json().encode())
            _replace(_file(), _key_or_new().encrypt(_Logins.dump_json(logins)))
    except OSError as error:
        raise PolychromeError(
            f"The login cannot be stored ({error.filename}: {error.strerror}). Check that folder."
        ) from None


def _key_or_new() -> Fernet:
    with suppress(FileNotFoundError, ValueError):
        return Fernet(_key_file().read_bytes())
    _replace(_key_file(), key := Fernet.generate_key())
    return Fernet(key)


def _file() -> Path:
    return platformdirs.user_state_path("polychrome") / "logins"


def _address_file() -> Path:
    return _file().with_name("gateway.json")


def _key_file() -> Path:
    with warnings.catch_warnings(action="ignore"):  # Without XDG_RUNTIME_DIR, it warns.
        return platformdirs.user_runtime_path("polychrome", ensure_exists=True) / "logins.key"


def _replace(file: Path, content: bytes) -> None:
    """Write a file that only the user can read, whole or not at all."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft)
    Path(draft.name).replace(file)
