"""Sharing a read of a Secret or a CA between the checks that need it at the same moment."""

from functools import partial

from polychrome.api.model import Json
from polychrome.kube.cluster import Cluster
from polychrome.runtime.tasks import Background, SingleFlightCache

# No answer is reused. This is only how long a new read gives way to one that is under way.
_REMEMBER_SECONDS = 1


class SharedReads:
    """A reader whose concurrent callers share one request for each object.

    The request starts after each of them asked, so a check never gets a credential that was
    replaced before the check began.
    """

    def __init__(self, cluster: Cluster, background: Background) -> None:
        self._cluster = cluster
        self._reads: SingleFlightCache[Json] = SingleFlightCache(_REMEMBER_SECONDS, background)

    async def get(self, path: str) -> Json:
        return await self._reads.get(path, partial(self._cluster.get, path), fresh=True)
