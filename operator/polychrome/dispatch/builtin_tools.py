"""The tools that Polychrome answers itself: `polychrome__search` and `polychrome__continue`."""

import time
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from polychrome.api import defaults
from polychrome.api.errors import InvalidInput
from polychrome.calls import pages, search_tools
from polychrome.calls.outcomes import Outcome, Refusal, Result
from polychrome.calls.request import Call
from polychrome.dispatch.admission import ResolvedTool
from polychrome.dispatch.cache import ServiceCache
from polychrome.dispatch.credentials import CallCredentials
from polychrome.dispatch.discovery import Discovery
from polychrome.ledger import pages as stored_pages
from polychrome.ledger.store import Ledger


class FoundPage(NamedTuple):
    """The stored page that a valid cursor points to, and the tool whose result it is part of."""

    cursor: pages.Cursor
    of: pages.PagedResult
    target: ResolvedTool


@dataclass(frozen=True)
class BuiltinTools:
    """Answers the built-in tools. They reach no server."""

    service_cache: ServiceCache
    discovery: Discovery
    credentials: CallCredentials
    ledger: Ledger

    async def search(self, call: Call) -> Result:
        query, limit = call.arguments.get("query", ""), call.arguments.get("limit")
        if isinstance(limit, float) and limit.is_integer():  # JSON Schema calls 2.0 an integer.
            limit = int(limit)
        try:
            best = await self.discovery.search(
                call.caller, call.scope, query, defaults.SEARCH_LIMIT if limit is None else limit
            )
        except InvalidInput as error:
            raise Refusal(Outcome.INVALID_ARGUMENTS, str(error)) from None
        return search_tools.search_result(best.tools, best.note, call.scope)

    async def find_page(self, call: Call) -> FoundPage:
        """Check a cursor. The page must then be authorized as a call of the original tool."""
        scope = call.scope
        self.service_cache.check_current(scope.namespace)
        cursor = pages.parse_cursor(call, time.time())
        stored = await self.ledger.read(partial(stored_pages.paged_result_of, cursor=cursor))
        paged = pages.check_cursor(cursor, stored, call)
        resolved = self.service_cache.of(scope.namespace).get(paged.service)
        tool = resolved.by_upstream_name.get(paged.tool) if resolved else None
        if not (resolved and tool) or scope.service not in (None, paged.service):
            raise pages.cursor_mismatch()
        if resolved.service.metadata.uid != paged.service_uid:
            raise pages.cursor_mismatch()
        return FoundPage(cursor, paged, ResolvedTool(resolved, tool))

    async def read_page(self, call: Call, found: FoundPage) -> Result:
        text = await self.ledger.read(partial(stored_pages.text_of, cursor=found.cursor))
        if text is None:
            raise pages.pages_gone()
        # The result was redacted before it was split. This catches a credential added since.
        redact = await self.credentials.redactor(found.target.resolved)
        return pages.page_of(found.of, found.cursor.page, redact(text), call, time.time())
