"""The ClusterDuckType controller, with the operator's own rights, against the real server."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from estate.cluster.api import Api, Selection, account_user
from estate.cluster.connection import Connection
from estate.cluster.credentials import Credentials
from estate.cluster.discovery import Discovery
from estate.cluster.watch import Changed, Listed, follow
from estate.controllers.ducktype import DuckTypes
from estate.model.resource import CRDS, DUCK_TYPES
from tests.harness.ducks import ADDRESS, NUMBER, TEXT, crd, duck_type, fields, install, new_group, until

SHAPE = fields(status=ADDRESS)


@pytest.fixture
def running(control_plane):
    """Fed as the operator feeds it. `requests` has the verb of all but watches, and `changes` counts on_change."""

    @asynccontextmanager
    async def start(manage=True):
        requests, changes = [], []
        credentials = Credentials(str(control_plane.kubeconfig))
        async with Connection(credentials, observe=lambda verb, _: verb == "watch" or requests.append(verb)) as link:
            api = Api(link, account_user("estate-system", "estate-operator"))
            ducks = DuckTypes(api, Discovery(api), lambda: changes.append(1), manage)
            ducks.requests, ducks.changes = requests, changes

            async def feed_types():
                async for event in follow(api, DUCK_TYPES, Selection()):
                    for body in event.items if isinstance(event, Listed) else ():
                        ducks.seen(body, False)
                    if isinstance(event, Changed):
                        ducks.seen(event.body, event.deleted)

            async def feed_crds():
                async for _ in follow(api, CRDS, Selection(metadata_only=True)):
                    ducks.crds_changed()

            tasks = [asyncio.create_task(work) for work in (feed_types(), feed_crds(), ducks.run())]
            try:
                yield ducks
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    return start


class Status:
    def __init__(self, kube, name):
        self.read = lambda: kube.get("ClusterDuckType", name)["status"]

    def ducks(self, version="v1"):
        return [(d["apiVersion"].rpartition("/")[2], d["kind"]) for d in self.read().get("ducks", {}).get(version, ())]

    def rejected(self):
        return {each["kind"]: each["message"] for each in self.read().get("rejected", ())}

    def condition(self, name):
        return next((each for each in self.read().get("conditions", ()) if each["type"] == name), {})


def test_status_follows_a_crd_as_it_is_labelled_changed_and_deleted(running, kube):
    group = new_group()
    name, status, labels = f"things.{group}", Status(kube, f"things.{group}"), {f"{group}/thing": "true"}

    async def scenario():
        async with running() as ducks:
            assert ducks.kinds(name) is None
            kube.apply(duck_type(group, SHAPE))
            install(kube, crd(group, "Broker", SHAPE))
            await until(lambda: ducks.kinds(name) == ())

            changes = len(ducks.changes)
            kube.apply(crd(group, "Broker", SHAPE, labels=labels))
            await until(lambda: [each.plural for each in ducks.kinds(name)] == ["brokers"])
            assert len(ducks.changes) > changes
            assert status.read()["ducks"] == {
                "v1": [{"apiVersion": f"{group}/v1", "kind": "Broker", "scope": "Namespaced"}]
            }
            assert (status.read()["duckCount"], status.condition("Ready")["status"]) == (1, "True")

            kube.apply(crd(group, "Broker", fields(status=fields(address=fields(url=NUMBER))), labels=labels))
            await until(lambda: status.rejected() == {"Broker": "status.address.url is an integer, not a string"})
            assert status.ducks() == []

            kube.delete("CustomResourceDefinition", f"brokers.{group}")
            await until(lambda: status.rejected() == {})
            kube.delete("ClusterDuckType", name)
            await until(lambda: ducks.kinds(name) is None)

    asyncio.run(scenario())


def test_built_in_types_are_installed_keep_what_others_add_and_then_cost_no_requests(running, kube):
    pods, group = "podspecables.duck.estate.dev", new_group()
    status = Status(kube, pods)

    async def scenario():
        async with running() as ducks:
            await until(lambda: ducks.kinds(pods))
            kube.delete("ClusterDuckType", "scalables.duck.estate.dev")
            mine = {"versions": [{"name": "v1", "refs": [{"apiVersion": "v1", "kind": "ReplicationController"}]}]}
            kube.apply(duck_type(group, SHAPE) | {"metadata": {"name": pods}, "spec": mine}, manager=group)
            await until(lambda: ("v1", "ReplicationController") in status.ducks())
            kube.apply(duck_type(group, SHAPE) | {"metadata": {"name": pods}, "spec": {}}, manager=group)
            await until(lambda: ("v1", "ReplicationController") not in status.ducks())

            for plural in ("conditions", "podspecables", "scalables"):
                name = f"{plural}.duck.estate.dev"
                await until(
                    lambda name=name: {"Deployment", "StatefulSet"} <= {k.kind for k in ducks.kinds(name) or ()}
                )
                assert not {"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"} & {
                    *Status(kube, name).rejected()
                }
            assert all(ducks.kinds(f"{plural}.duck.estate.dev") is not None for plural in ("addressables", "artifacts"))

            async with asyncio.timeout(30):
                while ducks.requests:  # only time can show that nothing happens
                    ducks.requests.clear()
                    await asyncio.sleep(1.2)
            ducks.crds_changed()
            await until(lambda: {"get", "list"} <= set(ducks.requests))
            assert set(ducks.requests) <= {"discovery", "get", "list"}

    asyncio.run(scenario())


def test_annotations_map_versions_and_bad_parts_harm_nothing_else(running, kube):
    group = new_group()
    name, status = f"things.{group}", Status(kube, f"things.{group}")
    refs = [("v1", "Service"), ("nowhere.example.com/v1", "Ghost"), (f"{group}/v1", "Named")]
    definition = duck_type(group, SHAPE, refs=refs)
    definition["spec"]["selectors"].insert(0, {"labelSelector": "a in b"})
    definition["spec"]["versions"] += [
        {"name": "v2", "schema": {"openAPIV3Schema": SHAPE}},
        {"name": "v3", "schema": {"openAPIV3Schema": fields(spec={"type": "text"})}},
    ]
    mapping = {f"{name}/v1": "v1beta1, v1", f"{name}/v2": "v2,v9"}
    labels = {f"{group}/thing": "true"}

    async def scenario():
        kube.apply(crd(group, "Mapped", SHAPE, labels=labels, annotations=mapping, versions=("v1", "v1beta1", "v2")))
        kube.apply(crd(group, "Named", SHAPE))
        kube.apply(definition)
        async with running() as ducks:
            await until(lambda: status.ducks() == [("v1", "Mapped"), ("v1", "Named"), ("v1beta1", "Mapped")])
            await until(
                lambda: [(k.kind, k.version) for k in ducks.kinds(name) or ()] == [("Mapped", "v2"), ("Named", "v1")]
            )

    asyncio.run(scenario())
    assert (status.ducks("v2"), status.read()["duckCount"]) == ([("v2", "Mapped")], 2)
    assert status.rejected() == {
        "Ghost": "the cluster does not serve Ghost in nowhere.example.com/v1",
        "Mapped": "its CRD does not serve this version",
        "Service": "status.address.url is missing: there is no status.address",
    }
    ready = status.condition("Ready")
    assert (ready["status"], ready["reason"], status.condition("Stalled")["status"]) == (
        "False",
        "InvalidSelector",
        "True",
    )
    assert "spec.selectors[0].labelSelector: 'a in b'" in ready["message"]
    assert "spec.versions[2].schema.openAPIV3Schema: properties.spec.type" in ready["message"]
    kube.delete("ClusterDuckType", name)


def test_readable_follows_the_role(running, kube):
    group = new_group()
    status = Status(kube, f"things.{group}")
    refs = [("apps/v1", "Deployment"), ("batch/v1", "Job")]

    def readable():
        return {each["kind"]: each["readable"] for each in status.read().get("ducks", {}).get("v1", ())}

    async def scenario():
        async with running():
            kube.apply(duck_type(group, fields(spec=fields(template=fields())), refs=refs, role={"name": group}))
            await until(lambda: status.condition("Ready").get("reason") == "RoleMissing")
            assert readable() == {"Deployment": False, "Job": False}
            rules = [
                {"apiGroups": ["apps"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
                {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"], "resourceNames": ["one"]},
            ]
            role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": group}}
            kube.apply(role | {"rules": rules})
            await until(lambda: readable() == {"Deployment": True, "Job": False})
            assert status.condition("Ready")["status"] == "True"

    asyncio.run(scenario())
    kube.delete("ClusterDuckType", f"things.{group}")


def test_without_manage_statuses_are_read_and_nothing_is_written(running, kube):
    group = new_group()
    name = f"things.{group}"

    async def scenario():
        async with running(manage=False) as reader:
            kube.apply(duck_type(group, fields(metadata=fields(), type=TEXT), refs=[("v1", "Secret")]))
            async with running():
                await until(lambda: [each.kind for each in reader.kinds(name) or ()] == ["Secret"])
            assert set(reader.requests) <= {"discovery", "get", "list"}

    asyncio.run(scenario())
    kube.delete("ClusterDuckType", name)
