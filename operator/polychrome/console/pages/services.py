"""The pages about services: the list, one service, its changes and its history."""

import asyncio
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response

from polychrome.api.errors import Conflict, Forbidden, InvalidInput
from polychrome.api.toolservice import ToolService
from polychrome.console import listings
from polychrome.console.diff import differences
from polychrome.console.forms import read_form
from polychrome.console.rendering import page, redirect
from polychrome.console.threads import in_thread
from polychrome.console.upgrades import ReviewedDiff
from polychrome.console.users import client_of, user_of
from polychrome.review.client import NamespaceClient
from polychrome.review.diff import NothingToCompare
from polychrome.review.history import CatalogUnavailable, compare_versions
from polychrome.review.refresh import compare, request_check, wait_for_check

# How long the diff page waits for a check. After that, the page loads and says that the check is
# pending.
_CHECK_SECONDS = 2


class ServicePages:
    """The request handlers for listing, showing, comparing and upgrading services."""

    def __init__(self) -> None:
        self._upgrading = asyncio.Lock()

    async def list_all(self, request: Request) -> Response:
        user = user_of(request)
        services = await user.services()
        activity = await user.activity(services)
        listing = await in_thread(listings.of_services, services, activity, request.query_params)
        return await page(request, "services", listing=listing, activity=activity)

    async def show(self, request: Request) -> Response:
        client = client_of(request)
        resolved = await client.resolved(await client.service(request.path_params["name"]))
        return await page(
            request,
            "service",
            service=resolved.service,
            resolved=resolved,
            listing=await in_thread(listings.of_tools, resolved, request.query_params),
            activity=await user_of(request).activity([resolved.service]),
        )

    async def diff(self, request: Request) -> Response:
        """The first load requests a check. Later polls say in their query which diff is shown."""
        client, query = client_of(request), request.query_params
        service = await client.service(request.path_params["name"])
        asked = query["asked"] == "True" if "asked" in query else await _check(client, service)
        if asked and "asked" not in query:
            service = await client.service(service.name)
        resolved = await client.resolved(service, live=True)
        try:
            comparison, problem = await in_thread(compare, resolved), None
        except NothingToCompare as error:
            comparison, problem = None, str(error)
        reviewed = ReviewedDiff.from_fields(query) if "digest" in query else None
        found = await in_thread(differences, comparison) if comparison and not reviewed else []
        return await page(
            request,
            "diff",
            service=resolved.service,
            activity=await user_of(request).activity([resolved.service]),
            asked=asked,
            comparison=comparison,
            problem=problem,
            differences=found,
            reviewed=ReviewedDiff.of(comparison) if comparison and found else reviewed,
        )

    async def history(self, request: Request) -> Response:
        client, query = client_of(request), request.query_params
        service = await client.service(request.path_params["name"])
        older, found, problem = query.get("from"), [], None
        newer = query.get("to") or service.status.observed_version
        if older is not None:
            resolved = await client.resolved(service, live=True)
            try:
                comparison = await compare_versions(client, resolved, older, newer)
                found = await in_thread(differences, comparison)
            except (InvalidInput, CatalogUnavailable) as error:
                problem = str(error)
        context = {"older": older, "newer": newer, "differences": found, "problem": problem}
        return await page(request, "history", service=service, **context)

    async def upgrade(self, request: Request) -> Response:
        client, form = client_of(request), await read_form(request)
        reviewed, version = ReviewedDiff.from_fields(form), form.get("version", "").strip()
        # With the lock, a form that is sent twice finds its upgrade already done.
        async with self._upgrading:
            service = await client.service(request.path_params["name"])
            if not (reviewed.is_upgraded(service) and service.spec.version == version):
                comparison = compare(await client.resolved(service, live=True))
                service = comparison.resolved.service
                if not reviewed.has_spec_of(service):
                    raise Conflict(
                        f"Someone changed {service.name} since you loaded its diff. Look again."
                    )
                await client.edit(service, comparison.upgrade(version, reviewed.digest))
        return redirect(request, f"services/{service.name}")


async def _check(client: NamespaceClient, service: ToolService) -> bool:
    """Request a check, and wait briefly. Return False if no check could be requested."""
    if service.spec.suspend:
        return False
    try:
        asked = await request_check(client, service.name)
    except Forbidden:
        return False
    with suppress(TimeoutError):
        async with asyncio.timeout(_CHECK_SECONDS):
            await wait_for_check(client, asked)
    return True
