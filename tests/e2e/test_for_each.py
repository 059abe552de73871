"""Duck types and forEach, through the running operator."""

import pytest

from tests.harness import manifests
from tests.harness.ducks import ADDRESS, NUMBER, TEMPLATE, crd, deployment, fields, install
from tests.harness.hooks import annotated
from tests.harness.manifests import config_map, manifest
from tests.harness.waiting import eventually

PODS, ADDRESSABLES = "podspecables.duck.estate.dev", "addressables.duck.estate.dev"
CLAIMS = {"duck.estate.dev/podspecable": "true", "duck.estate.dev/addressable": "true"}
SCHEMA = fields(spec=fields(template=TEMPLATE), status=ADDRESS)
SHIP = {"logs": "ship"}
OWN = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}}

SIDECAR = {
    "duck": PODS,
    "selector": {"matchLabels": SHIP},
    "contribute": {"spec": {"template": {"spec": {"containers": [{"name": "shipper", "image": "shipper:1"}]}}}},
}
DERIVED = {
    "duck": ADDRESSABLES,
    "selector": {"matchLabels": SHIP},
    "create": {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "${target.metadata.name}-url"},
        "data": {"url": "${target.status.address.url}"},
    },
}


def listed(site, duck_type):
    """The test's own kinds, each with why it is rejected, or None."""
    status = (site.kube.get("ClusterDuckType", duck_type) or {}).get("status", {})
    kinds = [*status.get("ducks", {}).get("v1", ()), *status.get("rejected", ())]
    return {each["kind"]: each.get("message") for each in kinds if each["apiVersion"].startswith(site.group)}


def define(site, kind, schema, labels=None):
    install(site.kube, crd(site.group, kind, schema, labels=labels))
    site.remove_later("CustomResourceDefinition", f"{kind.lower()}s.{site.group}")
    return f"{kind}.{site.group}"


def function(site, name, url):
    spec = {"template": {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}}
    body = {"apiVersion": f"{site.group}/v1", "kind": "Function", "metadata": {"name": name, "labels": SHIP}}
    return site.create(body | {"spec": spec, "status": {"address": {"url": url}}})


def containers(site, kind, name):
    return {each["name"]: each["image"] for each in site.get(kind, name)["spec"]["template"]["spec"]["containers"]}


def url_of(site, name):
    return (site.get("ConfigMap", f"{name}-url") or {}).get("data", {}).get("url")


def test_a_kind_never_seen_before_gets_a_sidecar_and_a_derived_object_until_it_stops_matching(site):
    site.grant_everything()
    estate = site.estate(objects=[OWN], forEach=[SIDECAR, DERIVED]).settled()
    kind = define(site, "Function", SCHEMA)
    define(site, "Liar", fields(status=fields(address=fields(url=NUMBER))), {"duck.estate.dev/addressable": "true"})
    uid = function(site, "hello", "https://one")["metadata"]["uid"]
    eventually(lambda: listed(site, ADDRESSABLES) == {"Liar": "status.address.url is an integer, not a string"})
    assert url_of(site, "hello") is None

    site.kube.patch("CustomResourceDefinition", f"functions.{site.group}", "", {"metadata": {"labels": CLAIMS}})
    eventually(lambda: listed(site, PODS) == {"Function": None})
    eventually(lambda: containers(site, kind, "hello").keys() == {"app", "shipper"})
    eventually(lambda: url_of(site, "hello") == "https://one")
    assert site.members_of(kind, "hello") == {"shop": "contributor"}

    site.patch(kind, "hello", {"status": {"address": {"url": "https://two"}}})
    eventually(lambda: url_of(site, "hello") == "https://two")
    version = site.version(kind, "hello")
    estate.settled().reconcile()
    assert site.version(kind, "hello") == version

    site.patch(kind, "hello", {"metadata": {"labels": {"logs": None}}})
    eventually(lambda: containers(site, kind, "hello").keys() == {"app"} and site.names("ConfigMap") == {"own"})
    live = site.get(kind, "hello")["metadata"]
    assert (live["uid"], live.get("labels"), live.get("annotations")) == (uid, None, None)


def test_output_outlives_a_failing_target_and_a_departed_kind_across_a_restart(site, operator):
    site.grant_everything()
    kind = define(site, "Function", SCHEMA, CLAIMS)
    for name in ("good", "bad"):
        function(site, name, f"https://{name}")
    estate = site.estate(objects=[OWN], forEach=[DERIVED])
    eventually(lambda: url_of(site, "good") and url_of(site, "bad"))

    site.patch(kind, "bad", {"status": None})
    site.patch(kind, "good", {"status": {"address": {"url": "https://new"}}})
    eventually(lambda: url_of(site, "good") == "https://new")
    assert estate.held("TargetUnknown") == {"bad-url"}
    [failure] = estate.status["failed"]
    assert (failure["object"]["name"], "has no status.address.url" in failure["message"]) == ("bad", True)

    with operator.down():
        site.kube.apply(crd(site.group, "Function", SCHEMA))
    eventually(lambda: estate.held("TargetUnknown") == {"bad-url", "good-url"})
    site.delete(kind, "bad")
    eventually(lambda: site.names("ConfigMap") == {"own", "good-url"})


def test_a_declared_workload_gets_its_sidecar_and_is_still_deleted_when_dropped(site):
    repeats = deployment("web", site.namespace, SHIP, env=[{"name": "A"}] * 2)  # no apply takes it
    estate = site.estate(objects=[OWN, repeats], forEach=[SIDECAR])
    eventually(lambda: site.get("Deployment", "web") and "shipper" in containers(site, "Deployment", "web"))
    estate.declare([OWN, deployment("web", site.namespace, SHIP, image="app:2")]).settled()
    assert containers(site, "Deployment", "web") == {"app": "app:2", "shipper": "shipper:1"}
    estate.declare([OWN])
    eventually(lambda: site.get("Deployment", "web") is None)


def test_an_unknown_duck_type_and_output_that_the_server_refuses_hold_back_nothing_else(site):
    site.create(deployment("web", site.namespace, SHIP))
    refused = DERIVED | {"duck": PODS, "create": DERIVED["create"] | {"data": {"not a key": "x"}}}
    estate = site.estate(objects=[OWN], forEach=[DERIVED | {"duck": "absent.example.com"}, refused, SIDECAR])
    eventually(lambda: "shipper" in containers(site, "Deployment", "web") and site.names("ConfigMap") == {"own"})
    eventually(lambda: all(words in str(estate.status.get("failed")) for words in ("absent.example.com", "not a key")))
    estate.declare([OWN | {"metadata": {"name": "next"}}])
    eventually(lambda: site.names("ConfigMap") == {"next"})


KEEP = config_map("keep")


def making(duck="podspecables.duck.estate.dev", value="value"):
    create = manifest("v1", "ConfigMap", "${target.metadata.name}-made", data={"key": value})
    return [{"duck": duck, "selector": {"matchLabels": {"team": "a"}}, "create": create}]


FAILING = {"duck": making(duck="misspelt"), "template": making(value="${target.metadata.labels.absent}")}


@pytest.mark.parametrize("fault", FAILING)
def test_a_dropped_object_stays_while_an_entry_that_could_make_it_fails(site, fault):
    site.apply(manifests.deployment("web", labels={"team": "a"}))
    estate = site.estate("shop", [KEEP, config_map("web-made"), config_map("other")]).ready()
    uid = site.uid("ConfigMap", "web-made")
    estate.declare([KEEP], forEach=FAILING[fault]).holds(TargetUnknown=["web-made"])
    eventually(lambda: site.get("ConfigMap", "other") is None)
    estate.declare(forEach=making()).settled()
    assert site.uid("ConfigMap", "web-made") == uid


@pytest.mark.parametrize("fault", FAILING)
def test_output_that_moves_waits_for_an_estate_whose_entry_fails(site, fault):
    site.apply(manifests.deployment("web", labels={"team": "a"}))
    giver = site.estate("giver", [KEEP], forEach=making()).ready()
    uid = eventually(lambda: site.uid("ConfigMap", "web-made"))
    taker = site.estate("taker", [config_map("other")], forEach=FAILING[fault])
    taker.until("Ready", "False")
    giver.declare(forEach=[]).holds(Unconfirmed=["web-made"])
    taker.declare(forEach=making()).ready(), giver.settled()
    assert site.uid("ConfigMap", "web-made") == uid


def test_a_target_that_fails_delays_only_what_could_be_made_of_it(site, new_site):
    platform, other = new_site(), new_site()
    platform.grant_everything()
    other.apply(manifests.deployment("web", labels={"team": "a"}))
    scope = {"namespaces": [each.namespace for each in (platform, site, other)]}
    extras = platform.estate("extras", [KEEP], forEach=FAILING["template"], scope=scope)
    eventually(lambda: extras.status.get("rendered", {}).get("mayClaim") == [f"ConfigMap/{other.namespace}/*-made"])
    for place, name in ((site, "web-made"), (other, "unlike")):
        place.estate("shop", [KEEP, config_map(name)]).ready().declare([KEEP]).settled()
        assert place.get("ConfigMap", name) is None


@pytest.mark.parametrize("earlier", ["shop", "old"])
def test_output_that_is_applied_only_if_missing_stays_when_its_kind_leaves_the_duck_type(site, earlier):
    site.grant_everything()
    define(site, "Function", SCHEMA, CLAIMS)
    eventually(lambda: listed(site, ADDRESSABLES) == {"Function": None})
    function(site, "hello", "https://one")
    entry = DERIVED | {"create": annotated(DERIVED["create"], apply="IfMissing")}
    old = site.estate(earlier, [OWN, config_map("hello-url", {"url": "first"})]).settled()
    estate = old if earlier == "shop" else site.estate("shop", [OWN]).settled()
    estate.declare([OWN], forEach=[entry]).settled()
    old.declare([OWN]).settled()
    unlabelled = {"metadata": {"labels": dict.fromkeys(CLAIMS)}}
    site.kube.patch("CustomResourceDefinition", f"functions.{site.group}", "", unlabelled)
    estate.holds(TargetUnknown=["hello-url"])
    assert site.get("ConfigMap", "hello-url")["data"] == {"url": "first"}
    estate.declare(forEach=[]).settled()
    assert site.get("ConfigMap", "hello-url") is None


def test_the_marks_of_such_output_go_with_a_withdrawal(site):
    site.grant_everything()
    define(site, "Function", SCHEMA, CLAIMS)
    function(site, "hello", "https://one")
    site.estate("other", [config_map("hello-url", {"url": "first"})]).settled()
    before = site.get("ConfigMap", "hello-url")["metadata"]["annotations"]
    estate = site.estate("shop", [OWN], forEach=[DERIVED | {"create": annotated(DERIVED["create"], apply="IfMissing")}])
    marks = eventually(lambda: site.get("ConfigMap", "hello-url")["metadata"]["annotations"].keys() - before.keys())
    assert "estate.dev/made-for" not in marks  # that would take it out of other Estates' targets
    estate.declare(forEach=[]).settled()
    assert site.get("ConfigMap", "hello-url")["metadata"]["annotations"] == before


def test_output_stays_for_a_new_target_that_gives_its_name_and_lacks_a_path(site):
    site.grant_everything()
    define(site, "Function", SCHEMA, CLAIMS)
    kind, named = f"Function.{site.group}", {"metadata": {"name": "${target.metadata.labels.app}-url"}}
    for name, app, url in [("old", "api", "https://one"), ("other", "other", "https://one"), ("new", "api", None)]:
        function(site, name, url)
        site.patch(kind, name, {"metadata": {"labels": {"app": app}}})
    estate = site.estate("shop", [OWN], forEach=[DERIVED | {"create": DERIVED["create"] | named}])
    uid = eventually(lambda: site.uid("ConfigMap", "other-url") and site.uid("ConfigMap", "api-url"))
    site.delete(kind, "old"), site.delete(kind, "other")
    eventually(lambda: site.get("ConfigMap", "other-url") is None)
    estate.holds(TargetUnknown=["api-url"])
    site.patch(kind, "new", {"status": {"address": {"url": "https://two"}}})
    assert estate.settled().site.uid("ConfigMap", "api-url") == uid


@pytest.mark.parametrize("maker", ["shop", "other"])
def test_former_output_loses_its_marks(site, maker):
    site.grant_everything()
    define(site, "Function", SCHEMA, CLAIMS)
    function(site, "hello", "https://one")
    entry = DERIVED | {"create": annotated(DERIVED["create"], apply="IfMissing")}
    first = site.estate(maker, [OWN], forEach=[entry], policy={"orphans": "Release"})
    uid = eventually(lambda: site.uid("ConfigMap", "hello-url"))
    objects = [OWN, annotated(config_map("hello-url"), apply="IfMissing")]
    estate = first.declare(objects, forEach=[]) if maker == "shop" else site.estate("shop", objects).settled()
    first.declare(forEach=[]).settled()
    metadata = estate.reconcile().site.get("ConfigMap", "hello-url")["metadata"]
    assert (metadata["uid"], set(metadata["annotations"])) == (uid, {"estate.dev/object", "estate.dev/apply"})
