"""Assembling and running the operator."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

from polychrome.controller.checker import Checker
from polychrome.controller.classification import ClassificationWorker
from polychrome.controller.classifier_client import Classifier
from polychrome.controller.election import DETACHED, Election, Elector
from polychrome.controller.heartbeats import Heartbeats
from polychrome.controller.metrics import Metrics
from polychrome.controller.reconcile import Reconciler
from polychrome.controller.scheduler import Scheduler
from polychrome.controller.shared_reads import SharedReads
from polychrome.controller.supervisor import Supervisor
from polychrome.kube.cluster import Cluster, connect
from polychrome.kube.login import Target
from polychrome.net.egress import Egress
from polychrome.net.webhook import Webhook
from polychrome.runtime.probes import Probes
from polychrome.runtime.server import listening_socket, serve_http
from polychrome.runtime.tasks import Background, run_together


@dataclass(frozen=True)
class Settings:
    """The operator's configuration."""

    listen: tuple[str, int]
    target: Target = field(default_factory=Target)
    namespaces: tuple[str, ...] = ()
    allow_loopback: bool = False
    classifier: Classifier | None = None
    election: Election | None = None
    webhook_url: str | None = field(default=None, repr=False)


async def run(settings: Settings) -> None:
    """Run the operator until cancelled."""
    metrics = Metrics()
    connected = partial(connect, settings.target, observe=metrics.count_request)
    # The Lease and the probes have connections of their own, and never queue behind checks.
    async with connected() as control:
        supervisor = Supervisor(control, settings.namespaces)
        elector = Elector(control, settings.election) if settings.election else None
        metrics.leader.set_function(lambda: elector is None or elector.leading)

        def not_alive() -> str | None:
            # A restart would undo the detach.
            return None if elector and elector.detached else supervisor.not_alive()

        def not_ready() -> str | None:
            if elector and elector.detached:
                return DETACHED
            return supervisor.not_ready() or (elector.problem if elector else None)

        async with (
            connected(fence=elector.fence) if elector else connected() as cluster,
            serve_http(
                Probes(not_alive, not_ready, metrics.registry), listening_socket(*settings.listen)
            ),
        ):
            work = partial(_work, settings, cluster, supervisor, metrics)
            await run_together(supervisor.keep_probing(), elector.lead(work) if elector else work())
            # This replica was detached. It may lose its permissions at any moment, so it makes no
            # more requests.
            await asyncio.Event().wait()


async def _work(
    settings: Settings, cluster: Cluster, supervisor: Supervisor, metrics: Metrics
) -> None:
    """Do the operator's work for one term as leader. No state carries over between terms."""
    egress = Egress.from_environment(allow_loopback=settings.allow_loopback)
    heartbeats, webhook = Heartbeats(cluster), Webhook(settings.webhook_url)
    classification_worker = (
        ClassificationWorker(cluster, settings.classifier) if settings.classifier else None
    )
    reads = Background()
    checker = Checker(SharedReads(cluster, reads), egress, metrics)
    reconciler = Reconciler(cluster, checker, heartbeats, classification_worker, webhook.post)
    scheduler = Scheduler(reconciler, metrics)
    # A stopped scheduler has no services, so a former leader exports no series for them.
    metrics.services = scheduler.services
    async with AsyncExitStack() as stack:
        stack.push_async_callback(reads.aclose)
        if classification_worker:
            stack.push_async_callback(classification_worker.stop)
        stack.push_async_callback(scheduler.stop)
        await run_together(heartbeats.run(), webhook.run(), supervisor.keep_watching(scheduler))
