"""The format of blobs: data too large for a status, packed for a ConfigMap.

This is a stored format, described in docs/formats.md. A blob is named after its content, so a new
blob never overwrites the one that the status points to. A crash between writing a blob and updating
the status therefore loses nothing.
"""

import gzip
import hashlib
import io
import re
import zlib
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from pydantic import ValidationError

from polychrome.api.json_size import count_values
from polychrome.api.model import Model
from polychrome.api.status import (
    BlobRef,
    FeatureDescriptor,
    RejectedTool,
    ToolDescriptor,
    ToolHints,
)
from polychrome.api.toolservice import ToolService
from polychrome.catalog.classification import Classification
from polychrome.catalog.descriptors import Catalog
from polychrome.catalog.digests import sha256
from polychrome.catalog.limits import MAX_LISTING_BYTES, MAX_VALUES

BlobKind: TypeAlias = Literal["catalog", "live", "verdicts"]

# A schema is stored as text, in which escaping can double its size.
_MAX_UNPACKED_BYTES = 3 * MAX_LISTING_BYTES
_MAX_UNPACKED_VALUES = 2 * MAX_VALUES


class Contents(Model):
    """The unpacked contents of a blob. Each kind of blob uses only some of the fields."""

    format: Literal[1] = 1
    version: str | None = None
    tools: tuple[ToolDescriptor, ...] = ()
    features: tuple[FeatureDescriptor, ...] | None = None
    rejected_tools: tuple[RejectedTool, ...] = ()
    app_only_tools: tuple[str, ...] | None = None
    earlier_hints: tuple[ToolHints, ...] | None = None
    verdicts: dict[str, Classification] = {}  # noqa: RUF012 - pydantic copies defaults

    @property
    def catalog(self) -> Catalog:
        app_only = frozenset(self.app_only_tools or ())
        return Catalog(self.tools, self.rejected_tools, app_only, features=self.features or ())


@dataclass(frozen=True)
class Blob:
    """A packed blob, with the reference that a status holds to it."""

    ref: BlobRef
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a blob that is missing, altered or in an unknown format."""

    why: str


def name_prefix(service: ToolService) -> str:
    return service.name[:200].rstrip(".")


def is_blob_name(service: ToolService, name: str) -> bool:
    kinds = "|".join(get_args(BlobKind))
    pattern = rf"{re.escape(name_prefix(service))}-({kinds})-[0-9a-f]{{12}}"
    return re.fullmatch(pattern, name) is not None


def pack(service: ToolService, kind: BlobKind, contents: Contents) -> Blob:
    data = gzip.compress(contents.model_dump_json(exclude_none=True).encode(), 6, mtime=0)
    digest = sha256(data)
    # The UID keeps a recreated service from reusing a ConfigMap that is being garbage-collected
    # with its predecessor.
    suffix = hashlib.sha256(f"{service.metadata.uid} {digest}".encode()).hexdigest()[:12]
    name = f"{name_prefix(service)}-{kind}-{suffix}"
    return Blob(BlobRef(name=name, digest=digest), data)


def unpack(ref: BlobRef, data: bytes) -> Contents | Unreadable:
    if sha256(data) != ref.digest:
        return Unreadable(f"ConfigMap {ref.name} was altered.")
    if isinstance(text := decompress(ref.name, data), Unreadable):
        return text
    if count_values(text) > _MAX_UNPACKED_VALUES:
        return Unreadable(f"ConfigMap {ref.name} holds more than a server may list.")
    try:
        return Contents.model_validate_json(text)
    except ValidationError:
        return Unreadable(f"ConfigMap {ref.name} has a newer format. Upgrade Polychrome.")


def decompress(name: str, data: bytes) -> bytes | Unreadable:
    """Unpack the data of the ConfigMap `name`, up to a limit."""
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        return Unreadable(f"ConfigMap {name} does not hold gzip data.")
    if len(unpacked) > _MAX_UNPACKED_BYTES:
        return Unreadable(f"ConfigMap {name} holds more than a server may list.")
    return unpacked
