"""The order of leaving among orphans that own each other."""

import random
from dataclasses import replace

import pytest

from estate.plan import approval, pruning
from estate.plan.cascade import Contents, Dependent
from estate.plan.outcome import Action
from estate.plan.peers import ALWAYS, NEVER
from estate.plan.prune_facts import Deleting, Enforced
from tests.harness.observed import OTHER
from tests.harness.orphans import (
    BROKEN,
    CHILD,
    CLAIM,
    CLAIMED,
    FOREIGN,
    GUARDED_WIDGETS,
    NOW,
    ONE,
    SPACE,
    UNPROTECTED,
    WIDGET,
    decide,
    fate,
    holding,
)
from tests.harness.pruning import facts, orphan, peer


@pytest.mark.parametrize("cause", [Enforced("r1"), Deleting()])
@pytest.mark.parametrize(
    ("owner", "also_owns", "waits"),
    [(CLAIM, [], True), (ONE, [orphan(name="theirs", estates=(OTHER,))], True), (ONE, [], False)],
)
def test_an_owner_waits_for_a_custom_resource_whose_own_owner_is_held(cause, owner, also_owns, waits):
    controller = orphan("Deployment.apps", "controller")
    data, settings = (orphan("Widget.example.com", name, owners=FOREIGN) for name in ("kept", "settings"))
    dependents = {owner.identity: [*map(Dependent, [data, *also_owns])], controller.identity: [Dependent(settings)]}
    given = facts(controller, owner, data, settings, dependents=dependents, existing=[OTHER], cause=cause)
    assert fate(given) == (Action.DELETE, "Ordered" if waits else None)


@pytest.mark.parametrize("released", [True, False])
def test_a_claim_inside_a_namespace_does_not_hide_that_a_deleted_estate_releases_something_there(released):
    beside = orphan(name="beside", owners=FOREIGN if released else ())
    more = {"contents": holding(ONE, beside), "peers": CLAIMED, "spec": UNPROTECTED}
    expected = (Action.RELEASE, None) if released else (Action.DELETE, "Claimed")
    assert fate(facts(SPACE, ONE, beside, cause=Deleting(), **more)) == expected


CONTROLLER, FOLLOWER = orphan("Deployment.apps", "controller"), orphan("Widget.example.com", "kept", owners=FOREIGN)


def owning(*pairs):
    return {owner.identity: [*map(Dependent, owned)] for owner, *owned in pairs}


@pytest.mark.parametrize(
    ("answer", "reason"), [({"doubt": BROKEN}, "Ordered"), ({"as_of": NEVER}, "Grace"), ({}, None)]
)
def test_an_owner_waits_while_the_owner_of_another_custom_resource_lacks_an_answer(answer, reason):
    settings = replace(WIDGET, owners=FOREIGN)
    more = {"dependents": owning((ONE, FOLLOWER), (CONTROLLER, settings)), "peers": [peer(OTHER, ONE, **answer)]}
    assert fate(facts(CONTROLLER, ONE, FOLLOWER, settings, **more)) == (Action.DELETE, reason)


def test_two_owners_that_lack_an_answer_do_not_wait_for_each_other():
    settings = replace(WIDGET, owners=FOREIGN)
    dependents, peers = owning((ONE, FOLLOWER), (CONTROLLER, settings)), [peer(OTHER, ONE, CONTROLLER, doubt=BROKEN)]
    given = facts(CONTROLLER, ONE, FOLLOWER, settings, dependents=dependents, peers=peers)
    assert {each.hold.reason for each in decide(given).departures if each.owns} == {"Unconfirmed"}


@pytest.mark.parametrize(("owner", "reason"), [(CLAIM, "Ordered"), (ONE, None)])
def test_the_owner_of_a_controller_waits_for_a_custom_resource_whose_own_owner_is_held(owner, reason):
    controller = replace(CONTROLLER, owners=FOREIGN)
    given = facts(WIDGET, controller, owner, FOLLOWER, dependents=owning((owner, FOLLOWER), (WIDGET, controller)))
    assert fate(given) == (Action.DELETE, reason)


@pytest.mark.parametrize("cause", [Enforced("r1"), Deleting()])
def test_an_owner_that_lacks_an_answer_does_not_wait_for_what_waits_for_it(cause):
    login, peers = orphan("Secret", "login", owners=FOREIGN), [peer(OTHER, CONTROLLER, doubt=BROKEN)]
    dependents = owning((CONTROLLER, FOLLOWER), (WIDGET, login))
    given = facts(CONTROLLER, FOLLOWER, WIDGET, login, dependents=dependents, peers=peers, cause=cause)
    holds = {each.identity: each.hold.reason for each in decide(given).departures if each.owns}
    assert holds == {CONTROLLER.identity: "Unconfirmed", WIDGET.identity: "Ordered"}


@pytest.mark.parametrize("owns", [[], [replace(WIDGET, owners=FOREIGN)]])
@pytest.mark.parametrize(("owner", "waived"), [(CLAIM, False), (ONE, True), (SPACE, True)])
def test_an_approval_waives_the_wait_for_a_custom_resource_unless_it_lets_that_go_too(owner, owns, waived):
    more = {"dependents": owning((owner, FOLLOWER), (CONTROLLER, *owns)), "peers": CLAIMED}
    given = facts(CONTROLLER, owner, FOLLOWER, *owns, **more)
    [hold] = (each.hold for each in decide(given).departures if each.identity == CONTROLLER.identity)
    assert (hold.reason, bool(hold.waives)) == ("Ordered", waived)


@pytest.mark.parametrize("needed", [True, False])
def test_a_claim_on_one_dependent_does_not_hide_that_a_deleted_estate_must_release_another(needed):
    install, controller = orphan("Install.example.com", "install"), replace(CONTROLLER, owners=FOREIGN)
    more = {"dependents": owning((install, controller, ONE)), "peers": CLAIMED, "spec": GUARDED_WIDGETS}
    given = facts(install, controller, ONE, *[WIDGET] * needed, cause=Deleting(), **more)
    assert fate(given) == ((Action.RELEASE, "Grace") if needed else (Action.DELETE, "Claimed"))  # the outermost first


def after_approvals(given, most):
    decision = decide(given)
    for _ in range(most):
        if decision.to_approve and not decision.actions:
            grants = approval.propose("uid", "r1", None, map(approval.change_of, decision.to_approve)).grants()
            decision = pruning.step(decision.state.granting(grants), given, NOW)
    return decision


def freed_by_one_approval(given):
    return [each.identity for each in after_approvals(given, 1).actions]


def test_one_approval_frees_an_owner_of_a_custom_resource_and_not_its_controller():
    owner, owned = orphan(name="two"), replace(WIDGET, owners=FOREIGN)
    more = {"dependents": owning((ONE, FOLLOWER), (owner, owned)), "peers": CLAIMED}
    assert freed_by_one_approval(facts(CONTROLLER, ONE, FOLLOWER, owner, owned, **more)) == [owner.identity]


def test_an_owner_that_awaits_approval_takes_no_waiver_from_a_wait_for_something_else():
    stuck = replace(CHILD, deleted_at=1.0, finalizers=("example.com/stuck",))
    given = facts(CONTROLLER, FOLLOWER, WIDGET, stuck, dependents=owning((CONTROLLER, FOLLOWER)))
    assert freed_by_one_approval(given) == [WIDGET.identity]


KINDS = [*["Widget.example.com"] * 3, "ConfigMap", "Deployment.apps", "ServiceAccount"]
PROTECTED_KINDS = ["PersistentVolumeClaim", "Estate.estate.dev", "Namespace"]


def random_facts(chance, *, free=False):
    """With `free`, nothing but their order stands in the way."""
    found, owners = [], {}
    for number in range(chance.randint(3, 6)):
        live = orphan(chance.choice(KINDS if free else KINDS + PROTECTED_KINDS), f"o{number}")
        if found and live.identity.kind != "Namespace" and chance.random() < 0.5:
            live, owner = replace(live, owners=FOREIGN), chance.choice(found).identity
            owners[live.identity] = [owner, *owners.get(owner, ())]
        found.append(
            replace(live, deleted_at=1.0, finalizers=("a/b",)) if chance.random() < 0.08 and not free else live
        )
    dependents = {}
    for live in (each for each in found if not each.deleted_at):
        for owner in owners.get(live.identity, ()):
            dependents.setdefault(owner, []).append(Dependent(live))
    about = chance.choice(found)
    peers = chance.choice([[], [peer(OTHER, about, owns=[about])], [peer(OTHER, about, doubt=BROKEN)]])
    contents = {each.identity: Contents(ALWAYS) for each in found if each.identity.kind == "Namespace"}
    return facts(*found, dependents=dependents, peers=[] if free else peers, contents=contents)


def test_approving_ends_in_an_action_or_an_empty_plan_whoever_owns_what():
    freed = 0
    for seed in range(2000):
        decision = after_approvals(random_facts(random.Random(seed)), 4)
        assert decision.actions or not decision.to_approve, f"seed {seed}"
        freed += bool(decision.actions and decision.state.grants)
    assert freed > 200


@pytest.mark.parametrize("cause", [Enforced("r1"), Deleting()])
def test_owners_that_nothing_else_holds_need_no_approval(cause):
    for seed in range(1000):
        actions = decide(replace(random_facts(random.Random(seed), free=True), cause=cause)).actions
        assert {each.verb for each in actions} == {Action.DELETE}, f"seed {seed}"
