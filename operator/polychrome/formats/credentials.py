"""Detects credentials that a file does not mark as secret, to keep them out of output."""

import re
from collections.abc import Iterable

from polychrome.api.credentials import Headers
from polychrome.api.key_detection import (
    is_identifier_name,
    is_secret_name,
    keys_in_value,
    looks_like_token,
    suspected_keys,
)
from polychrome.api.text import excerpt, plain_url

# These words are not in `is_secret_name`, because that function decides what is redacted before
# a digest is taken. Adding words there would change digests.
_SECRET_HEADER = re.compile(
    r"(?<![a-z])(pin|t?otp|dsn|serial|hmac|(?<!country-)(?<!language-)code)(?![a-z])|licen[cs]e",
    re.IGNORECASE,
)
_SETTING_HEADER = re.compile(
    r"(?<![a-z])(id|name|user|email|agent|client|app|source|title|type|format|country|language"
    r"|timezone|url|host|port|origin|referer|tools|toolsets|features|scopes?|timeout|limit|control)$",
    re.IGNORECASE,
)
_PLAIN_VALUE = re.compile(r"([A-Za-z]{1,12}|\d{1,3})(, ?([A-Za-z]{1,12}|\d{1,3}))*")
_SHORT_WORD = re.compile(r"[A-Za-z]{0,7}")


def is_secret_header(name: str, value: str) -> bool:
    """Return whether a header may be secret. Only a plain word or a known setting is not."""
    if is_secret_name(name) or _SECRET_HEADER.search(name):
        return True
    if looks_like_token(value) or any(keys_in_value(value)):
        return True
    is_setting = is_identifier_name(name) or _SETTING_HEADER.search(name)
    return not (is_setting or _PLAIN_VALUE.fullmatch(value))


def is_url_with_key(name: str) -> bool:
    return bool(suspected_keys(name) or re.search(r"://[^/]*:[^/]*@", name))


def safe_key(key: str) -> str:
    """Return an object's key for use in a message. The key may be a URL with a credential."""
    return excerpt(plain_url(key) if is_url_with_key(key) else key)


def redact_secrets(text: str, secrets: Iterable[str], urls: Iterable[str]) -> str:
    """Redact these secrets from prose, and the keys in `urls` and in the prose's own URLs."""
    values = {each for secret in secrets for each in (secret, secret.rpartition(" ")[2])}
    own_urls = re.findall(r"\w+://\S*[\w=/]", text)
    values |= {key for url in own_urls for key in keys_in_value(url)}
    # A secret that is a short word is left alone: in prose, it is probably just that word.
    distinctive = [each for each in values if not _SHORT_WORD.fullmatch(each)]
    return Headers(secrets=distinctive, urls=urls).redact(text)
