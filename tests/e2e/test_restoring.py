"""Adopting a restored backup. Whoever restored it wrote every field, also those that controllers had filled in."""

import json

import pytest

from tests.harness.manifests import claim, contribution, manifest, secret
from tests.harness.site import text_of
from tests.harness.waiting import eventually

ADOPT = {"existing": "Adopt"}
DECLARED = [claim("data"), manifest("v1", "Secret", "login", type="Opaque")]
PLACES = [("PersistentVolumeClaim", "data"), ("Secret", "login")]
FILLED = {"password": "c2VzYW1l"}


def backup(site, marked):
    """What `kubectl get -o json` printed before the objects were lost. A `marked` one was an Estate's."""
    estate = site.estate("shop", DECLARED).ready() if marked else None
    for each in () if marked else DECLARED:
        site.create(each)
    site.patch("PersistentVolumeClaim", "data", {"spec": {"volumeName": "volume-1"}}, "binder")
    site.patch("Secret", "login", {"data": FILLED}, "password-controller")
    saved = [site.get(*place) for place in PLACES]
    for body in saved:
        del body["metadata"]["managedFields"], body["metadata"]["resourceVersion"]
    if estate:
        estate.declare(deletionPolicy="Release").delete()
    for place in PLACES:
        site.delete(*place)
    eventually(lambda: not any(site.get(*place) for place in PLACES))
    return saved


def cleaned(saved):
    """Without what the server adds, as tools that tidy an export leave it."""
    wanted = ("name", "labels", "annotations")
    return [
        {key: value for key, value in body.items() if key != "status"}
        | {"metadata": {key: value for key, value in body["metadata"].items() if key in wanted}}
        for body in saved
    ]


def without_managed_fields(site, kubectl):
    for body in cleaned(backup(site, marked=False)):
        site.create(body)
        site.patch(body["kind"], body["metadata"]["name"], {"metadata": {"managedFields": [{}]}})


def with_our_marker_and_without_managed_fields(site, kubectl):
    for body in cleaned(backup(site, marked=True)):
        site.create(body)
        site.patch(body["kind"], body["metadata"]["name"], {"metadata": {"managedFields": [{}]}})


def by_kubectl_create(site, kubectl):
    kubectl("create", cleaned(backup(site, marked=False)))


def by_kubectl_apply_of_an_export(site, kubectl):
    kubectl("apply", backup(site, marked=False))


def by_kubectl_apply_with_our_marker(site, kubectl):
    kubectl("apply", cleaned(backup(site, marked=True)))


@pytest.fixture
def kubectl(site, control_plane):
    return lambda verb, objects: control_plane.kubectl(verb, "-n", site.namespace, "-f", "-", input=text_of(objects))


@pytest.mark.parametrize(
    "restore",
    [
        without_managed_fields,
        with_our_marker_and_without_managed_fields,
        by_kubectl_create,
        by_kubectl_apply_of_an_export,
        by_kubectl_apply_with_our_marker,
    ],
)
def test_a_restored_backup_keeps_the_values_that_the_source_does_not_declare(site, kubectl, restore):
    restore(site, kubectl)
    uids = [site.uid(*place) for place in PLACES]
    labelled = json.loads(json.dumps(DECLARED))
    for body in labelled:
        body["metadata"]["labels"] = {"revision": "next"}
    for revision in (DECLARED, labelled):
        site.estate("shop", revision, policy=ADOPT).ready().reconcile().ready()
        assert site.get("Secret", "login").get("data") == FILLED
        assert site.get("PersistentVolumeClaim", "data")["spec"]["volumeName"] == "volume-1"
        assert [site.members_of(*place) for place in PLACES] == [{"shop": "owner"}] * 2
    assert [site.uid(*place) for place in PLACES] == uids


def test_what_kubectl_applied_from_a_manifest_is_no_backup_and_loses_its_leftovers(site, kubectl):
    kubectl("apply", [manifest("v1", "Secret", "login", data=FILLED)])
    site.estate("shop", [secret("login", {"user": "ann"})], policy=ADOPT).ready()
    assert site.get("Secret", "login")["data"].keys() == {"user"}


def test_a_restored_secret_keeps_its_values_when_it_is_released_and_adopted_again(site, kubectl):
    by_kubectl_apply_with_our_marker(site, kubectl)
    site.estate("shop", DECLARED[1:], policy=ADOPT, deletionPolicy="Release").ready().delete()
    site.estate("renamed", DECLARED[1:], policy=ADOPT).ready()
    assert site.get("Secret", "login").get("data") == FILLED


def test_a_restored_secret_keeps_its_values_when_a_contributor_reaches_it_first(site, kubectl):
    by_kubectl_apply_with_our_marker(site, kubectl)
    site.estate("labeller", [contribution("v1", "Secret", "login", labels={"team": "a"})]).ready()
    site.estate("shop", DECLARED[1:], policy=ADOPT).ready()
    assert site.get("Secret", "login").get("data") == FILLED


def test_a_restored_value_is_no_conflict_once_the_source_declares_another(site, kubectl):
    by_kubectl_create(site, kubectl)
    estate = site.estate("shop", DECLARED[1:], policy=ADOPT).ready()
    estate.declare([secret("login", {"password": "new"})]).ready()
    assert site.get("Secret", "login")["data"] == {"password": "bmV3"}
