"""An Estate whose commits are often bad, and are rolled back by itself or on request."""

import itertools

from tests.harness.manifests import config_map, manifest
from tests.harness.site import text_of

_REQUEST = "estate.dev/rollback"


class Rollbacks:
    """Each commit replaces one ConfigMap with another. A bad one also makes a Widget say that it has failed."""

    def __init__(self, site, chance, repository):
        self.site = site
        self._chance = chance
        self._repository = repository
        self._numbers = itertools.count(1)
        self._uids = {}
        self._deletable = set()
        self._changed = True
        self._good = self._commit(bad=False)
        self._rolled_back = False
        self._estate = site.estate(
            "shop", source={"git": {"url": repository.url}}, interval="2s", timeout="20s", rollback="OnFailure"
        )
        self.changes = self.rollbacks = 0

    def change(self):
        """Once in a round, since only then is it certain where a rollback leads."""
        if self._changed:
            return
        self._changed, self.changes, choice = True, self.changes + 1, self._chance.random()
        earlier = self._estate.status["history"][1:2]
        if choice < 0.2 and not self._rolled_back and earlier and earlier[0]["outcome"] == "Healthy":
            self._deletable, self._good = {f"n{self._good}"}, self._before
            self._estate.annotate(_REQUEST, str(earlier[0]["number"]))
        elif choice < 0.6:
            self._deletable = {f"n{self._commit(bad=True)}"}
        else:
            self._deletable, self._before, self._good = {f"n{self._good}"}, self._good, self._commit(bad=False)
        self._rolled_back = choice < 0.6
        self.rollbacks += self._rolled_back

    def has_converged(self):
        body = self._estate.get()
        status = body.get("status", {})
        states = {each["type"]: each["reason"] for each in status.get("conditions", ())}
        wanted = ("RolledBack" if self._rolled_back else "Applied", "NoOrphans")
        assert (states.get("Ready"), states.get("Pruned")) == wanted, status
        assert _REQUEST not in body["metadata"].get("annotations", {}) and self._head in status["attemptedRevision"]
        assert status["history"][0]["outcome"] == "Healthy" and "snapshot" in status["history"][0], status
        assert self.site.names("ConfigMap") == {f"n{self._good}"}
        return True

    def check(self, requests):
        here = f"/namespaces/{self.site.namespace}/"
        deleted = {r.name for r in requests if (r.method, r.status) == ("DELETE", 200) and here in r.path and r.writes}
        assert deleted <= self._deletable, f"wrongly deleted: {deleted - self._deletable}"
        uids = {name: self.site.uid("ConfigMap", name) for name in self.site.names("ConfigMap")}
        assert all(self._uids.get(name, uid) == uid for name, uid in uids.items()), "a ConfigMap has a new UID"
        self._uids, self._changed = uids, False

    def _commit(self, bad):
        number = next(self._numbers)
        condition = {"type": "Stalled" if bad else "Ready", "status": "True", "message": f"commit {number}"}
        widget = manifest(f"{self.site.group}/v1", "Widget", "app", status={"conditions": [condition]})
        self._head = self._repository.commit({"all.yaml": text_of([config_map(f"n{number}"), widget])})
        return number
