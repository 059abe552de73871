"""Three Estates and an outside writer do random things to a few objects, and the promises are checked at each rest.

ESTATE_SEEDS=30 runs more seeds. A failure prints the steps that led to it.
"""

import os
import random

import pytest

from tests.harness.kube import KubeError
from tests.harness.manifests import config_map
from tests.harness.site import roles
from tests.harness.waiting import eventually

OBJECTS, KEYS, ESTATES = [f"object-{number}" for number in range(5)], ["k0", "k1", "k2"], ["a", "b", "c"]
BURSTS = 30


class Model:
    def __init__(self, site, seed):
        self.site = site
        self.random = random.Random(seed)
        self.declared = {}  # Estate -> object -> (role, data)
        self.handles = {}
        self.outside = {}  # (UID, key) -> the value that the outside writer put there
        self.may_go = set()  # objects that, in this burst, the outsider deleted or nobody declared at some point

    def owners(self, name):
        return [estate for estate, objects in self.declared.items() if objects.get(name, ("",))[0] == "owner"]

    def publish(self, estate):
        print(estate, "declares", self.declared[estate])
        objects = [
            config_map(name, data, annotations={"estate.dev/role": role})
            for name, (role, data) in self.declared[estate].items()
        ]
        if estate not in self.handles:
            eventually(lambda: self.site.get("Estate", estate) is None)
            policy = {"existing": "Adopt" if estate == "c" else "Refuse"}
            self.handles[estate] = self.site.estate(
                estate, objects, policy=policy, prune={"grace": "1s", "allowEmpty": True}
            )
        else:
            self.handles[estate].declare(objects)

    def some_data(self):
        return {key: self.random.choice("xy") for key in self.random.sample(KEYS, self.random.randint(1, 2))}

    def declare(self):
        estate, role = self.random.choice(ESTATES), self.random.choice(["owner"] * 4 + ["contributor"])
        self.declared.setdefault(estate, {})[self.random.choice(OBJECTS)] = role, self.some_data()
        self.publish(estate)

    def pick(self):
        pairs = [(estate, name) for estate, objects in self.declared.items() for name in objects]
        return self.random.choice(pairs) if pairs else (None, None)

    def drop(self):
        estate, name = self.pick()
        if estate:
            del self.declared[estate][name]
            self.publish(estate)

    def move(self):
        giver, name = self.pick()
        if giver:
            taker = self.random.choice(
                [estate for estate in ESTATES if estate != giver and estate in self.handles] or [giver]
            )
            role, data = self.declared[giver].pop(name)
            self.declared[taker][name] = role, self.random.choice([data, self.some_data()])
            for estate in self.random.sample([giver, taker], 2):
                self.publish(estate)

    def delete_estate(self):
        if self.handles:
            estate = self.random.choice(sorted(self.handles))
            print(estate, "is deleted")
            del self.declared[estate]
            self.handles.pop(estate).delete(wait=False)

    def outsider_writes(self):
        name, key, value = self.random.choice(OBJECTS), self.random.choice(KEYS), f"theirs-{self.random.random()}"
        print("the outsider writes", name, key)
        try:
            body = self.site.patch("ConfigMap", name, {"data": {key: value}}, "outsider")
        except KubeError:
            body = self.site.apply(config_map(name, {key: value}), "outsider", force=True)
        self.outside[body["metadata"]["uid"], key] = value

    def outsider_removes_a_field(self):
        name, key = self.random.choice(OBJECTS), self.random.choice(KEYS)
        print("the outsider removes", name, key)
        try:
            body = self.site.patch("ConfigMap", name, {"data": {key: None}}, "outsider")
        except KubeError:
            return
        self.outside.pop((body["metadata"]["uid"], key), None)

    def outsider_deletes(self):
        name = self.random.choice(OBJECTS)
        print("the outsider deletes", name)
        self.may_go.add(name)
        self.site.delete("ConfigMap", name)

    def live(self):
        found = self.site.kube.list("ConfigMap", self.site.namespace)
        return {body["metadata"]["name"]: body for body in found if body["metadata"]["name"] in OBJECTS}

    def burst(self):
        before, self.may_go, adoptable = self.live(), set(), set()
        steps = [self.declare] * 6 + [self.drop, self.move, self.outsider_writes] * 2
        steps += [self.delete_estate, self.outsider_removes_a_field, self.outsider_deletes]
        undeclared = {name for name in OBJECTS if not self.owners(name)}
        for _ in range(self.random.randint(1, 5)):
            self.random.choice(steps)()
            undeclared |= {name for name in OBJECTS if not self.owners(name)}
            adoptable |= {name for name in OBJECTS if "c" in self.owners(name)}
        print("-- rest")
        [after] = eventually(self.at_rest)
        for name, body in before.items():
            ours = "owner" in roles(body).values() or name in adoptable
            if name not in self.may_go and not (ours and name in undeclared):
                assert after.get(name, {"metadata": {}})["metadata"].get("uid") == body["metadata"]["uid"], (
                    f"{name} was deleted"
                )
        for handle in self.handles.values():
            handle.reconcile()
        for name, body in self.live().items():
            assert body == after.get(name), f"written at rest: {after.get(name)} became {body}"

    def at_rest(self):
        """Nothing is forced here, so a wake-up that the operator missed shows as a time-out."""
        estates = {body["metadata"]["name"]: body for body in self.site.kube.list("Estate", self.site.namespace)}
        assert estates.keys() == self.declared.keys()
        live = self.live()
        for name, body in live.items():
            for estate, role in roles(body).items():
                if name not in self.declared.get(estate, ()):
                    reported = {
                        each["object"]["name"]: each["reason"] for each in estates[estate]["status"].get("held", ())
                    }
                    assert reported.get(name) == "ApplyIncomplete", f"{name} is an unreported orphan of {estate}"
                    assert "AlreadyExists" in failed(estates[estate]).values()
                    # That guard holds only a delete, so with another owner the Estate is yet to withdraw.
                    assert [each for each, part in roles(body).items() if part == "owner"] == [estate]
                    continue
                assert role == self.declared[estate][name][0] or name in failed(estates[estate])
            for key in KEYS:
                theirs = self.outside.get((body["metadata"]["uid"], key))
                assert theirs in (None, body.get("data", {}).get(key)), f"{name}.{key} was overwritten"
        for estate, objects in self.declared.items():
            status = estates[estate]["status"]
            assert {each["observedGeneration"] for each in status.get("conditions", ())} == {
                estates[estate]["metadata"]["generation"]
            }
            for name, (role, data) in objects.items():
                self.check(estate, estates[estate], name, role, data, live.get(name))
        return [live]  # true even when there is no object

    def check(self, estate, resource, name, role, data, body):
        if body is None:
            assert (role, failed(resource).get(name)) == ("contributor", "TargetMissing")
        elif roles(body).get(estate) != role == "contributor":
            assert (failed(resource).get(name), list(roles(body).values()).count("owner")) == ("LastOwner", 1)
        elif roles(body).get(estate) != role:
            assert (failed(resource).get(name), estate != "c") == ("AlreadyExists", True)
            assert "owner" not in roles(body).values()
        else:
            conflicts = resource["status"].get("conflicts", ())
            contested = {field for each in conflicts if each["object"]["name"] == name for field in each["fields"]}
            assert contested == {
                f".data.{key}" for key, value in data.items() if body.get("data", {}).get(key) != value
            }
            for conflict in (each for each in conflicts if each["object"]["name"] == name):
                assert {field.removeprefix(".data.") for field in conflict["fields"]} <= held(body, conflict["manager"])
            assert held(body, f"estate:{self.site.namespace}/{estate}") == {
                key for key in data if f".data.{key}" not in contested
            }


def held(body, manager):
    entries = (each for each in body["metadata"]["managedFields"] if each["manager"] == manager)
    return {key[2:] for entry in entries for key in entry["fieldsV1"].get("f:data", ()) if key != "."}


def failed(estate):
    return {each["object"]["name"]: each["reason"] for each in estate["status"].get("failed", ())}


@pytest.mark.parametrize("seed", range(int(os.environ.get("ESTATE_SEEDS", "1"))))
def test_the_promises_hold_whatever_estates_and_outsiders_do(site, seed):
    model = Model(site, seed)
    for _ in range(BURSTS):
        model.burst()
