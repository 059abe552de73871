"""A good commit, a bad one that also drops and adds an object, and a fix."""

from tests.harness.folders import Folder
from tests.harness.manifests import config_map, deployment
from tests.harness.waiting import eventually

ALWAYS_DENY = {"kind": "Deny", "schedule": "* * * * *", "duration": "1h"}
ROLLBACK = "estate.dev/rollback"
RECREATE = {"estate.dev/recreate": "true"}


def value(number):
    return config_map("settings", {"key": str(number)})


def live_value(site):
    return int(site.get("ConfigMap", "settings")["data"]["key"])


def ask(estate, what):
    """Returns once the operator has acted."""
    estate.annotate(ROLLBACK, str(what))
    eventually(lambda: ROLLBACK not in estate.get()["metadata"].get("annotations", {}))
    return estate


def image(site, name="web"):
    return site.get("Deployment", name)["spec"]["template"]["spec"]["containers"][0]["image"]


def outcomes(estate):
    return [(each["number"], each["outcome"]) for each in estate.status.get("history", ())]


def snapshots(estate, uid=None):
    """The Secrets that hold them."""
    uid = uid or estate.get()["metadata"]["uid"]
    return estate.site.kube.list("Secret", "estate-system", f"estate.dev/snapshot-of={uid}")


def stored(estate, number):
    digest = next(each["snapshot"] for each in estate.status["history"] if each["number"] == number)
    return next(each for each in snapshots(estate) if each["metadata"]["name"].endswith(digest[7:23]))


class BadRelease:
    """It needs the simulated kubelet. Only the bad commit has a short timeout, so a slow machine fails no other."""

    def __init__(self, site, git, *also, **spec):
        self.site, self._also, self._manual = site, also, spec.get("approval") == "Manual"
        self.folder = Folder(git, "shop", self._web("web:1"), config_map("dropped"), *also)
        self.estate = self.folder.estate(site, **{"rollback": "OnFailure", "interval": "1s", "timeout": "1h"} | spec)
        self._approve()
        self.estate.settled()
        self._uids = self._identities()

    def ship(self):
        self.estate.declare(timeout="2s")
        self.folder.commit(self._web("web:broken"), config_map("added"), *self._also)
        self._approve()

    def is_rolled_back(self):
        eventually(lambda: "rollback" in self.estate.status, 60)
        self.estate.declare(timeout="1h")
        message = self.estate.refused("RolledBack")
        eventually(lambda: outcomes(self.estate) == [(3, "Healthy"), (2, "RolledBack"), (1, "Healthy")], 60)
        if self._manual:
            self.estate.holds(AwaitingApproval=["added"])
            self.estate.approve()
        self.estate.until("Pruned", "True")
        assert (image(self.site), self.site.get("ConfigMap", "added")) == ("web:1", None)
        assert self._identities() == self._uids
        return message

    def fix(self, ready="True"):
        self.folder.commit(self._web("web:2"), config_map("added"), *self._also)
        self._approve()
        eventually(lambda: outcomes(self.estate)[0] == (4, "Healthy"), 60)
        self.estate.until("Ready", ready)
        eventually(lambda: self.site.get("ConfigMap", "dropped") is None)
        assert (image(self.site), "rollback" in self.estate.status) == ("web:2", False)

    def _web(self, tag):
        return deployment("web", tag, replicas=1)

    def _identities(self):
        return self.site.uid("Deployment", "web"), self.site.uid("ConfigMap", "dropped")

    def _approve(self):
        if self._manual:
            self.estate.refused("AwaitingApproval")
            self.estate.approve()
