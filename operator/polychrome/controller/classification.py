"""Running the model classifier in the background, so that it never delays a check."""

import asyncio
import logging
from functools import partial

from polychrome.api.errors import ClusterError, NotFound
from polychrome.api.text import count
from polychrome.catalog.classification import Classification, batches
from polychrome.catalog.status import with_classifications
from polychrome.controller.classifier_client import BatchRefused, Classifier, ClassifierFailed
from polychrome.controller.state import ServiceState
from polychrome.controller.status_writer import StatusWriter
from polychrome.kube.blobs import load_resolved
from polychrome.kube.cluster import Cluster
from polychrome.runtime.tasks import Background

log = logging.getLogger(__name__)

_MAX_CONCURRENT_REQUESTS = 4
_FIRST_RETRY_SECONDS = 2.0
_MAX_RETRY_SECONDS = 3600.0


class ClassificationWorker:
    """Runs one task for each service that has unclassified tools, and retries with backoff."""

    def __init__(self, cluster: Cluster, classifier: Classifier) -> None:
        self.model = classifier.model
        self._cluster = cluster
        self._status_writer = StatusWriter(cluster)
        self._classifier = classifier
        self._requests = asyncio.Semaphore(_MAX_CONCURRENT_REQUESTS)
        self._tasks = Background()
        self._retry_now: dict[ServiceState, asyncio.Event] = {}

    def start(self, state: ServiceState, *, urgently: bool) -> None:
        """Start classifying the service's tools. `urgently` skips the wait after a failure."""
        if state not in self._retry_now:
            self._retry_now[state] = asyncio.Event()
            self._tasks.start(self._classify_with_retries(state))
        if urgently:
            self._retry_now[state].set()

    async def stop(self) -> None:
        await self._tasks.aclose()

    async def _classify_with_retries(self, state: ServiceState) -> None:
        retry_now, delay = self._retry_now[state], _FIRST_RETRY_SECONDS
        try:
            while True:
                retry_now.clear()
                try:
                    if await self._classify_pending(state) and not retry_now.is_set():
                        return
                except NotFound:
                    return
                except ClusterError as error:
                    log.warning("%s: classifications were not recorded: %s", state, error)
                try:
                    # Python 3.11's wait_for drops a cancellation that comes as the wait ends.
                    async with asyncio.timeout(delay):
                        await retry_now.wait()
                except TimeoutError:
                    delay = min(2 * delay, _MAX_RETRY_SECONDS)
        finally:
            del self._retry_now[state]

    async def _classify_pending(self, state: ServiceState) -> bool:
        """Classify the unclassified tools, and return whether the work is done."""
        service = await self._status_writer.read(state)
        if service.deleting or service.spec.suspend:
            return True
        done = True
        for batch in batches((await load_resolved(self._cluster, service)).unclassified):
            try:
                async with self._requests:
                    classifications = await self._classifier.classify(batch)
            except ClassifierFailed as error:
                await self._record(state, {}, str(error))
                if not isinstance(error, BatchRefused):
                    return False
                done = False
                continue
            problem = None
            if omitted := len(batch) - len(classifications):
                problem = f"Its answer left out {count(omitted, 'tool')}. Try a stronger model."
            done &= await self._record(state, classifications, problem)
        return done

    async def _record(
        self, state: ServiceState, classifications: dict[str, Classification], problem: str | None
    ) -> bool:
        """Write classifications or a problem to the status, and return whether all went well."""
        if problem:
            log.warning("%s: some tools stay gated. %s", state, problem)
        decide = partial(with_classifications, classifications=classifications, problem=problem)
        recorded = await self._status_writer.update(state, decide)
        return not problem and not (recorded and recorded.draft.storage_problem)
