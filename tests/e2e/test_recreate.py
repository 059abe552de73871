"""`estate.dev/recreate`: when a declared object is deleted and made again, and when not."""

import copy

import pytest

from estate.model.status import Status
from estate.views.history import rollback_plan
from tests.harness.admission import in_effect, webhook
from tests.harness.manifests import binding, claim, config_map, crd, job, manifest, service
from tests.harness.rollback import RECREATE
from tests.harness.waiting import eventually


def frozen(value):
    return [config_map("one", {"a": value}, immutable=True, annotations=RECREATE)]


def test_recreate_is_only_for_an_immutable_field_of_an_unprotected_kind(site):
    asked = RECREATE
    volume = claim("data", storageClassName="slow")
    volume["metadata"]["annotations"] = asked
    objects = [job("task", annotations=asked), service("web", annotations=asked), volume, job("plain")]
    estate = site.estate("shop", objects).ready()
    names = [("Job", "task"), ("Service", "web"), ("PersistentVolumeClaim", "data"), ("Job", "plain")]
    before = [site.uid(*each) for each in names]
    for index, change in [
        (1, {"ports": []}),
        (2, {"storageClassName": "fast"}),
        (3, job("plain", "task:2")["spec"]),
        (0, job("task", "task:2")["spec"] | {"parallelism": -1}),
    ]:
        broken = copy.deepcopy(objects)
        broken[index]["spec"] |= change
        assert names[index][1] in estate.declare(broken, validation="None" if index % 2 else "Preflight").refused(
            "ApplyFailed"
        )
        assert [site.uid(*each) for each in names] == before
    estate.declare([job("task", "task:2", annotations=asked), *objects[1:]]).ready()
    assert [now != then for now, then in zip([site.uid(*each) for each in names], before, strict=True)] == [
        True,
        False,
        False,
        False,
    ]
    assert site.get("Job", "task")["spec"]["template"]["spec"]["containers"][0]["image"] == "task:2"


def test_recreate_is_not_for_a_clash_with_anothers_field(site):
    estate = site.estate("a", [service("web", 80, annotations=RECREATE)]).ready()
    uid = site.uid("Service", "web")
    site.apply(manifest("v1", "Service", "web", spec={"ports": [{"name": "port-8080", "port": 9090}]}), "mesh")
    estate.declare([service("web", 80, 8080, annotations=RECREATE)])
    assert "mesh holds .spec.ports[port=9090" in estate.refused("Conflict")
    assert site.uid("Service", "web") == uid


@pytest.mark.parametrize("message", [{"message": "cannot shrink"}, {}])
def test_recreate_is_not_for_a_rule_that_forbids_shrinking_whatever_its_words(site, message):
    site.grant_everything()
    rule = {"rule": "self.immutable >= oldSelf.immutable"} | message
    spec = {"type": "object", "properties": {"immutable": {"type": "integer"}}, "x-kubernetes-validations": [rule]}
    definition = crd(site.group)
    schema = {"type": "object", "properties": {"spec": spec}}
    definition["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    site.kube.apply(definition)

    def widget(n):
        return [manifest(f"{site.group}/v1", "Widget", "immutable", annotations=RECREATE, spec={"immutable": n})]

    estate = site.estate("a", widget(100)).ready()
    uid = site.uid(f"Widget.{site.group}", "immutable")
    estate.declare(widget(10)).refused("ApplyFailed")
    assert site.uid(f"Widget.{site.group}", "immutable") == uid


def test_recreate_spares_the_binding_that_the_account_lives_on(site):
    def bindings(own, other):
        asked = {"annotations": RECREATE}
        return [
            binding("estate", own, site.namespace, **asked),
            binding("other", other, site.namespace, "other", **asked),
        ]

    estate = site.estate(
        "shop", bindings("admin", "view"), policy={"existing": "Adopt"}, conflicts={"force": ["test"]}
    ).ready()
    estate.declare(bindings("admin", "edit")).ready()
    assert "roleRef" in estate.declare(bindings("edit", "edit")).refused("ApplyFailed")
    assert [site.get("RoleBinding", name)["roleRef"]["name"] for name in ("estate", "other")] == ["admin", "edit"]


def test_recreate_spares_an_object_whose_manifest_has_prune_disabled(site):
    asked = RECREATE
    estate = site.estate("shop", [job("task", annotations=asked)]).ready()
    uid = site.uid("Job", "task")
    estate.declare([job("task", "task:2", annotations=asked | {"estate.dev/prune": "disabled"})]).refused("ApplyFailed")
    assert site.uid("Job", "task") == uid


def test_a_recreate_that_a_mark_stops_names_the_mark(site):
    estate = site.estate("shop", frozen("1")).ready()
    site.patch("ConfigMap", "one", {"metadata": {"annotations": {"estate.dev/prune": "disabled"}}})
    assert "the live object has estate.dev/prune: disabled" in estate.declare(frozen("2")).refused("ApplyFailed")
    site.patch("ConfigMap", "one", {"metadata": {"annotations": {"estate.dev/prune": None}}})
    estate.ready()
    assert site.get("ConfigMap", "one")["data"] == {"a": "2"}


@pytest.mark.parametrize("taken", [True, False])
def test_a_service_is_recreated_only_for_an_address_that_is_free(site, taken):
    address, web = site.create(service("neighbour"))["spec"]["clusterIP"], service("web", annotations=RECREATE)
    estate = site.estate("shop", [web]).ready()
    uid = site.uid("Service", "web")
    if not taken:
        site.delete("Service", "neighbour")
    estate.declare([web | {"spec": web["spec"] | {"clusterIP": address}}])
    if taken:
        assert f"another Service has the address {address}" in estate.refused("ApplyFailed")
        assert site.uid("Service", "web") == uid
    else:
        assert estate.ready() and site.get("Service", "web")["spec"]["clusterIP"] == address


def test_a_delete_is_reported_if_the_server_then_refuses_the_new_object(site, tmp_path):
    def judge(request):
        return "not today" if request["name"] == "one" and not request["dryRun"] else None

    estate = site.estate("shop", frozen("1")).ready()
    with webhook(site, tmp_path, judge, ["CREATE"]) as server:
        eventually(lambda: in_effect(site, server))
        estate.declare(frozen("2"))
        assert "one" in eventually(lambda: estate.events("Deleted"))[0]
    assert estate.reconcile().ready() and site.get("ConfigMap", "one")["data"] == {"a": "2"}


def test_the_history_and_the_plan_of_a_rollback_name_a_recreate(site):
    estate = site.estate("shop", frozen("1")).ready().declare(frozen("2")).ready()
    entries = Status.model_validate(estate.status).history
    assert entries[0].totals == {"Recreate": 1}
    assert [each.action for each in rollback_plan(entries, entries[1]).undos] == ["Recreate"]


@pytest.mark.parametrize("cause", ["a move", "an edit"])
def test_a_repair_recreates_nothing_in_a_new_process_either(site, operator, cause):
    if cause == "a move":
        old = site.estate("old", [config_map("rest"), *frozen("1")]).ready()
        estate = site.estate("shop", frozen("2"))
        estate.refused("Conflict")
        old.declare([config_map("rest")]).settled()
    else:
        estate = site.estate("shop", [config_map("one", {"a": "2"}, annotations=RECREATE)]).ready()
        site.patch("ConfigMap", "one", {"data": {"a": None}, "immutable": True})
    uid = site.uid("ConfigMap", "one")
    assert "Change it in any way" in estate.refused("ApplyFailed")
    with operator.down():
        pass
    estate.reconcile().declare(suspend=True).refused("Suspended")
    estate.declare(suspend=False).reconcile().refused("ApplyFailed")
    assert site.uid("ConfigMap", "one") == uid
    estate.declare(frozen("3")).ready()
    assert site.uid("ConfigMap", "one") != uid
