"""Tool search: BM25 and embeddings together."""

import asyncio
import heapq
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

from polychrome.api import defaults
from polychrome.api.errors import InvalidInput
from polychrome.api.status import ToolDescriptor
from polychrome.catalog.digests import canonical, sha256
from polychrome.catalog.tool import Tool
from polychrome.search.lexical import bm25, in_words, terms
from polychrome.search.loader import ModelLoader

if TYPE_CHECKING:
    from polychrome.search.encoder import Encoder, Vector

T = TypeVar("T")
_Key: TypeAlias = tuple[str, str | None]

NO_MODEL = "none"
MAX_QUERY = 2000

_MAX_TEXT = 8000
_MAX_EXAMPLES = 16
_LOAD_BATCH = 256
_EMBED_BATCH = 4
_SAVE_BATCH = 64
_EXAMPLE_END = re.compile(r"\n|;|(?<=[.?!])\s+")


@dataclass(frozen=True)
class Shortlist:
    """The tools that best fit a query."""

    tools: tuple[Tool, ...]
    """Best first."""
    note: str | None = None
    """Why they were ranked by BM25 alone, if they were."""


@dataclass(slots=True)
class _Entry:
    """One tool in the search index."""

    terms: Counter[str]
    length: int
    vector: "Vector | None" = None


class VectorStore(Protocol):
    """Where vectors outlast the process, by a digest of the model and the text."""

    async def load(self, digests: Sequence[str]) -> Mapping[str, bytes]: ...

    async def save(self, vectors: Mapping[str, bytes]) -> None: ...


def check_query(query: object, limit: object) -> None:
    if not (isinstance(query, str) and query.strip() and len(query) <= MAX_QUERY):
        raise InvalidInput(
            f"The query must say what you want to do, in 1 to {MAX_QUERY} characters."
        )
    if type(limit) is not int or not 1 <= limit <= defaults.MAX_SEARCH_LIMIT:
        raise InvalidInput(
            f"The limit must be a whole number from 1 to {defaults.MAX_SEARCH_LIMIT}."
        )


class Ranker:
    """The search index and its model. Only the ranker's own thread adds or removes entries."""

    def __init__(
        self,
        model: str | None = None,
        store: VectorStore | None = None,
        patience: float | None = None,
    ) -> None:
        """After `patience` seconds of indexing, a search ranks by BM25 instead of waiting."""
        self.in_use = asyncio.Event()
        """Set by the first search."""
        self._store = store
        self._patience = patience
        self._unsaved: deque[tuple[str, bytes]] = deque()
        self.indexed: dict[_Key, _Entry] = {}
        model = model or os.environ.get("POLYCHROME_SEARCH_MODEL") or defaults.SEARCH_MODEL
        self._loader = None if model == NO_MODEL else ModelLoader(model)
        self._thread = ThreadPoolExecutor(1, "search")

    async def shortlist(
        self, query: str, tools: Sequence[Tool], limit: int, *, words: bool = True
    ) -> Shortlist:
        """`words` false leaves BM25 out, to measure the model alone."""
        check_query(query, limit)
        if not tools:
            return Shortlist(())
        self.in_use.set()
        loaded = await self._encoder()
        encoder, note = (None, loaded) if isinstance(loaded, str) else (loaded, None)
        try:
            await asyncio.wait_for(self._add_missing(tools, encoder), self._patience)
        except TimeoutError:
            if encoder and await self._missing(tools, encoder):
                encoder, note = None, "new tools are still being indexed."
        best = await self._in_thread(lambda: self._best(query, tools, limit, encoder, words=words))
        return Shortlist(best, note and f"Ranked by BM25 alone: {note}")

    async def index(self, tools: Sequence[Tool]) -> None:
        """Index tools before anyone searches them."""
        loaded = await self._encoder()
        await self._add_missing(tools, None if isinstance(loaded, str) else loaded)

    async def keep_only(self, tools: Iterable[ToolDescriptor]) -> None:
        def forget() -> None:
            for key in self.indexed.keys() - set(map(_key, tools)):
                del self.indexed[key]

        await self._in_thread(forget)

    async def _missing(self, tools: Sequence[Tool], encoder: "Encoder | None") -> list[Tool]:
        return await self._in_thread(lambda: [t for t in tools if not self._is_indexed(t, encoder)])

    async def _add_missing(self, tools: Sequence[Tool], encoder: "Encoder | None") -> None:
        """This works in batches, so that a large catalog does not hold up other searches."""
        new = await self._missing(tools, encoder)
        for batch in _batches(new, _LOAD_BATCH):
            entries = await self._in_thread(partial(self._index, batch, None))
            if encoder and self._store:
                digests = [_vector_digest(tool.descriptor, encoder) for tool in batch]
                stored = await self._store.load(digests)
                for entry, digest in zip(entries, digests, strict=True):
                    if digest in stored:
                        entry.vector = encoder.from_bytes(stored[digest])
        for batch in _batches(await self._missing(new, encoder) if new else (), _EMBED_BATCH):
            await self._in_thread(partial(self._index, batch, encoder))
            if len(self._unsaved) >= _SAVE_BATCH:
                await self._save()
        await self._save()

    async def _save(self) -> None:
        vectors = dict(self._unsaved.popleft() for _ in range(len(self._unsaved)))
        if vectors and self._store:
            await self._store.save(vectors)

    def _best(
        self,
        query: str,
        tools: Sequence[Tool],
        limit: int,
        encoder: "Encoder | None",
        *,
        words: bool,
    ) -> tuple[Tool, ...]:
        entries, asked = self._index(tools, encoder), terms(query)
        # A tool's entry lacks its service's name, but a query such as "in github" should match.
        named = {
            s: Counter(asked.keys() & terms(s).keys()) for s in {tool.service for tool in tools}
        }
        documents = [
            entry.terms + named[tool.service] if named[tool.service] else entry.terms
            for tool, entry in zip(tools, entries, strict=True)
        ]
        scores = bm25(asked, documents, [entry.length for entry in entries])
        positions: Iterable[int] = [position for position, score in enumerate(scores) if score]
        if encoder:
            vectors = [entry.vector for entry in entries if entry.vector is not None]
            scores, positions = (
                encoder.scores(query, vectors, scores if words else None),
                range(len(tools)),
            )
        best = heapq.nsmallest(
            limit, positions, key=lambda position: (-scores[position], tools[position].name)
        )
        return tuple(tools[position] for position in best)

    def _is_indexed(self, tool: Tool, encoder: "Encoder | None") -> bool:
        entry = self.indexed.get(_key(tool.descriptor))
        return entry is not None and (encoder is None or entry.vector is not None)

    def _index(self, tools: Sequence[Tool], encoder: "Encoder | None") -> list[_Entry]:
        return [self._entry(tool, encoder) for tool in tools]

    def _entry(self, tool: Tool, encoder: "Encoder | None") -> _Entry:
        frozen = tool.descriptor
        if (entry := self.indexed.get(_key(frozen))) is None:
            texts = frozen.name, frozen.title, frozen.description, frozen.expansion
            counted = terms(" ".join(text[:_MAX_TEXT] for text in texts if text))
            entry = self.indexed[_key(frozen)] = _Entry(counted, counted.total())
        if encoder and entry.vector is None:
            entry.vector = encoder.blend(_passages(frozen))
            self._unsaved.append((_vector_digest(frozen, encoder), entry.vector.tobytes()))
        return entry

    async def _encoder(self) -> "Encoder | str":
        """The model, or why there is none."""
        return await self._loader.encoder() if self._loader else "no model is set."

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _key(tool: ToolDescriptor) -> _Key:
    return tool.digest, tool.expansion


def _vector_digest(tool: ToolDescriptor, encoder: "Encoder") -> str:
    return sha256(canonical([encoder.digest, _passages(tool)]).encode())


def _batches(tools: Sequence[Tool], size: int) -> Iterator[Sequence[Tool]]:
    return (tools[start : start + size] for start in range(0, len(tools), size))


def _passages(tool: ToolDescriptor) -> list[tuple[str, float]]:
    """The weighted texts whose mean is a tool's vector. Each example request is one text."""
    name, description = in_words(tool.name), (tool.description or tool.title or "")[:_MAX_TEXT]
    examples = [each.strip() for each in _EXAMPLE_END.split((tool.expansion or "")[:_MAX_TEXT])]
    own = [(f"{name}: {description}", 0.6), (description, 0.6), (name, 0.3)]
    said = [(each, 1.0) for each in examples if each][:_MAX_EXAMPLES]
    return [(text, weight) for text, weight in own + said if text]
