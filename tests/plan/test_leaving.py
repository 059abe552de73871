"""The verbs and guards, row by row, as docs/pruning.md lists them."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest

from estate.model.identity import EstateRef
from estate.plan import approval, leaving, pruning
from estate.plan.cascade import Contents
from estate.plan.leaving import Grant, answer_waiver
from estate.plan.outcome import Action
from estate.plan.parents import Unapplied
from estate.plan.peers import ALWAYS, NEVER, Answer, Survey, Takers, Unknown
from estate.plan.prune_facts import Deleting, Enforced
from estate.plan.prune_state import PruneState, Refusal, Round, Track
from estate.plan.rollback import Undone
from tests.harness.observed import OTHER, SHOP
from tests.harness.orphans import (
    BROKEN,
    CHILD,
    CLAIM,
    CLAIMED,
    DOUBTED,
    ELSEWHERE,
    EMPTY,
    FOREIGN,
    GUARDED_WIDGETS,
    INCOMPLETE,
    LOOSE_CHILDREN,
    NEEDED,
    NEIGHBOUR,
    NOW,
    ONE,
    SHARED,
    SPACE,
    STRAY,
    UNPROTECTED,
    WIDGET,
    decide,
    fate,
    holding,
)
from tests.harness.pruning import facts, orphan, peer


def undoing(action=None):
    made, taken = ([ONE.identity] if action in names else [] for names in (["Create"], ["Adopt", "Join"]))
    return Enforced("r1", undone=Undone("2026-01-02", made, None if action == "unlisted" else taken))


def approved(*waives, verb=Action.DELETE):
    return {"grant": Grant(verb, frozenset(waives))}


ROWS = [
    (facts(ONE), {}, ("Delete", None)),
    (facts(ONE, spec={"policy": {"orphans": "Release"}}), {}, ("Release", None)),
    (facts(replace(SHARED, prune_disabled=True), existing=[OTHER]), {}, ("Release", None)),
    (facts(orphan("Estate.estate.dev", "shop")), {}, ("Release", None)),
    (facts(ONE, lifelines=[ONE.identity]), {}, ("Release", None)),
    (facts(orphan("Namespace", "kube-system")), {}, ("Release", None)),
    (facts(orphan("Namespace", "estate-system")), {}, ("Release", None)),
    (facts(orphan("Namespace", "team-a")), {}, ("Release", None)),
    (facts(SHARED, existing=[OTHER]), {}, ("Withdraw", None)),
    (facts(SHARED), {}, ("Delete", None)),
    (facts(orphan(role="contributor")), {}, ("Withdraw", None)),
    (facts(orphan(deleted_at=1.0, finalizers=("a/b",))), {}, ("Delete", "FinalizerBlocked")),
    (facts(orphan(deleted_at=1.0), lifelines=[ONE.identity]), {}, ("Release", "Terminating")),
    (facts(ONE, spec={"scope": {"kinds": ["Secret"]}}), {}, ("Delete", "OutOfScope")),
    (facts(ONE, spec={"policy": {"orphans": "Report"}}, cause=EMPTY), {}, ("Delete", "Policy")),
    (facts(ONE, cause=Enforced("r1", kept={ONE.identity: "its target failed"})), {}, ("Delete", "TargetUnknown")),
    (facts(orphan(owners=FOREIGN), cause=INCOMPLETE), {}, ("Delete", "Owned")),
    (facts(replace(SHARED, owners=FOREIGN), existing=[OTHER], cause=INCOMPLETE), {}, ("Withdraw", None)),
    (facts(ONE, peers=CLAIMED, cause=INCOMPLETE), {}, ("Delete", "ApplyIncomplete")),
    (facts(ONE, cause=Enforced("r1", mentions={"one": ELSEWHERE})), {}, ("Delete", "ApplyIncomplete")),
    (facts(orphan(prune_disabled=True), cause=Enforced("r1", superseded=True)), {}, ("Release", "ApplyIncomplete")),
    (facts(ONE, peers=CLAIMED, cause=EMPTY), {}, ("Delete", "Claimed")),
    (facts(ONE, peers=CLAIMED), approved(answer_waiver(OTHER)), ("Delete", "Claimed")),
    (facts(ONE, lifelines=[ONE.identity], cause=EMPTY), {}, ("Release", "EmptySource")),
    (facts(ONE, spec={"prune": {"allowEmpty": True}}, cause=EMPTY), {}, ("Delete", None)),
    (facts(ONE, cause=EMPTY), approved(verb=Action.WITHDRAW), ("Delete", "EmptySource")),
    (facts(CLAIM, spec={"prune": {"limit": 0}}), {}, ("Delete", "OverLimit")),
    (facts(ONE, spec={"prune": {"limit": 1}}), {}, ("Delete", None)),
    (facts(ONE, *(orphan(name=f"stuck-{n}", deleted_at=1.0) for n in range(20))), {}, ("Delete", None)),
    (facts(CLAIM), {"age": 0}, ("Delete", "Protected")),
    (facts(CLAIM, spec={"prune": {"limit": 0}}, cause=EMPTY), approved(), ("Delete", None)),
    (facts(orphan("Secret"), spec={"prune": {"protect": ["Secret"]}}), {}, ("Delete", "Protected")),
    (facts(ONE, spec={"approval": "Manual"}), {}, ("Delete", "AwaitingApproval")),
    (facts(STRAY, spec={"policy": {"orphans": "Release"}}), {}, ("Delete", "AwaitingApproval")),
    (facts(ONE), {"age": 14}, ("Delete", "Grace")),
    # Rollouts
    (facts(orphan(is_hook=True)), {}, ("Release", None)),
    (facts(SHARED, existing=[OTHER], cause=Enforced("r1", rolling_out=True)), {}, ("Withdraw", "RollingOut")),
    (facts(ONE, orphan(name="later", wave=1)), {}, ("Delete", "Grace")),
    (facts(ONE, orphan(name="earlier", wave=-1)), {}, ("Delete", None)),
    (facts(ONE, replace(CLAIM, wave=1)), {}, ("Delete", None)),
    (facts(ONE, orphan(name="later", wave=1, deleted_at=1.0)), {}, ("Delete", "Ordered")),
    (facts(ONE, orphan(name="later", wave=1, deleted_at=1.0)), approved("order"), ("Delete", None)),
    (facts(ONE, orphan(name="same", deleted_at=1.0)), {}, ("Delete", None)),
    (facts(replace(ONE, wave=1), WIDGET), {}, ("Delete", None)),
    (facts(replace(ONE, wave=1), replace(WIDGET, finalizers=("a/b",))), {}, ("Delete", "Grace")),
    (facts(replace(ONE, wave=1), WIDGET, spec=GUARDED_WIDGETS), {}, ("Delete", "Ordered")),
    # Rollbacks
    (facts(ONE, cause=Enforced("r1", unproven=True)), approved(), ("Delete", "AwaitingHealth")),
    (facts(SHARED, existing=[OTHER], cause=Enforced("r1", unproven=True)), {}, ("Withdraw", "AwaitingHealth")),
    (facts(orphan(created_at="2026-01-02"), cause=undoing()), {}, ("Delete", None)),
    (facts(orphan(created_at="2026-01-01"), cause=undoing()), {}, ("Delete", "AwaitingApproval")),
    (facts(orphan(created_at="2026-01-01"), cause=undoing()), approved(), ("Delete", None)),
    (facts(orphan(created_at="2026-01-01"), cause=undoing("Create")), {}, ("Delete", None)),
    (facts(orphan(created_at="2026-01-02"), cause=undoing("Adopt")), {}, ("Delete", "AwaitingApproval")),
    (facts(orphan(created_at="2026-01-02"), cause=undoing("unlisted")), {}, ("Delete", "AwaitingApproval")),
    (facts(SHARED, existing=[OTHER], cause=undoing("Join")), {}, ("Withdraw", None)),
    # What a Namespace holds
    (facts(SPACE, spec=UNPROTECTED, contents=holding(STRAY)), {}, ("Delete", None)),
    (facts(SPACE, spec=UNPROTECTED), {}, ("Delete", "Grace")),
    (facts(SPACE, spec=UNPROTECTED, contents=holding(declared=[ELSEWHERE])), {}, ("Delete", "Protected")),
    (facts(SPACE, spec=UNPROTECTED, contents=holding(unlisted=["Secret"])), {}, ("Delete", "Protected")),
    (facts(SPACE, spec=UNPROTECTED, contents=holding(CLAIM)), {}, ("Delete", "Protected")),
    (facts(SPACE, spec=UNPROTECTED, contents=holding(SHARED, estates=[OTHER])), {}, ("Delete", "Protected")),
    (facts(SPACE, spec=UNPROTECTED, contents=holding(orphan(prune_disabled=True))), {}, ("Delete", "Protected")),
    (facts(SPACE, ONE, spec=UNPROTECTED, contents=holding(ONE), peers=CLAIMED), {}, ("Delete", "Claimed")),
    (facts(SPACE, ONE, spec=UNPROTECTED, contents=holding(ONE), peers=DOUBTED), {}, ("Delete", "Protected")),
    (facts(SPACE, ONE, contents=holding(ONE), peers=CLAIMED), approved(), ("Delete", "Claimed")),
    (facts(SPACE, contents=holding(CLAIM)), approved(f"{CLAIM.identity} {CLAIM.uid}"), ("Delete", None)),
    (facts(SPACE, spec=UNPROTECTED, contents=holding(STRAY), peers=CLAIMED), {}, ("Delete", "Protected")),
    (facts(SPACE, spec=UNPROTECTED, contents=holding(STRAY), peers=DOUBTED), {}, ("Delete", "Unconfirmed")),
    (
        facts(SPACE, contents=holding(replace(CLAIM, prune_disabled=True))),
        approved(f"{CLAIM.identity} {CLAIM.uid}"),
        ("Delete", "Protected"),
    ),
    (
        facts(SPACE, spec=UNPROTECTED, contents={SPACE.identity: Contents(NOW)}, acted_at=NOW + 1),
        {},
        ("Delete", "Grace"),
    ),
    *(
        (
            facts(SPACE, spec=UNPROTECTED, contents={SPACE.identity: Contents(NOW)}, peers=[peer(OTHER, read_at=at)]),
            {},
            ("Delete", hold),
        )
        for at, hold in [(NOW, None), (NOW + 1, "Grace")]
    ),
    # What others need
    (facts(ONE, CHILD, children=NEEDED), {}, ("Delete", "Ordered")),
    (facts(ONE, children=NEEDED), {}, ("Delete", "Ordered")),
    (facts(ONE, children=NEEDED), approved(str(CHILD.identity)), ("Delete", None)),
    (facts(ONE, CHILD), {}, ("Delete", None)),
    *(
        (facts(ONE, replace(CHILD, wave=wave), children=NEEDED, spec=LOOSE_CHILDREN), {}, ("Delete", "Grace"))
        for wave in (-1, 0, 1)
    ),
    (facts(SHARED, existing=[OTHER], children=NEEDED), {}, ("Withdraw", "Ordered")),
    (facts(ONE, replace(CHILD, deleted_at=1.0)), {}, ("Delete", "Ordered")),
    (facts(ONE, WIDGET, spec=GUARDED_WIDGETS), {"age": 1e9}, ("Delete", "Ordered")),
    (facts(ONE, replace(WIDGET, deleted_at=1.0)), {}, ("Delete", "Ordered")),
    (facts(ONE, replace(WIDGET, deleted_at=1.0)), approved("order"), ("Delete", None)),
    (facts(ONE, WIDGET, peers=[peer(OTHER, WIDGET, as_of=NEVER)]), {}, ("Delete", "Grace")),
    (facts(ONE, WIDGET, spec={"scope": {"kinds": ["ConfigMap"]}}), {}, ("Delete", "Ordered")),
    (facts(ONE, replace(WIDGET, identity=WIDGET.identity._replace(namespace="team-c"))), {}, ("Delete", None)),
    # What the sources say
    (facts(ONE, source=Answer(NOW - 1, revision="r1")), {}, ("Delete", "Grace")),
    (facts(ONE, source=Answer(ALWAYS, revision="r2")), {}, ("Delete", "Grace")),
    (facts(ONE, source=Answer(ALWAYS, doubt=BROKEN)), {}, ("Delete", "Unconfirmed")),
    (facts(ONE, listed_at=NOW - 1), {}, ("Delete", "Grace")),
    (facts(ONE, peers=[peer(OTHER, ONE, as_of=NOW - 1)]), {}, ("Delete", "Grace")),
    (facts(ONE, peers=DOUBTED), {"age": 1e9}, ("Delete", "Unconfirmed")),
    (facts(orphan(prune_disabled=True), peers=DOUBTED), {}, ("Release", "Unconfirmed")),
    (facts(SHARED, existing=[OTHER], peers=DOUBTED), {}, ("Withdraw", "Unconfirmed")),
    (facts(SHARED, existing=[OTHER], peers=[peer(NEIGHBOUR, ONE, doubt=BROKEN)]), {}, ("Withdraw", None)),
    (facts(ONE, peers=DOUBTED), approved(), ("Delete", "Unconfirmed")),
    (facts(ONE, peers=DOUBTED), approved(answer_waiver(OTHER)), ("Delete", None)),
    (facts(ONE, peers=[peer(OTHER, CLAIM, doubt=BROKEN)]), {}, ("Delete", None)),
    (facts(ONE, peers=[peer(OTHER, ONE, owns=[ONE], doubt=BROKEN, writable=set())]), {}, ("Delete", None)),
    (facts(ONE, peers=[peer(OTHER, ONE, doubt=BROKEN, writable={ONE.identity})]), {}, ("Delete", "Unconfirmed")),
    (facts(ONE, peers=[peer(NEIGHBOUR, ONE, doubt=BROKEN, writable=set())]), {}, ("Delete", "Unconfirmed")),
    (facts(ONE, peers=[peer(OTHER, ONE, owns=[ONE], writable=BROKEN)]), {}, ("Delete", "Claimed")),
    (facts(ONE, peers=[peer(OTHER, ONE, as_of=NEVER, writable=BROKEN, served=False)]), {}, ("Delete", None)),
    (facts(ONE, peers=[peer(OTHER, ONE, spares=[ONE])]), {}, ("Release", None)),
    (facts(ONE, peers=[peer(OTHER, ONE, spares=[ONE], writable=set())]), {}, ("Delete", None)),
    (facts(SHARED, existing=[OTHER], peers=[peer(OTHER, SHARED, spares=[SHARED])]), {}, ("Withdraw", None)),
    (facts(ONE, refusals={ONE.uid: Refusal(Action.DELETE, False, "no")}), {}, ("Delete", "Refused")),
]
DELETING, LATE = {"cause": Deleting(), "spec": {"approval": "Manual"}}, {"deleting_for": 301}
ROWS_ON_DELETION = [
    (facts(ONE, **DELETING), {"age": 0}, ("Delete", None)),
    (facts(CLAIM, **DELETING), {}, ("Release", None)),
    (facts(orphan(owners=FOREIGN), **DELETING), {}, ("Release", None)),
    (
        facts(ONE, cause=Deleting(), spec={"scope": {"kinds": ["Secret"]}}, peers=DOUBTED),
        {},
        ("Release", "Unconfirmed"),
    ),
    (facts(ONE, cause=Deleting(), spec={"scope": {"kinds": ["Secret"]}}, peers=CLAIMED), {}, ("Release", "Claimed")),
    (facts(SHARED, existing=[OTHER], **DELETING), {}, ("Withdraw", None)),
    (facts(orphan(deleted_at=1.0), **DELETING), LATE, ("Delete", "Terminating")),
    (facts(ONE, peers=CLAIMED, **DELETING), {"deleting_for": 299}, ("Delete", "Claimed")),
    (facts(ONE, peers=CLAIMED, **DELETING), LATE, ("Release", None)),
    (facts(ONE, peers=DOUBTED, **DELETING), {"deleting_for": 299}, ("Delete", "Unconfirmed")),
    (facts(ONE, peers=DOUBTED, **DELETING), LATE, ("Release", None)),
    (facts(ONE, peers=DOUBTED, cause=Deleting(releasing=True)), {"deleting_for": 11}, ("Release", None)),
    (facts(ONE, replace(WIDGET, deleted_at=1.0), **DELETING), {}, ("Delete", "Ordered")),
    (facts(ONE, replace(WIDGET, deleted_at=1.0), **DELETING), LATE, ("Release", None)),
    (facts(ONE, CHILD, children=NEEDED, **DELETING), {}, ("Release", None)),
    (facts(ONE, WIDGET, cause=Deleting(), spec=GUARDED_WIDGETS), {}, ("Release", None)),
    (facts(WIDGET, ONE, cause=Deleting(), spec=GUARDED_WIDGETS), {}, ("Release", "Grace")),
    (facts(SPACE, cause=Deleting(), spec=UNPROTECTED, contents=holding(CLAIM)), {}, ("Release", None)),
]


@pytest.mark.parametrize(("given", "options", "expected"), ROWS)
def test_the_first_verb_and_the_first_guard_that_match_win(given, options, expected):
    assert fate(given, **options) == expected


@pytest.mark.parametrize(("given", "options", "expected"), ROWS_ON_DELETION)
def test_a_deleted_estate_releases_what_needs_a_person_and_waits_for_the_rest(given, options, expected):
    assert fate(given, **options) == expected


@pytest.mark.parametrize("given", [facts(ONE, peers=DOUBTED), facts(ONE, replace(WIDGET, deleted_at=1.0))])
def test_only_an_estate_that_is_not_being_deleted_is_advised_to_approve(given):
    def advice(given):
        return next(each.hold.message for each in decide(given).departures if each.identity == ONE.identity)

    assert advice(given).endswith("approve the plan if that is meant")
    assert advice(replace(given, cause=Deleting())).endswith("wait until it is released")


@pytest.mark.parametrize(
    ("rules", "rule"),
    [(name, rule) for name in ("VERBS", "GUARDS", "GUARDS_ON_DELETION") for rule in getattr(leaving, name)],
)
def test_no_verb_or_guard_can_be_taken_out_unnoticed(monkeypatch, rules, rule):
    monkeypatch.setattr(leaving, rules, [each for each in getattr(leaving, rules) if each is not rule])
    assert any(fate(given, **options) != expected for given, options, expected in (*ROWS, *ROWS_ON_DELETION))


def test_approving_a_protected_custom_resource_does_not_let_its_controller_go_first():
    given = facts(ONE, WIDGET, spec=GUARDED_WIDGETS)
    decision = decide(given)
    plan = approval.propose("uid", "r1", None, map(approval.change_of, decision.to_approve))
    assert {each.identity for each in plan.changes} == {ONE.identity, WIDGET.identity}
    decision = pruning.step(decision.state.granting(plan.grants()), given, NOW)
    assert [each.identity for each in decision.actions] == [WIDGET.identity]
    going = replace(given, found=[ONE, replace(WIDGET, deleted_at=1.0)])
    assert not pruning.step(decision.state, going, NOW).actions
    assert pruning.step(decision.state, replace(given, found=[ONE]), NOW).actions


@pytest.mark.parametrize(
    "setback",
    [
        {"peers": CLAIMED},
        {"cause": INCOMPLETE},
        {"source": Answer(ALWAYS, doubt=BROKEN)},
        {"peers": DOUBTED, "refusals": {ONE.uid: Refusal(Action.DELETE, False, "no")}},
    ],
)
def test_an_approval_no_longer_waives_an_answer_once_the_orphan_is_held_again(setback):
    state = decide(facts(ONE, **setback), **approved(answer_waiver(OTHER))).state
    assert state.grants == {ONE.uid: Grant(Action.DELETE)}


@pytest.mark.parametrize(("server_failed", "pause"), [(True, 5), (False, 60)])
def test_an_approved_namespace_is_listed_again_after_a_list_has_failed(server_failed, pause):
    given = facts(SPACE, contents=holding(unlisted=["Secret"], server_failed=server_failed))
    assert decide(given, **approved()).departures[0].hold.until == NOW + pause


def test_refused_writes_back_off_up_to_the_interval():
    state, now, pauses = PruneState(), NOW, []
    for _ in range(8):
        decision = pruning.step(
            state, facts(ONE, **DELETING, refusals={ONE.uid: Refusal(Action.DELETE, False, "no")}), now
        )
        state, due = decision.state, decision.departures[0].hold.until
        pauses, now = [*pauses, due - now], due
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60]


def test_a_digest_covers_everything_that_it_should_and_not_the_order():
    one, two = map(approval.change_of, decide(facts(ONE, orphan(name="two"))).departures)
    others = (
        {"uid": "x"},
        {"payload": b"x"},
        {"action": "Release"},
        {"waives": frozenset("a")},
        {"waives": frozenset("b")},
    )
    digests = [
        approval.propose(*arguments).digest
        for arguments in [
            ("uid", "r1", None, [one, two]),
            ("other", "r1", None, [one, two]),
            ("uid", "r2", None, [one, two]),
            ("uid", "r1", "spent", [one, two]),
            ("uid", "r1", None, [one]),
            *(("uid", "r1", None, [one, replace(two, **other)]) for other in others),
        ]
    ]
    assert len(set(digests)) == len(digests)
    assert approval.propose("uid", "r1", None, [two, replace(one, takes=("x",))]).digest == digests[0]


@pytest.mark.parametrize(("kind", "says"), [("Estate.estate.dev", True), ("PersistentVolumeClaim", False)])
def test_a_plan_says_that_a_child_takes_its_members_along(kind, says):
    [departure] = pruning.forecast(PruneState(), facts(orphan(kind)), NOW)
    assert approval.change_of(departure).takes == ("its members, unless it releases them",) * says


def test_a_plan_says_of_which_kinds_not_even_the_members_are_known():
    contents = Contents(NOW, unlisted=["Secret", "Widget"], members_unknown=["Widget"])
    assert contents.summary(SPACE.identity)[-1] == "nor even their members: Widget"


@pytest.mark.parametrize(
    ("generations", "failed", "rounds"), [(0, False, 1), (1, False, 2), (2, False, 3), (1, True, 3)]
)
def test_all_are_asked_once_more_for_each_generation_of_parents(generations, failed, rounds):
    line = [SHOP, *(EstateRef("home", f"parent-{number}") for number in range(generations))]
    live, asked = orphan(), 0
    state = PruneState({live.uid: Track(0, Round(NOW, NOW, failed=failed), Action.DELETE)})
    while asked := asked + 1:
        answer = Answer(now := NOW + asked / 2, revision="r1")
        above = Survey(parents={a: [b] for a, b in pairwise(line)}, of_parents=dict.fromkeys(line[1:], answer))
        decision = pruning.step(state, replace(facts(live, source=answer), peers=above), now + 0.1)
        if decision.actions or asked > 5:
            break
        state = decision.state
    assert asked == rounds


def test_a_parent_that_could_itself_take_the_orphan_counts_as_a_generation():
    """Once asked, it may give its child the right to take it."""
    known = facts(ONE, peers=[peer(NEIGHBOUR, ONE)])
    survey = replace(known.peers, parents={OTHER: [NEIGHBOUR]}, able={SHOP.namespace: [NEIGHBOUR]})
    assert Takers(known.subject, survey).asked([ONE.identity], ()).generations == 1


@pytest.mark.parametrize(("reader", "held"), [("team-a/shop", True), ("team-a/*", True), ("team-b/*", False)])
def test_a_suppliers_unapplied_input_holds_the_orphans_of_its_readers(reader, held):
    answer = Answer(ALWAYS, unapplied=Unapplied(readers={EstateRef(*reader.split("/"))}))
    survey = Survey(parents={SHOP: [NEIGHBOUR]}, of_parents={NEIGHBOUR: answer})
    assert fate(replace(facts(ONE), peers=survey)) == (Action.DELETE, "Unconfirmed" if held else None)


OWN_SOURCE, OWN_CHILDREN = answer_waiver(SHOP), answer_waiver(SHOP, children=True)


@pytest.mark.parametrize(
    ("waived", "named"),
    [
        ([], ["InvalidManifest", "ChildNotApplied"]),
        ([OWN_SOURCE], ["ChildNotApplied"]),
        ([OWN_CHILDREN], ["InvalidManifest"]),
        ([OWN_SOURCE, OWN_CHILDREN], []),
    ],
)
def test_our_source_and_our_children_are_named_and_waived_apart(waived, named):
    answer = Answer(ALWAYS, doubt=BROKEN, unapplied=Unapplied({ONE.identity.namespace}))
    given = replace(facts(ONE, source=answer), peers=Survey(of_parents={SHOP: answer}))
    [departure] = decide(given, grant=Grant(Action.DELETE, frozenset(waived))).departures
    hold = departure.hold
    assert re.findall(r"\((\w+)\)", hold.message if hold else "") == named
    assert {*waived, *(hold.waives if hold else ())} == {OWN_SOURCE, OWN_CHILDREN}


def test_a_hold_names_each_thing_that_a_parent_lacks_beside_a_broken_estate():
    root, given = EstateRef("home", "root"), facts(ONE, peers=DOUBTED)
    answer = Answer(ALWAYS, doubt=Unknown("FetchFailed"), unapplied=Unapplied(contested={SHOP}))
    given = replace(given, peers=replace(given.peers, parents={SHOP: [root]}, of_parents={root: answer}))
    [departure] = decide(given).departures
    assert departure.hold.message == (
        f"the Estate {OTHER} (InvalidManifest) may declare it, and the Estate home/root (FetchFailed, ChildContested) "
        "may add or change an Estate that would take it. For what to do there, run: estate status root -n home. "
        "Approving this Estate instead deletes the object"
    )
    assert departure.hold.waives == {answer_waiver(OTHER), answer_waiver(root)}


def test_the_grace_starts_when_the_revision_has_become_healthy():
    waiting = pruning.step(PruneState(), facts(ONE, cause=Enforced("r1", unproven=True)), NOW)
    [healthy] = pruning.step(waiting.state, facts(ONE), NOW + 100).departures
    assert (healthy.hold.reason, healthy.hold.until) == ("Grace", NOW + 115)


def test_a_withdrawal_that_waited_long_for_our_source_asks_its_sharer_again():
    def given(as_of, **source):
        sharer = peer(OTHER, SHARED, as_of=as_of)
        return facts(SHARED, existing=[OTHER], peers=[sharer], source=Answer(ALWAYS, revision="r1", **source))

    later = pruning.step(decide(given(NOW, doubt=BROKEN)).state, given(NOW), NOW + 60)
    assert not later.actions and OTHER in later.questions.pending
    [withdrawal] = pruning.step(later.state, given(NOW + 60), NOW + 60).actions
    assert not withdrawal.unanswered


def test_answers_given_for_a_withdrawal_do_not_count_for_a_delete():
    sharer = [peer(OTHER, ONE, as_of=NOW)]
    asking = decide(facts(SHARED, existing=[OTHER], peers=sharer, source=Answer()))
    alone = pruning.step(asking.state, facts(ONE, peers=sharer), NOW + 1)
    assert not alone.actions and OTHER in alone.questions.pending
