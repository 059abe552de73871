"""A chart keeps the password that an object has when it is adopted or joined, however long ago the render was."""

import pytest

from tests.harness.admission import in_effect, webhook
from tests.harness.charts import DATABASE, LOGIN, SIZED, password
from tests.harness.hooks import end, pod
from tests.harness.manifests import binding, config_map, deployment, manifest, role, rule, secret
from tests.harness.rollback import ask
from tests.harness.site import text_of
from tests.harness.waiting import eventually

FILES, ADOPT = SIZED | {"templates/login.yaml": LOGIN}, {"existing": "Adopt"}
IN_WAVES = SIZED | {
    "templates/gate.yaml": text_of([deployment("gate")]),  # it never becomes healthy
    "templates/login.yaml": LOGIN.replace("{name: app}", '{name: app, annotations: {estate.dev/wave: "1"}}'),
}
LOOKED_UP = '(lookup "v1" "Secret" .Release.Namespace "app").data.password'
RBAC = "rbac.authorization.k8s.io"


def put(site, value):
    site.apply(secret("app", {"password": value}))


def is_taken_with(site, value):
    return password(site, "app") == value and site.members_of("Secret", "app") == {"shop": "owner"}


def test_a_password_that_changes_before_an_approval_needs_a_new_one(site, from_git):
    put(site, "first")
    estate, _ = from_git(site, FILES, approval="Manual", policy=ADOPT)
    shown = eventually(lambda: estate.status.get("plan"))["digest"]
    put(site, "rotated")
    estate.annotate("estate.dev/approve", shown)
    eventually(lambda: estate.status.get("plan", {}).get("digest") not in (None, shown))
    estate.approve()
    assert is_taken_with(estate.ready().site, "rotated")


def test_a_password_that_changes_while_it_is_refused_is_kept(site, from_git):
    put(site, "first")
    estate, _ = from_git(site, FILES)
    estate.refused("AlreadyExists")
    put(site, "rotated")
    assert is_taken_with(estate.declare(policy=ADOPT).ready().site, "rotated")


def test_a_move_keeps_the_password_of_an_upgrade_that_came_while_the_taker_waited(site, from_git):
    giver = from_git(site, FILES, "giver")[0].ready()
    first, (taker, _) = password(site, "app"), from_git(site, FILES, dependsOn=[{"name": "base"}])
    taker.refused("DependencyNotReady")
    second = password(giver.declare(values={"size": "big"}).ready().site, "app")
    site.estate("base", [config_map("base")]).ready()
    eventually(lambda: "shop" in site.members_of("Secret", "app"))
    giver.delete()
    assert second != first and is_taken_with(taker.ready().site, second)


def test_a_password_is_kept_though_only_the_charts_own_binding_lets_the_account_read_it(site, from_git):
    put(site, "theirs")
    site.apply(manifest("v1", "ServiceAccount", "late"))
    rules = rule(RBAC, "rolebindings", "*"), rule(RBAC, "clusterroles", "bind"), rule("", "configmaps", "*")
    site.apply(role("start", *rules))
    site.apply(binding("start", "start", site.namespace, account="late", role_kind="Role"))
    files = FILES | {"templates/rbac.yaml": text_of([binding("late", "admin", site.namespace, account="late")])}
    from_git(site, files, serviceAccountName="late", policy=ADOPT)[0].ready()
    assert is_taken_with(site, "theirs")


@pytest.mark.parametrize("retry", ["the same", "other values"])
def test_a_secret_that_is_restored_after_a_failed_install_is_kept(site, from_git, operator, retry):
    estate, _ = from_git(site, FILES | {"templates/h.yaml": text_of([pod("check", helm="pre-install")])}, policy=ADOPT)
    failed = end(site, "check", "Failed")
    estate.refused("HookFailed")
    put(site, "restored")
    estate.annotate("estate.dev/reconcile", "again") if retry == "the same" else estate.declare(values={"size": "x"})
    end(site, "check", after=failed)
    assert is_taken_with(estate.ready().site, "restored")
    with operator.down():  # the snapshot has it too
        site.delete("Secret", "app")
    assert is_taken_with(estate.reconcile().ready().site, "restored")
    assert not estate.events("ValueReplaced")


def test_a_secret_that_appears_before_its_wave_is_left_alone_while_the_source_is_broken(site, from_git, operator):
    estate, repository = from_git(site, files := IN_WAVES, policy=ADOPT)
    estate.refused("RollingOut")
    with operator.down():
        repository.commit(files | {"templates/broken.yaml": "{{ end }}"})
        put(site, "theirs")
        estate.declare(health={"ignore": [{"kind": "Deployment"}]})
    eventually(lambda: [each["reason"] for each in estate.status.get("failed", ())] == ["OtherValues"])
    assert (password(site, "app"), site.members_of("Secret", "app")) == ("theirs", {})
    repository.commit(files)
    assert is_taken_with(estate.reconcile().ready().site, "theirs")


def test_a_namesake_in_a_new_default_namespace_keeps_its_password(site, new_site, from_git):
    site.grant_everything()
    put(other := new_site(), "theirs")
    both = {"namespaces": [site.namespace, other.namespace]}
    estate, _ = from_git(site, FILES, policy=ADOPT, scope=both | {"defaultNamespace": site.namespace})
    estate.ready().declare(scope=both | {"defaultNamespace": other.namespace}).ready()
    assert is_taken_with(other, "theirs")


@pytest.mark.parametrize("keeps", ["", LOOKED_UP], ids=["made up", "looked up"])
def test_a_password_that_changes_during_the_pass_is_kept(site, from_git, tmp_path, keeps):
    files = SIZED | {"templates/login.yaml": LOGIN.replace("randAlphaNum 16 | b64enc", keeps) if keeps else LOGIN}
    put(site, "first")

    def rotate(request):
        if request["name"] == "shown" and request.get("dryRun"):
            put(site, "rotated")

    with webhook(site, tmp_path, rotate, timeout=30) as server:
        eventually(lambda: in_effect(site, server))
        estate, _ = from_git(site, files, policy=ADOPT)
        if keeps:
            assert "has changed since" in estate.refused("ApplyFailed")
            estate.declare(values={"unused": 1})
        assert is_taken_with(estate.ready().site, "rotated")


def test_a_password_that_a_chart_looks_up_is_left_alone_until_it_is_read_again(site, from_git, operator):
    site.apply(secret("db", {"password": "first"}))
    hook = text_of([pod("check", helm="pre-install,pre-upgrade")])
    estate, _ = from_git(site, DATABASE | {"templates/h.yaml": hook}, policy=ADOPT)
    failed = end(site, "check", "Failed")
    estate.refused("HookFailed")
    with operator.down():
        site.apply(secret("db", {"password": "rotated"}))
        estate.annotate("estate.dev/reconcile", "again")
    second = end(site, "check", after=failed)
    assert "Change any value" in estate.refused("ApplyFailed")
    assert (password(site), site.members_of("Secret", "db")) == ("rotated", {})
    estate.declare(values={"unused": 1})
    end(site, "check", after=second)
    assert (password(estate.ready().site), site.members_of("Secret", "db")) == ("rotated", {"shop": "owner"})


@pytest.mark.parametrize("refusal", ["AlreadyExists", "Owned"])
def test_a_namesake_that_is_refused_does_not_lend_us_its_password(site, from_git, operator, refusal):
    estate = from_git(site, FILES, policy=ADOPT if refusal == "Owned" else {})[0].ready()
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "shown", "uid": site.uid("ConfigMap", "shown")}
    ours = password(site, "app")
    with operator.down():
        site.delete("Secret", "app")
        put(site, "theirs")
        if refusal == "Owned":
            patch = {"metadata": {"ownerReferences": [owner | {"controller": True}]}}
            site.patch("Secret", "app", patch, manager="some-controller")
    estate.refused(refusal)
    site.delete("Secret", "app")
    assert is_taken_with(estate.reconcile().ready().site, ours)


def test_a_late_takeover_drops_nothing_though_another_lookup_has_changed(site, from_git):
    site.apply(secret("db", {"password": "first"}))
    site.apply(config_map("switch"))
    later = DATABASE["templates/db.yaml"].replace("{name: db}", '{name: db, annotations: {estate.dev/wave: "1"}}')
    switched = f'{{{{ if lookup "v1" "ConfigMap" .Release.Namespace "switch" }}}}\n{LOGIN}{{{{ end }}}}'
    templates = {"db": later, "login": switched, "gate": text_of([deployment("gate")])}
    estate, _ = from_git(site, DATABASE | {f"templates/{k}.yaml": text for k, text in templates.items()}, policy=ADOPT)
    estate.refused("RollingOut")
    ours = site.uid("Secret", "app"), password(site, "app")
    site.delete("ConfigMap", "switch")
    site.apply(secret("db", {"password": "rotated"}))
    estate.declare(health={"ignore": [{"kind": "Deployment"}]}).refused("ApplyFailed")
    assert not estate.reconcile().status.get("held")
    assert (site.uid("Secret", "app"), password(site, "app"), password(site)) == (*ours, "rotated")


def test_a_rollback_joins_a_looked_up_secret_again_whose_password_is_the_same(site, from_git):
    only_secret = DATABASE | {"templates/db.yaml": DATABASE["templates/db.yaml"].split("---")[0]}
    estate, repository = from_git(site, only_secret | SIZED)
    estate.settled().declare(values={"size": "big"}).settled()
    from_git(site, only_secret, "taker")[0].settled()
    repository.commit(SIZED)
    estate.reconcile().settled()
    assert site.members_of("Secret", "db") == {"taker": "owner"}
    ask(estate, 2)
    eventually(lambda: site.members_of("Secret", "db") == {"shop": "owner", "taker": "owner"})


def test_a_takeover_that_waits_is_forgotten_once_the_secret_is_ours(site, from_git):
    base = site.estate("base", [config_map("base")]).ready()
    estate, _ = from_git(site, IN_WAVES, policy=ADOPT, dependsOn=[{"name": "base"}])
    estate.refused("RollingOut")
    base.declare("a: [").until("Ready", "False")
    put(site, "theirs")
    estate.declare(health={"ignore": [{"kind": "Deployment"}]}).refused("DependencyNotReady")
    site.delete("Secret", "app")
    estate.reconcile()
    ours = eventually(lambda: site.get("Secret", "app") and password(site, "app"))
    base.declare([config_map("base")]).ready()
    assert ours != "theirs" and is_taken_with(estate.ready().reconcile().site, ours)


@pytest.mark.parametrize("annotation", ["estate.dev/apply: IfMissing", "estate.dev/role: contributor"])
def test_a_secret_that_is_not_taken_over_lends_its_password_to_a_revision_that_waits(site, from_git, annotation):
    login = LOGIN.replace("randAlphaNum 16", "$password")
    theirs = login.replace("{name: app}", f"{{name: app, annotations: {{{annotation}}}}}")
    both = f"{{{{ $password := randAlphaNum 16 }}}}\n{theirs}---\n{login.replace('name: app', 'name: client')}"
    estate, _ = from_git(site, SIZED | {"templates/login.yaml": both}, dependsOn=[{"name": "base"}])
    estate.refused("DependencyNotReady")
    site.estate("base", [secret("app", {"password": "theirs"})]).ready()
    assert (password(estate.ready().site, "app"), password(site, "client")) == ("theirs", "theirs")


def test_a_revert_that_waits_brings_back_its_password_though_another_secret_is_restored(site, from_git):
    both = FILES | {"templates/extra.yaml": LOGIN.replace("name: app", "name: extra")}
    estate, repository = from_git(site, both, policy=ADOPT)
    first = password(estate.ready().site, "app")
    repository.commit(FILES)
    assert password(estate.reconcile().settled().site, "app") != first
    estate.declare(approval="Manual").ready()
    repository.commit(both)
    shown = eventually(lambda: estate.reconcile().status.get("plan"))["digest"]
    site.apply(secret("extra", {"password": "restored"}))
    eventually(lambda: estate.reconcile().status.get("plan", {}).get("digest") not in (None, shown))
    estate.approve()
    assert (password(estate.ready().site, "app"), password(site, "extra")) == (first, "restored")
