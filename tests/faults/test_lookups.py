"""A lookup that cannot be answered is never read as "it does not exist"."""

import os
import time

import pytest

from tests.harness.charts import LOGIN, SIZED, password, showing
from tests.harness.ducks import duck_type
from tests.harness.manifests import config_map, crd, manifest, secret
from tests.harness.programs import program
from tests.harness.proxy import DROP
from tests.harness.site import text_of
from tests.harness.waiting import eventually

CHART = showing(size=".Values.size") | {
    "templates/extra.yaml": """
{{- if lookup "v1" "ConfigMap" .Release.Namespace "switch" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}
{{- end }}
"""
}


@pytest.fixture(scope="module", autouse=True)
def helm():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(program("helm").parent), prepend=os.pathsep)
        yield


@pytest.fixture
def source(git):
    repository = git.repository()
    repository.commit(CHART)
    return {"git": {"url": repository.url}}


def test_a_failed_lookup_stops_the_revision_and_prunes_nothing(proxy, site, source):
    site.apply(config_map("switch"))
    estate = site.estate("shop", source=source).ready()
    for effect in (503, DROP):
        fault = proxy.inject(effect, lambda request: request.name == "switch", times=1000)
        message = estate.declare(values={"size": str(effect)}).refused("SourceUnavailable")
        assert f"templates/extra.yaml:2: lookup failed: ConfigMap {site.namespace}/switch could not be read" in message
        assert estate.reconcile().site.get("ConfigMap", "extra")
        fault.lift()
        estate.reconcile().ready()

    site.delete("ConfigMap", "switch")
    estate.declare(values={"size": "again"})
    eventually(lambda: site.get("ConfigMap", "extra") is None)


def test_an_estate_without_its_account_looks_nothing_up_and_holds_what_it_might_declare(proxy, site, source):
    owner = site.estate("owner", [config_map("stays"), config_map("extra")]).ready()
    since = time.monotonic()
    site.estate("shop", source=source, serviceAccountName="nobody").refused("ServiceAccountMissing")
    owner.declare([config_map("stays")])
    eventually(lambda: "ServiceAccountMissing" in owner.holds(Unconfirmed=["extra"])["extra"])
    assert not [each for each in proxy.requests(since) if each.name == "switch"]


def test_a_suspended_estate_answers_by_what_its_lookups_find_now(proxy, site, source):
    site.apply(config_map("switch"))
    owner = site.estate("owner", [config_map("stays"), config_map("extra")]).ready()
    site.estate("shop", source=source, suspend=True, interval="1s").refused("Suspended")
    owner.declare([config_map("stays")]).holds(Claimed=["extra"])
    site.delete("ConfigMap", "switch")
    eventually(lambda: site.get("ConfigMap", "extra") is None)


def test_a_chart_and_for_each_answer_by_the_apis_of_now_though_the_watch_on_them_has_stalled(proxy, site, git):
    definition, extra = crd(site.group), CHART["templates/extra.yaml"].splitlines()[2]
    gated = f'{{{{ if .Capabilities.APIVersions.Has "{site.group}/v1" }}}}\n{extra}\n{{{{ end }}}}'
    (repository := git.repository()).commit(CHART | {"templates/extra.yaml": gated})
    owner = site.estate("owner", [config_map(name) for name in ("stays", "extra", "made", "late", "dropped")]).ready()
    site.grant_everything()
    site.kube.apply(duck := duck_type(site.group, {"type": "object"}))
    site.remove_later("ClusterDuckType", duck["metadata"]["name"])
    definition["metadata"]["labels"] = {f"{site.group}/thing": "true"}
    entry = {"duck": duck["metadata"]["name"], "create": config_map("${target.metadata.name}")}
    site.estate("maker", [config_map("own")], forEach=[entry]).ready()
    site.estate("shop", source={"git": {"url": repository.url}}, interval="1s").ready()
    (plain := git.repository(f"{site.namespace}-plain")).commit({"all.yaml": text_of([config_map("plain")])})
    site.estate("becomes-a-chart", source={"git": {"url": plain.url}}, interval="1h").ready()
    uids = {name: site.uid("ConfigMap", name) for name in ("extra", "made", "late")} | {"dropped": None}
    proxy.stall_kinds()
    try:
        site.kube.apply(definition)
        site.remove_later("CustomResourceDefinition", definition["metadata"]["name"])
        eventually(lambda: site.group in str(site.kube.request("GET", "/apis")))
        eventually(lambda: site.apply(manifest(f"{site.group}/v1", "Widget", "made")))
        late = gated.replace(extra, text_of([config_map("late")]))
        plain.commit({"Chart.yaml": CHART["Chart.yaml"], "templates/late.yaml": late})
        owner.declare([config_map("stays")]).settled()
    finally:
        proxy.expire_watches(matches=lambda watch: watch.stalled)
    assert {name: site.uid("ConfigMap", name) for name in uids} == uids


@pytest.mark.parametrize(("validation", "refusals"), [("Preflight", 2), ("None", 3)])
def test_a_password_is_taken_over_though_the_right_to_read_it_comes_in_the_middle_of_a_pass(
    proxy, site, from_git, validation, refusals
):
    """The render reads it twice, and the plan once."""
    site.apply(secret("app", {"password": "theirs"}))
    before = password(site, "app")
    fault = proxy.inject(403, lambda request: request.name == "app" and request.method == "GET", times=refusals)
    files = SIZED | {"templates/login.yaml": LOGIN}
    from_git(site, files, validation=validation, policy={"existing": "Adopt"})[0].ready()
    assert (password(site, "app"), len(fault.struck)) == (before, refusals)
