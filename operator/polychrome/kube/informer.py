"""An in-memory cache of one kind of object, kept current by a watch."""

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

from polychrome.api.errors import ClusterUnreachable
from polychrome.api.model import Json
from polychrome.kube.cluster import Cluster, TryLater, WatchExpired
from polychrome.kube.resources import Resource
from polychrome.runtime.tasks import run_together

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 1.0


class _Store(Generic[T]):
    """One namespace's items, by name and by index key."""

    def __init__(self, index: Callable[[T], Iterable[Hashable]]) -> None:
        self.items: dict[str, T] = {}
        self.revisions: dict[str, tuple[str, str]] = {}
        """The uid and resourceVersion that each item was made from, where that is known."""
        self.indexed: dict[Hashable, dict[str, T]] = {}
        self._index = index

    def put(self, name: str, item: T) -> None:
        self.discard(name)
        self.items[name] = item
        for key in self._index(item):
            self.indexed.setdefault(key, {})[name] = item

    def discard(self, name: str) -> None:
        self.revisions.pop(name, None)
        for key in self._index(self.items.pop(name)) if name in self.items else ():
            del self.indexed[key][name]
            if not self.indexed[key]:
                del self.indexed[key]


class Informer(Generic[T]):
    """A cache of one resource in the given namespaces, or in all namespaces if none is given.

    A scope is what one list and watch cover: a namespace, or None for the whole cluster.
    """

    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        namespaces: Sequence[str],
        convert: Callable[[Json], Awaitable[T]],
        index: Callable[[T], Iterable[Hashable]] = lambda _: (),
    ) -> None:
        """`convert` builds an item from an object. `index` returns the item's keys for `find`."""
        self._index = index
        self.cluster = cluster
        self.namespaces = namespaces
        self._resource = resource
        self._convert = convert
        self._scopes: Sequence[str | None] = namespaces or [None]
        self._items: dict[str, _Store[T]] = {}
        self._revisions: dict[str | None, str] = {}
        self._list_counts = dict.fromkeys(self._scopes, 0)
        self._unapplied: set[str | None] = set()
        """The scopes that have received a change but not yet applied it."""
        never = (f"The {resource.plural} have not been read yet.", -float("inf"))
        self._failures = dict.fromkeys(self._scopes, never)
        self._changed = asyncio.Event()

    def of(self, namespace: str) -> Mapping[str, T]:
        """Return the namespace's items, by name."""
        store = self._items.get(namespace)
        return store.items if store else {}

    def occupied_namespaces(self) -> list[str]:
        return [namespace for namespace, store in self._items.items() if store.items]

    def find(self, namespace: str, key: Hashable) -> Collection[T]:
        store = self._items.get(namespace)
        return list(store.indexed[key].values()) if store and key in store.indexed else ()

    def __iter__(self) -> Iterator[T]:
        return iter([item for store in self._items.values() for item in store.items.values()])

    def put(self, namespace: str, name: str, item: T) -> None:
        self._store(self._items, namespace).put(name, item)
        self._notify_change()

    def discard(self, namespace: str, name: str) -> None:
        self._store(self._items, namespace).discard(name)

    def _store(self, stores: dict[str, _Store[T]], namespace: str) -> _Store[T]:
        if namespace not in stores:
            stores[namespace] = _Store(self._index)
        return stores[namespace]

    def stale(self, namespace: str | None = None, *, longer_than: float = 0) -> str | None:
        """Return why the cache of `namespace`, or of any namespace, may be out of date."""
        for scope, (cause, since) in self._failures.items():
            covered = namespace is None or scope in (None, namespace)
            if covered and time.monotonic() - since >= longer_than:
                return cause
        return None

    def all_stale(self) -> str | None:
        """Return why the cache is out of date, but only if that is so for every scope."""
        return self.stale() if len(self._failures) == len(self._scopes) else None

    def next_change(self) -> asyncio.Event:
        """Return an event that is set when the cache next changes."""
        return self._changed

    async def load(self, namespace: str | None = None) -> None:
        """List the scopes that are not current. Unlike `follow`, raise if that fails."""
        for scope in self._scopes:
            if not self._is_current(scope) and (namespace is None or scope in (None, namespace)):
                await self._list(scope)

    def _is_current(self, scope: str | None) -> bool:
        return scope in self._revisions and scope not in self._failures

    async def follow(self) -> None:
        """Keep the cache current until cancelled, retrying after any failure."""
        await run_together(*map(self._follow, self._scopes))

    async def _follow(self, scope: str | None) -> NoReturn:
        after_outage = False
        while True:
            pause = _RETRY_SECONDS
            try:
                if scope not in self._revisions:
                    await self._list(scope)
                elif after_outage:
                    path = self._resource.path(scope)
                    await self.cluster.check_revision(path, self._revisions[scope])
                after_outage = False
                await self._watch(scope)
                continue
            except WatchExpired:
                self._revisions.pop(scope, None)
            except ClusterUnreachable as error:  # The watch resumes where it was.
                self._record_failure(scope, error)
                after_outage |= not (isinstance(error, TryLater) and error.throttled)
                if isinstance(error, TryLater):
                    pause = max(pause, error.retry_after)
            except Exception as error:  # Never give up, or new gates would go unnoticed.
                self._record_failure(scope, error)
                self._revisions.pop(scope, None)
            await asyncio.sleep(pause)

    def _record_failure(self, scope: str | None, error: Exception) -> None:
        cause = str(error) or repr(error)
        logged, since = self._failures.get(scope, (None, time.monotonic()))
        if cause != logged:
            log.warning("The cache of %s may be out of date: %s", self._resource.plural, cause)
        self._failures[scope] = cause, since

    async def _list(self, scope: str | None) -> None:
        items: dict[str, _Store[T]] = {}
        async for page in self.cluster.pages(self._resource.path(scope)):
            for body in page["items"]:
                await self._store_object(items, body)
        if self._is_current(scope):
            # Another list or the watch caught up first, and this older list would undo that.
            return
        self._items = self._items | {scope: self._store(items, scope)} if scope else items
        self._revisions[scope] = page["metadata"]["resourceVersion"]
        self._list_counts[scope] += 1
        self._unapplied.discard(scope)
        self._failures.pop(scope, None)
        self._notify_change()

    async def _watch(self, scope: str | None) -> None:
        def note_current() -> None:
            if scope not in self._unapplied:
                self._failures.pop(scope, None)

        lists = self._list_counts[scope]
        watch = self.cluster.watch(self._resource.path(scope), self._revisions[scope], note_current)
        async with aclosing(watch) as changes:
            async for kind, body in changes:
                metadata = body["metadata"]
                if self._list_counts[scope] == lists and kind == "DELETED":
                    self.discard(metadata["namespace"], metadata["name"])
                elif self._list_counts[scope] == lists and kind != "BOOKMARK":
                    self._unapplied.add(scope)
                    await self._store_object(self._items, body)
                self._unapplied.discard(scope)
                if self._list_counts[scope] != lists:
                    # A newer list replaced the cache, so restart the watch from its revision.
                    return
                self._revisions[scope] = metadata["resourceVersion"]
                note_current()
                if kind != "BOOKMARK":
                    self._notify_change()

    async def _store_object(self, items: dict[str, _Store[T]], body: Json) -> None:
        metadata = body["metadata"]
        namespace, name = metadata["namespace"], metadata["name"]
        revision = metadata["uid"], metadata["resourceVersion"]
        current = self._items.get(namespace)
        try:
            # Reuse unchanged items. Otherwise each new list would double the memory.
            if current and current.revisions.get(name) == revision:
                item = current.items[name]
            else:
                item = await self._convert(body)
        except ValidationError as error:
            # Do not keep the previous revision, which may have had fewer gates.
            self._store(items, namespace).discard(name)
            log.error("%s/%s cannot be read, and is left out: %s", namespace, name, error)
        else:
            store = self._store(items, namespace)
            store.put(name, item)
            store.revisions[name] = revision

    def _notify_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
