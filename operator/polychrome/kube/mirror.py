"""A copy in memory of one kind of object, kept current by a watch."""

import asyncio
import logging
import time
from collections.abc import (
    Awaitable,
    Callable,
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import aclosing
from typing import Generic, NoReturn, TypeVar

from pydantic import ValidationError

from polychrome.api.model import Json
from polychrome.kube.cluster import Cluster, WatchExpired
from polychrome.kube.resources import Resource

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 1.0


class _Store(Generic[T]):
    """One namespace's items, by name and by the keys of an index."""

    def __init__(self, index: Callable[[T], Iterable[Hashable]]) -> None:
        self.items: dict[str, T] = {}
        self.indexed: dict[Hashable, dict[str, T]] = {}
        self._index = index

    def put(self, name: str, item: T) -> None:
        self.discard(name)
        self.items[name] = item
        for key in self._index(item):
            self.indexed.setdefault(key, {})[name] = item

    def discard(self, name: str) -> None:
        for key in self._index(self.items.pop(name)) if name in self.items else ():
            del self.indexed[key][name]
            if not self.indexed[key]:
                del self.indexed[key]


class Mirror(Generic[T]):
    """Of the named namespaces, or with none, of all."""

    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        namespaces: Sequence[str],
        convert: Callable[[Json], Awaitable[T]],
        index: Callable[[T], Iterable[Hashable]] = lambda _: (),
    ) -> None:
        """`index` gives the keys by which `find` gives an item."""
        self._index = index
        self.cluster = cluster
        self.namespaces = namespaces
        self._resource = resource
        self._convert = convert
        self._scopes: Sequence[str | None] = namespaces or [None]
        self._items: dict[str, _Store[T]] = {}
        self._revisions: dict[str | None, str] = {}
        never = (f"The {resource.plural} have not been read yet.", -float("inf"))
        self._trouble = dict.fromkeys(self._scopes, never)
        self._changed = asyncio.Event()

    def of(self, namespace: str) -> Mapping[str, T]:
        store = self._items.get(namespace)
        return store.items if store else {}

    def find(self, namespace: str, key: Hashable) -> Collection[T]:
        store = self._items.get(namespace)
        return list(store.indexed[key].values()) if store and key in store.indexed else ()

    def __iter__(self) -> Iterator[T]:
        return iter([item for store in self._items.values() for item in store.items.values()])

    def put(self, namespace: str, name: str, item: T) -> None:
        self._store(self._items, namespace).put(name, item)
        self._announce()

    def discard(self, namespace: str, name: str) -> None:
        self._store(self._items, namespace).discard(name)

    def _store(self, stores: dict[str, _Store[T]], namespace: str) -> _Store[T]:
        if namespace not in stores:
            stores[namespace] = _Store(self._index)
        return stores[namespace]

    def stale(self, namespace: str | None = None, *, longer_than: float = 0) -> str | None:
        """Why the copy of that namespace, or of any, may be out of date."""
        for scope, (cause, since) in self._trouble.items():
            covered = namespace is None or scope in (None, namespace)
            if covered and time.monotonic() - since >= longer_than:
                return cause
        return None

    def blind(self) -> str | None:
        """Why not one of its namespaces is current."""
        return self.stale() if len(self._trouble) == len(self._scopes) else None

    def next_change(self) -> asyncio.Event:
        return self._changed

    async def load(self, namespace: str | None = None) -> None:
        """Read what is not current, and raise if that fails. `follow` would keep trying."""
        for scope in self._scopes:
            if scope not in self._revisions and (namespace is None or scope in (None, namespace)):
                await self._list(scope)

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for scope in self._scopes:
                tasks.create_task(self._follow(scope))

    async def _follow(self, scope: str | None) -> NoReturn:
        while True:
            try:
                if scope not in self._revisions:
                    await self._list(scope)
                await self._watch(scope)
                continue
            except WatchExpired:
                pass
            except Exception as error:  # If this task ended, no new gate would ever be seen.
                cause = str(error) or repr(error)
                told, since = self._trouble.get(scope, (None, time.monotonic()))
                if cause != told:
                    log.warning(
                        "The view of %s may be out of date: %s", self._resource.plural, cause
                    )
                self._trouble[scope] = cause, since
            self._revisions.pop(scope, None)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _list(self, scope: str | None) -> None:
        items: dict[str, _Store[T]] = {}
        async for page in self.cluster.pages(self._resource.path(scope)):
            for body in page["items"]:
                await self._take(items, body)
        if scope in self._revisions:
            return  # Another list ended first, and this would undo what was seen since.
        self._items = self._items | {scope: self._store(items, scope)} if scope else items
        self._revisions[scope] = page["metadata"]["resourceVersion"]
        self._trouble.pop(scope, None)
        self._announce()

    async def _watch(self, scope: str | None) -> None:
        watch = self.cluster.watch(self._resource.path(scope), self._revisions[scope])
        async with aclosing(watch) as changes:
            async for kind, body in changes:
                metadata = body["metadata"]
                self._revisions[scope] = metadata["resourceVersion"]
                if kind == "BOOKMARK":
                    continue
                if kind == "DELETED":
                    self.discard(metadata["namespace"], metadata["name"])
                else:
                    await self._take(self._items, body)
                self._announce()

    async def _take(self, items: dict[str, _Store[T]], body: Json) -> None:
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        try:
            item = await self._convert(body)
        except ValidationError as error:
            # Its earlier state may have had fewer gates, so that cannot stand in for it.
            self._store(items, namespace).discard(name)
            log.error("%s/%s cannot be read, and is left out: %s", namespace, name, error)
        else:
            self._store(items, namespace).put(name, item)

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
