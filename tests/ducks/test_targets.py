"""The look-ups of forEach, as an account with few rights, against the real server."""

import asyncio

import pytest

from estate.cluster.api import Api, account_user
from estate.cluster.connection import Connection
from estate.cluster.credentials import Credentials
from estate.cluster.discovery import Discovery
from estate.controllers.ducktype import DuckTypes
from estate.engine.targets import expand
from estate.model import marker
from estate.model.content import Manifest
from estate.model.identity import EstateRef
from estate.model.json import encode
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.plan.desired import prepare
from estate.plan.scope import Bounds
from tests.harness.ducks import OPEN, crd, deployment, duck_type, install, new_group
from tests.harness.waiting import eventually

DEPLOYMENT = ("apps/v1", "Deployment")
DERIVED = {"create": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "${target.metadata.name}"}}}


@pytest.fixture
def look(control_plane, kube, namespace):
    """Expands one entry over a duck type whose status lists `kinds`, and applies what comes of it."""
    estate, members = EstateRef(namespace, "shop"), {}
    user, rbac = account_user(namespace, "estate"), "rbac.authorization.k8s.io"
    subject = {"kind": "ServiceAccount", "name": "estate", "namespace": namespace}
    binding = {"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [subject]}
    kube.create({"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": estate._asdict(), **binding})

    async def once(entry, kinds, declared, scope):
        spec = Spec.model_validate(
            {"source": {"inline": "#"}, "scope": scope, "forEach": [{"duck": "things.a", **entry}]}
        )
        async with Connection(Credentials(str(control_plane.kubeconfig))) as connection:
            api = Api(connection, account_user("estate-system", "estate-operator"))
            discovery = Discovery(api)
            ducks, catalog = DuckTypes(api, discovery, lambda: None, manage=False), await discovery.refresh()
            if kinds is not None:
                listed = [{"apiVersion": version, "kind": kind, "scope": "Namespaced"} for version, kind in kinds]
                metadata = {"name": "things.a", "uid": "1", "generation": 1, "resourceVersion": "1"}
                status = {"observedGeneration": 1, "ducks": {"v1": listed}}
                ducks.seen(duck_type("a", {}) | {"metadata": metadata, "status": status}, False)
            manifests = [Manifest(encode(body), "app.yaml:1") for body in declared]
            account = api.acting_as(user)
            expansion = await expand(
                account, estate, spec, ducks, catalog, manifests, members.values(), lambda *_: None
            )
        for each in prepare(expansion.manifests, estate, Bounds(estate, spec.scope), catalog).objects.values():
            members[each.identity] = Observed.of(kube.apply(each.body(), manager=marker.manager_name(estate)))
        return expansion

    return lambda entry, kinds, declared=(), **scope: asyncio.run(once(entry, kinds, declared, scope))


def names(identities):
    return sorted(identity.name for identity in identities)


def test_targets_are_what_the_account_can_read_in_scope_and_match(look, kube, namespace):
    hidden = f"{namespace}-hidden"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": hidden}})
    for name, place, labels in (("yes", namespace, {"a": "b"}), ("no", namespace, {}), ("far", hidden, {"a": "b"})):
        kube.create(deployment(name, place, labels))
    kube.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": namespace, "labels": {"a": "b"}}}
    )
    entry, kinds = DERIVED | {"selector": {"matchLabels": {"a": "b"}}}, [DEPLOYMENT, ("v1", "Secret")]

    own = look(entry, kinds)
    assert (names(own.made), own.failures, own.retry) == (["yes"], (), False)
    wide = look(entry, kinds, namespaces=[f"{namespace}*"])
    assert (names(wide.made), [each.reason for each in wide.failures], wide.retry) == (["yes"], ["Forbidden"], True)
    assert hidden not in wide.failures[0].message


def test_output_is_kept_through_every_failed_look_up_and_not_when_the_target_has_gone(look, kube, namespace):
    kube.create(deployment("web", namespace))
    assert names(look(DERIVED, [DEPLOYMENT]).made) == ["web"]
    assert names(look(DERIVED, None).kept) == ["web"]
    assert names(look(DERIVED | {"selector": {"matchLabels": {"a": "b c"}}}, [DEPLOYMENT]).kept) == ["web"]
    assert "no longer a kind" in str(look(DERIVED, []).kept)
    kube.delete("Deployment", "web", namespace)
    assert look(DERIVED, []).kept == look(DERIVED, [DEPLOYMENT]).kept == {}
    kube.delete("RoleBinding", "shop", namespace)
    eventually(lambda: names(look(DERIVED, [DEPLOYMENT]).kept) == ["web"])


def test_a_kind_that_is_not_served_keeps_its_output_until_its_crd_goes(look, kube, namespace):
    group = new_group()
    definition, kinds = crd(group, "Widget", OPEN), [(f"{group}/v1", "Widget")]
    install(kube, definition)
    kube.create({"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": namespace}})
    assert names(look(DERIVED, kinds).made) == ["w"]
    definition["spec"]["versions"][0]["served"] = False
    kube.apply(definition)
    eventually(lambda: "is not served at present" in str(look(DERIVED, kinds).kept))
    kube.delete("CustomResourceDefinition", f"widgets.{group}")
    eventually(lambda: kube.get("CustomResourceDefinition", f"widgets.{group}") is None)
    eventually(lambda: not (gone := look(DERIVED, kinds)).kept and not gone.failures)


def test_a_contribution_that_the_server_refuses_does_not_spoil_the_declared_object(look, kube, namespace):
    def sidecar(name):
        return {"contribute": {"spec": {"template": {"spec": {"containers": [{"name": name, "image": "s:1"}]}}}}}

    def containers():
        live = kube.get("Deployment", "web", namespace)
        return [(each["name"], each["image"]) for each in live["spec"]["template"]["spec"]["containers"]]

    for _ in range(2):
        look(sidecar("good"), [DEPLOYMENT], [deployment("web", namespace)])
    [failure] = look(sidecar("Not Valid"), [DEPLOYMENT], [deployment("web", namespace, image="app:2")]).failures
    assert "the server refuses" in failure.message
    assert containers() == [("app", "app:2"), ("good", "s:1")]
