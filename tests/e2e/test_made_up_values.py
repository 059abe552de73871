"""A made-up value changes only with a real change, and hides none."""

import base64
from contextlib import nullcontext

import bcrypt
import pytest
from cryptography import x509

from tests.harness.charts import DATABASE, LOGIN, SIZED, if_served, password, showing
from tests.harness.hooks import annotated, end, pod, runs
from tests.harness.manifests import binding, config_map, contribution, crd, deployment, manifest, secret
from tests.harness.rollback import ask, outcomes
from tests.harness.site import text_of
from tests.harness.waiting import eventually


def hook(moments):
    return LOGIN.replace("{name: app}", f'{{name: app, annotations: {{helm.sh/hook: "{moments}"}}}}')


@pytest.mark.parametrize("limit", [5, 0])
def test_a_real_change_beside_a_made_up_part_of_one_field_ships(site, from_git, operator, limit):
    files = showing(ini='print "host=" .Values.host " cookie=" (randAlpha 12)')
    estate, _ = from_git(site, files, values={"host": "old"}, history={"limit": limit})
    estate.ready()
    with operator.down():
        estate.declare(values={"host": "typo"})
    assert "host=typo" in estate.ready().site.get("ConfigMap", "shown")["data"]["ini"]
    if limit:
        ask(estate, 1).refused("RolledBack")
        estate.declare(values={"host": "typo", "unused": 1}).refused("RolledBack")
        assert (
            "host=new" in estate.declare(values={"host": "new"}).ready().site.get("ConfigMap", "shown")["data"]["ini"]
        )


def test_passwords_stay_with_their_secrets_when_a_list_is_reordered_and_its_template_renamed(site, from_git):
    users = ["admin", "guest"]
    loop = "{{ range .Values.users }}\n---\n" + LOGIN.replace("name: app", "name: {{ . }} ") + "{{ end }}"
    estate, repository = from_git(site, SIZED | {"templates/users.yaml": loop}, values={"users": users})
    before = [password(estate.settled().site, name) for name in users]
    repository.commit(SIZED | {"templates/logins.yaml": loop})
    estate.declare(values={"users": users[::-1]}).reconcile().settled()
    assert ([password(site, name) for name in users], len(outcomes(estate))) == (before, 1)


def test_a_given_value_is_applied_beside_a_namesake_with_a_made_up_one(site, new_site, from_git):
    site.grant_everything()
    other = new_site()
    given = LOGIN.replace("app}", f"app, namespace: {other.namespace}}}").replace("randAlphaNum 16", ".Values.given")
    files, scope = {"templates/a.yaml": LOGIN, "templates/b.yaml": given}, [site.namespace, other.namespace]
    estate, _ = from_git(site, SIZED | files, values={"given": "first"}, scope={"namespaces": scope})
    estate.settled().declare(values={"given": "second"}).settled()
    assert password(other, "app") == "second"


def test_the_notice_names_a_template_that_forgets_and_not_one_that_looks_up(site, from_git):
    estate, _ = from_git(site, DATABASE | {"templates/login.yaml": LOGIN})
    [notice] = estate.settled().status["warnings"]
    assert ("login.yaml" in notice["message"], "db.yaml" in notice["message"]) == (True, False)


def test_one_password_in_two_waves_stays_one_across_a_restart_without_a_snapshot(site, from_git, operator):
    later = LOGIN.replace("{name: app}", '{name: client, annotations: {estate.dev/wave: "1"}}')
    text = "{{ $p := randAlphaNum 16 }}\n" + LOGIN.replace("randAlphaNum 16", "$p") + "---\n"
    text += later.replace("\ndata", "\nstringData").replace("randAlphaNum 16 | b64enc", 'print "db://" $p | quote')
    files = SIZED | {"templates/a.yaml": text, "templates/gate.yaml": text_of([deployment("gate")])}
    estate, _ = from_git(site, files, history={"limit": 0})
    eventually(lambda: site.get("Secret", "app") and estate.status.get("rollout"))
    with operator.down():
        pass
    estate.declare(health={"ignore": [{"kind": "Deployment"}]}).ready()
    assert password(site, "client") == f"db://{password(site, 'app')}"


def test_a_hook_that_replaces_a_password_says_so(site, from_git):
    estate, _ = from_git(site, SIZED | {"templates/login.yaml": hook("pre-install,pre-upgrade")})
    estate.settled().declare(values={"size": "large"}, approval="Manual").refused("AwaitingApproval")
    assert [each["action"] for each in estate.status["plan"]["changes"] if "replaces" in each] == ["Run"]
    estate.approve()
    assert ".data.password" in eventually(lambda: estate.events("ValueReplaced"))[0]


def test_a_second_try_of_an_install_keeps_the_password_that_its_members_use(site, from_git):
    files = {
        "templates/login.yaml": hook("pre-install"),
        "templates/seed.yaml": text_of([pod("seed", helm="post-install")]),
    }
    estate, _ = from_git(site, SIZED | files)
    failed, first = end(site, "seed", "Failed"), password(site, "app")
    estate.refused("HookFailed")
    estate.declare(values={"size": "fixed"})
    end(site, "seed", after=failed)
    assert password(estate.ready().site, "app") == first


def test_a_real_change_that_waits_for_a_hook_outlives_a_restart_without_a_snapshot(site, from_git, operator):
    files = showing(ini='print "host=" .Values.host " cookie=" (randAlpha 12)')
    files["templates/hook.yaml"] = text_of([pod("migrate", helm="pre-upgrade")])
    estate, _ = from_git(site, files, values={"host": "old"}, history={"limit": 0})
    estate.ready().declare(values={"host": "new"}).refused("RollingOut")
    with operator.down():
        pass
    end(site, "migrate")
    assert "host=new" in estate.ready().reconcile().ready().site.get("ConfigMap", "shown")["data"]["ini"]


def test_an_api_that_changes_the_real_part_of_a_secret_says_that_it_is_replaced(site, from_git):
    text = LOGIN.replace(
        "{{ randAlphaNum 16 | b64enc }}", '"{{ randAlphaNum 16 }}' + if_served(site.group, "true") + '"'
    )
    estate, _ = from_git(site, SIZED | {"templates/a.yaml": text.replace("\ndata", "\nstringData")})
    estate.settled(), site.kube.apply(crd(site.group))
    eventually(lambda: estate.reconcile().events("ValueReplaced"))
    assert password(estate.settled().site, "app").endswith("true")


def test_a_hash_that_a_new_api_adds_is_that_of_the_password_that_is_kept(site, from_git):
    hashed = LOGIN.replace("app}", "hashed}").replace("randAlphaNum 16", 'htpasswd "admin" $p')
    text = "{{ $p := randAlphaNum 16 }}\n" + LOGIN.replace("randAlphaNum 16", "$p")
    estate, _ = from_git(site, SIZED | {"templates/a.yaml": text + if_served(site.group, f"---\n{hashed}")})
    first = password(estate.settled().site, "app")
    site.kube.apply(crd(site.group))
    eventually(lambda: estate.reconcile() and site.get("Secret", "hashed"))
    assert password(estate.settled().site, "app") == first
    assert bcrypt.checkpw(first.encode(), password(site, "hashed").removeprefix("admin:").encode())


def login(name, expression):
    return "---\n" + LOGIN.replace("name: app", f"name: {name}").replace("randAlphaNum 16", expression)


def test_a_new_api_changes_no_kept_value_and_warns_of_one_that_it_cannot_match(site, from_git):
    text = "{{ $p := randAlphaNum 16 }}{{ $q := randAlphaNum 16 }}\n"
    text += login("auth", 'printf "elastic:%s" $p | b64enc') + login("file", "print (bcrypt $q) (randAlphaNum 32)")
    text += if_served(site.group, login("matched", "$p") + login("unmatched", "$q"))
    estate, _ = from_git(site, SIZED | {"templates/a.yaml": text})
    before = [password(estate.settled().site, name) for name in ("auth", "file")]
    site.kube.apply(crd(site.group))
    eventually(lambda: estate.reconcile() and site.get("Secret", "unmatched"))
    assert [password(estate.settled().site, name) for name in ("auth", "file")] == before
    assert base64.b64decode(before[0]).decode() == f"elastic:{password(site, 'matched')}"
    [event] = eventually(lambda: estate.events("ValueUnmatched"))
    assert event.count(".data.password at templates/a.yaml") == 1


def test_a_certificate_fits_the_ca_of_an_earlier_wave_across_a_restart_without_a_snapshot(site, from_git, operator):
    text = '{{ $ca := genCA "ca" 9 }}{{ $leaf := genSignedCert "a" nil nil 9 $ca }}\n' + login("ca", "$ca.Cert")
    text += login('leaf, annotations: {estate.dev/wave: "1"}', "$leaf.Cert")
    files = SIZED | {"templates/a.yaml": text, "templates/gate.yaml": text_of([deployment("gate")])}
    estate, _ = from_git(site, files, history={"limit": 0})
    eventually(lambda: site.get("Secret", "ca") and estate.status.get("rollout"))
    with operator.down():
        pass
    estate.declare(health={"ignore": [{"kind": "Deployment"}]}).ready()
    ca, leaf = (x509.load_pem_x509_certificate(password(site, name).encode()) for name in ("ca", "leaf"))
    leaf.verify_directly_issued_by(ca)
    assert eventually(lambda: estate.events("CertificatesRenewed"))


def test_hooks_with_made_up_names_run_once_across_a_restart_without_a_snapshot(site, from_git, operator):
    twin = text_of([pod("NAME", helm="pre-install")]).replace("NAME", "migrate-{{ randAlpha 6 | lower }}")
    estate, _ = from_git(site, SIZED | {"templates/a.yaml": twin, "templates/b.yaml": twin}, history={"limit": 0})
    [first] = eventually(lambda: site.names("Pod"))
    end(site, first)
    eventually(lambda: len(runs(estate)) == 2)
    [second] = set(site.names("Pod")) - {first}
    with operator.down():
        pass
    end(site, second)
    assert set(estate.ready().site.names("Pod")) == {first, second}


def test_a_password_that_an_upgrade_renews_in_two_waves_stays_one_across_a_restart(site, from_git, operator):
    text = "{{ $p := randAlphaNum 16 }}\n" + login("one", "$p")
    files = SIZED | {"templates/a.yaml": text + login('two, annotations: {estate.dev/wave: "1"}', "$p")}
    estate, repository = from_git(site, files, history={"limit": 0})
    first = password(estate.ready().site, "one")
    repository.commit(files | {"templates/gate.yaml": text_of([deployment("gate")])})
    estate.reconcile()
    eventually(lambda: password(site, "one") != first and estate.status.get("rollout"))
    renewed = password(site, "one")
    with operator.down():
        pass
    estate.declare(health={"ignore": [{"kind": "Deployment"}]}).ready()
    assert [password(site, name) for name in ("one", "two")] == [renewed, renewed]


def test_a_hook_with_a_made_up_name_is_found_after_a_crash_before_status_named_it(site, from_git, operator):
    text = text_of([pod("NAME", helm="pre-install")]).replace("NAME", "migrate-{{ randAlpha 6 | lower }}")
    estate, _ = from_git(site, SIZED | {"templates/a.yaml": text}, history={"limit": 0})
    [(name, _)] = eventually(lambda: runs(estate))
    with operator.down():
        site.patch("Estate", estate.name, {"status": {"rollout": {"hooks": None}}}, subresource="status")
    assert eventually(lambda: runs(estate)) == [(name, "Running")]
    end(site, name)
    assert estate.ready().site.names("Pod") == {name}


def test_a_hook_finds_the_made_up_name_of_an_earlier_one_after_a_restart_without_a_snapshot(site, from_git, operator):
    script = annotated(config_map("NAME"), helm="pre-install", weight=-1)
    migrate = annotated(pod("migrate", helm="pre-install"), weight=1)
    migrate["spec"]["volumes"] = [{"name": "script", "configMap": {"name": "NAME"}}]
    text = text_of([script, pod("first", helm="pre-install"), migrate]).replace("NAME", "script-{{ $n }}")
    files = SIZED | {"templates/a.yaml": "{{ $n := randAlpha 6 | lower }}\n" + text}
    estate, _ = from_git(site, files, history={"limit": 0})
    eventually(lambda: ("first", "Running") in runs(estate))
    with operator.down():
        end(site, "first")
    volume = eventually(lambda: site.get("Pod", "migrate"))["spec"]["volumes"][0]
    assert volume["configMap"]["name"] in site.names("ConfigMap")


def test_a_hook_runs_once_though_a_new_api_has_its_made_up_value_found_by_lookup(site, from_git):
    login = DATABASE["templates/db.yaml"].partition("---")[0]
    login = login.replace("{name: db}", "{name: db, annotations: {helm.sh/hook: pre-install}}")
    migrate = pod("migrate", helm="pre-install")
    migrate["metadata"]["annotations"]["checksum"] = "SUM"
    text = login + "---\n" + text_of([migrate]).replace("SUM", "sum-{{ sha256sum $password }}")
    more = if_served(site.group, text_of([config_map("more")]))
    estate, _ = from_git(site, SIZED | {"templates/a.yaml": text, "templates/more.yaml": more})
    eventually(lambda: ("migrate", "Running") in runs(estate))
    uid, before = site.uid("Pod", "migrate"), estate.status["renderDigest"]
    site.kube.apply(crd(site.group))
    eventually(lambda: estate.reconcile().status["renderDigest"] != before)
    assert end(site, "migrate") == uid
    assert (estate.ready().site.uid("Pod", "migrate"), "more" in site.names("ConfigMap")) == (uid, True)


def test_a_certificate_that_is_never_written_renews_no_ca(site, from_git, operator):
    site.create(manifest("v1", "Secret", "leaf", stringData={"password": "our own"}))
    text = '{{ $ca := genCA "ca" 9 }}{{ $leaf := genSignedCert "a" nil nil 9 $ca }}\n' + login("ca", "$ca.Cert")
    text += login("leaf, annotations: {estate.dev/apply: IfMissing}", "$leaf.Cert")
    estate, _ = from_git(site, SIZED | {"templates/a.yaml": text}, history={"limit": 0})
    first = password(estate.ready().site, "ca")
    with operator.down():
        pass
    assert (password(estate.reconcile().ready().site, "ca"), password(site, "leaf")) == (first, "our own")


@pytest.mark.parametrize("way", ["joins", "adopts", "has contributed"])
def test_a_password_stays_when_another_estate_takes_the_chart_over(site, from_git, way):
    files = showing(ini='print "host=" .Values.host " cookie=" (randAlpha 12)') | {"templates/login.yaml": LOGIN}
    policy = "Delete" if way == "joins" else "Release"
    old, _ = from_git(site, files, "old", values={"host": "old"}, deletionPolicy=policy)
    before = password(old.ready().site, "app")
    if way == "has contributed":
        site.estate("new", [contribution("v1", "Secret", "app", labels={"team": "new"})]).ready()
    if way != "joins":
        old.delete()
    existing = "Refuse" if way == "joins" else "Adopt"
    new, _ = from_git(site, files, "new", values={"host": "new"}, policy={"existing": existing})
    if way == "joins":
        eventually(lambda: "new" in site.members_of("Secret", "app"))
        old.delete()
    new.ready()
    assert (password(site, "app"), new.events("ValueReplaced")) == (before, [])
    assert "host=new" in site.get("ConfigMap", "shown")["data"]["ini"]


@pytest.mark.parametrize("lacks", ["the policy", "the policy, and a snapshot", "the right"])
def test_a_password_stays_though_the_first_render_could_not_take_it_over(site, from_git, operator, lacks):
    files = SIZED | {"templates/login.yaml": LOGIN}
    old, _ = from_git(site, files, "old", deletionPolicy="Release")
    before = password(old.ready().site, "app")
    old.delete()
    if lacks == "the right":
        site.apply(manifest("v1", "ServiceAccount", "late"))
        new, _ = from_git(site, files, "new", serviceAccountName="late", policy={"existing": "Adopt"})
        new.refused("Forbidden")
        site.apply(binding("late", "admin", site.namespace, account="late"))
    else:
        new, _ = from_git(site, files, "new", history={"limit": 0 if "snapshot" in lacks else 5})
        new.refused("AlreadyExists")
        with operator.down() if "snapshot" in lacks else nullcontext():
            new.declare(policy={"existing": "Adopt"})
    new.ready()
    assert password(site, "app") == before


def test_our_password_outranks_that_of_an_object_which_is_not_ours(site, from_git, operator):
    login = LOGIN.replace("randAlphaNum 16", "$password")
    copy = login.replace("{name: app}", "{name: copy, annotations: {estate.dev/apply: IfMissing}}")
    site.apply(secret("copy", {"password": "theirs"}))
    files = SIZED | {"templates/login.yaml": f"{{{{ $password := randAlphaNum 16 }}}}\n{login}---\n{copy}"}
    estate, _ = from_git(site, files, history={"limit": 0})
    before = password(estate.ready().site, "app")
    with operator.down():
        site.apply(secret("copy", {"password": "changed"}))
    assert password(estate.reconcile().ready().site, "app") == before
