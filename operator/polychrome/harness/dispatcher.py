"""Calling tools from Python, through the same engine as the gateway."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any, NamedTuple, Self

from polychrome.api import defaults
from polychrome.api.errors import InvalidInput
from polychrome.api.model import Json
from polychrome.api.names import Method
from polychrome.api.spec import checked_url
from polychrome.calls.outcomes import Result
from polychrome.calls.request import Call, Caller, Scope
from polychrome.catalog.toolset import Toolset
from polychrome.dispatch.engine import Engine, Middleware, Options
from polychrome.dispatch.features import ResourcePage
from polychrome.dispatch.progress import ProgressCallback
from polychrome.harness.registry import Registry
from polychrome.kube import auth
from polychrome.ledger.store import open_ledger
from polychrome.search.ranker import Shortlist

_DRAIN_SECONDS = 30


class _Opened(NamedTuple):
    """What a Dispatcher has only while it is open."""

    engine: Engine
    caller: Caller
    stack: AsyncExitStack


class Dispatcher:
    """Calls the tools of an open Registry, as the identity that the Registry logged in with.

    Use it as an async context manager. Times are in seconds.
    """

    def __init__(
        self,
        registry: Registry,
        ledger: str = defaults.LEDGER,
        *,
        approval_wait: float = Options.approval_wait,
        approval_lifetime: float = Options.approval_lifetime,
        rate_limit: float = Options.rate_limit,
        middleware: Sequence[Middleware] = (),
        console_url: str | None = None,
    ) -> None:
        if rate_limit <= 0 or approval_lifetime <= 0:
            raise InvalidInput("rate_limit and approval_lifetime must be above 0.")
        self._registry = registry
        self._ledger_url = ledger
        self._options = Options(
            approval_wait,
            approval_lifetime,
            rate_limit,
            middleware=middleware,
            console_url=console_url and checked_url(console_url, "console_url").rstrip("/"),
        )
        self._opened: _Opened | None = None

    async def __aenter__(self) -> Self:
        service_cache = self._registry._service_cache
        async with AsyncExitStack() as stack:
            caller = await auth.review_self(service_cache.cluster)
            ledger = await stack.enter_async_context(open_ledger(self._ledger_url))
            engine = Engine(
                service_cache, self._registry._credential_provider, ledger, self._options
            )
            stack.push_async_callback(engine.close, _DRAIN_SECONDS)
            self._opened = _Opened(engine, caller, stack.pop_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened.stack.aclose()

    async def tools(self, enable: Iterable[str] = ()) -> Toolset:
        """The tools of `Registry.tools` that RBAC lets this caller use."""
        scope = self._scope(enable)
        withheld = self._registry.tools(scope.enable).withheld
        return Toolset(await self._engine.list_tools(self._caller, scope), withheld)

    async def shortlist(
        self, query: str, enable: Iterable[str] = (), limit: int = defaults.SEARCH_LIMIT
    ) -> Shortlist:
        """The few of `tools(enable)` that best fit a request."""
        return await self._engine.search(self._caller, self._scope(enable), query, limit)

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        enable: Iterable[str] = (),
        conversation: str | None = None,
        dry_run: bool = False,
        idempotency_key: str | None = None,
        user_message: str | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Result:
        """Call a tool by its offered name. A refusal or a failure is a Result too."""
        scope, given = self._scope(enable), arguments or {}
        call = Call(
            self._caller,
            scope,
            name,
            given,
            conversation,
            dry_run,
            idempotency_key,
            user_message=user_message,
        )
        return await self._engine.call(call, on_progress)

    async def instructions(self, enable: Iterable[str] = ()) -> str | None:
        """The frozen instructions of the services that this caller may use, for a system prompt."""
        return await self._engine.features.instructions(self._caller, self._scope(enable))

    async def prompts(self, enable: Iterable[str] = ()) -> list[Json]:
        """The frozen prompts, as MCP lists them."""
        return await self._engine.features.prompts(self._caller, self._scope(enable))

    async def get_prompt(
        self,
        name: str,
        arguments: Mapping[str, str] | None = None,
        *,
        enable: Iterable[str] = (),
        conversation: str | None = None,
    ) -> Result:
        """On success, `structured_content` has the prompt's `messages`."""
        scope, given = self._scope(enable), arguments or {}
        call = Call(self._caller, scope, name, given, conversation, method=Method.GET_PROMPT)
        return await self._engine.call(call)

    async def resource_templates(self, enable: Iterable[str] = ()) -> list[Json]:
        """The frozen resource templates, as MCP lists them."""
        return await self._engine.features.resource_templates(self._caller, self._scope(enable))

    async def list_resources(
        self,
        enable: Iterable[str] = (),
        *,
        conversation: str | None = None,
        cursor: str | None = None,
    ) -> ResourcePage:
        """Ask the servers for their resources."""
        access, scope = self._engine.features, self._scope(enable)
        return await access.list_resources(self._caller, scope, conversation, cursor)

    async def read_resource(
        self, uri: str, *, enable: Iterable[str] = (), conversation: str | None = None
    ) -> Result:
        """On success, `structured_content` has the resource's `contents`."""
        call = self._engine.features.read_call(self._caller, self._scope(enable), uri, conversation)
        return await self._engine.call(call)

    def _scope(self, enable: Iterable[str]) -> Scope:
        return self._registry._scope(enable)

    @property
    def _engine(self) -> Engine:
        return self._require_open().engine

    @property
    def _caller(self) -> Caller:
        return self._require_open().caller

    def _require_open(self) -> _Opened:
        if self._opened is None:
            raise RuntimeError("A Dispatcher works only inside `async with Dispatcher(...)`.")
        return self._opened
