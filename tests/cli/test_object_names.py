"""A flag that names a Kubernetes object must not come to address a whole collection."""

import pytest

from polychrome.kube.resources import DEPLOYMENTS

LABELS = {"app": "other"}
POD = {"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "a", "image": "a"}]}}


async def test_an_empty_deployment_name_deletes_nothing(space, cli):
    spec = {"selector": {"matchLabels": LABELS}, "template": POD}
    path = DEPLOYMENTS.path(space.name)
    await space.cluster.create(path, {"metadata": {"name": "other"}, "spec": spec})
    await cli(f"detach --lease {space.name}/lease --delete-deployment ''", status=2)
    (kept,) = await space.cluster.items(path)
    assert "deletionTimestamp" not in kept["metadata"]


@pytest.mark.parametrize(
    "line",
    [
        "detach --lease /",
        "detach --lease default/",
        "detach --lease /lease",
        "detach --lease lease",
        "detach --lease default/lease --delete-deployment ..",
        "operator --leader-elect --lease-name ''",
        "call a__b --gateway http://127.0.0.1:1 --service-account ..",
    ],
)
async def test_a_name_that_no_object_can_have_is_refused(cli, line):
    assert "Invalid value for '--" in (await cli(line, status=2)).stderr
