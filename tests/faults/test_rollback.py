"""SIGKILL during a bad commit and its rollback. Set ESTATE_TEST_SEED to kill at other points."""

import os
import random
import signal

import pytest

from tests.harness.proxy import DROP
from tests.harness.rollback import BadRelease
from tests.harness.waiting import eventually

SEED = os.environ.get("ESTATE_TEST_SEED", "1")
# From the bad commit to the end of its rollback there are at least nine writes.
POINTS = random.Random(SEED).sample([(skip, after) for skip in range(9) for after in (False, True)], 18)


@pytest.mark.parametrize(("skip", "after"), POINTS[: int(os.environ.get("ESTATE_SEEDS", "4"))])
def test_a_rollback_survives_sigkill_at_one_of_its_writes(operator, proxy, site, git, kubelet, skip, after):
    release = BadRelease(site, git)
    uid = release.estate.declare(timeout="2s").ready().get()["metadata"]["uid"]

    def counts(request):
        ours = f"/namespaces/{site.namespace}/" in request.path or "/estate-system/secrets" in request.path
        return request.writes and ours and not request.path.endswith("/events")

    kill = proxy.inject(operator.kill, counts, after=after, skip=skip)
    lost = proxy.inject(DROP, lambda request: kill.struck and request.writes, times=100)
    release.ship()
    assert operator.exit_status() == -signal.SIGKILL
    lost.lift()
    operator.start()
    release.is_rolled_back()
    release.fix()
    stored = {each["snapshot"][7:23] for each in release.estate.status["history"]}
    labels = f"estate.dev/snapshot-of={uid}"
    eventually(
        lambda: {s["metadata"]["name"][-16:] for s in site.kube.list("Secret", "estate-system", labels)} == stored
    )
