"""How entries turn out, which are kept, and which one a rollback returns to."""

from random import Random

import pytest

from estate.model.identity import Identity
from estate.model.observed import Observed
from estate.model.status import HistoryEntry, PlannedChange, Rollback
from estate.plan import history, rollback
from estate.plan.history import Trouble
from tests.harness.pruning import subject

WEB = Identity("apps", "Deployment", "team-a", "web")
SLOW, FAILED = Trouble(WEB, "slow", False), Trouble(WEB, "failed", True)
ON_FAILURE = subject(rollback="OnFailure", history={"limit": 2}).spec


def entry(number, outcome="Healthy", content=None, to=None, kept=True):
    content = content or to or number
    return HistoryEntry(
        number=number,
        revision=f"r{number}",
        started_at="2026-01-01T00:00:00Z",
        outcome=outcome,
        rollback_to=to,
        input_digest=f"input-{content}",
        content_digest=f"content-{content}",
        snapshot=f"sha256:{content:064}" if kept else None,
    )


@pytest.mark.parametrize(
    ("before", "troubles", "inherited", "on_trial", "after"),
    [
        ("Progressing", [], (), True, "Healthy"),
        ("Progressing", [SLOW], (), True, "Progressing"),
        ("Progressing", [FAILED], (), True, "Failed"),
        ("Progressing", [FAILED], [WEB], True, "Progressing"),
        ("Progressing", [FAILED], None, True, "Progressing"),
        ("Progressing", [FAILED], [WEB], False, "Failed"),
        ("Progressing", [SLOW], (), False, "Progressing"),
        ("Healthy", [SLOW], (), True, "Progressing"),
        ("Healthy", [FAILED], (), True, "Failed"),
        ("Healthy", [FAILED], (), False, "Healthy"),
        ("Failed", [SLOW], None, False, "Failed"),
        ("Failed", [], (), False, "Healthy"),
    ],
)
def test_an_outcome_follows_health_during_the_trial(before, troubles, inherited, on_trial, after):
    assert history.judged(entry(1, before), troubles, inherited, on_trial=on_trial).outcome == after


def changed(each, total=1, **actions):
    changes = [
        PlannedChange(object=WEB._replace(name=name).reference("apps/v1"), action=a) for a, name in actions.items()
    ]
    return each.model_copy(update={"changes": changes, "totals": dict.fromkeys(actions, total)})


@pytest.mark.parametrize(
    ("second", "fourth", "allowed"),
    [
        (changed(entry(2), Join="other"), entry(4), True),
        (changed(entry(2), Join="web"), entry(4), False),
        (changed(entry(2), 30, Join="other"), entry(4), False),
        (None, entry(4), False),
        (None, changed(entry(4), Recreate="web"), True),
    ],
)
def test_a_return_to_a_rollback_recreates_only_what_was_surely_not_taken(second, fourth, allowed):
    entries = list(filter(None, [fourth, entry(3, to=1), second, entry(1)]))
    undone = rollback.undone(entries, rollback.begun(entries, entries[1], None, "it failed"))
    web = Observed.of(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "team-a", "name": "web"}}
    )
    assert undone.may_recreate(web) == allowed


@pytest.mark.parametrize(
    ("entries", "chosen"),
    [
        ([], None),
        ([entry(1, "Failed")], None),
        ([entry(4, "Failed"), entry(3, "Superseded"), entry(2, "Failed"), entry(1)], 1),
        ([entry(3, "Failed"), entry(2, kept=False), entry(1)], None),
        ([entry(3, "Failed", content=1), entry(2, "Failed"), entry(1)], None),
        ([entry(5, "Failed"), entry(4, to=1), entry(3, "RolledBack"), entry(2), entry(1)], 4),
        ([entry(5, "Failed"), entry(4, "Superseded", to=1), entry(3, "RolledBack"), entry(2), entry(1)], 1),
        ([entry(4, to=2), entry(3, "RolledBack"), entry(2), entry(1)], 1),
    ],
)
def test_a_rollback_returns_to_the_last_healthy_revision_that_was_wanted(entries, chosen):
    assert getattr(rollback.last_healthy(entries), "number", None) == chosen


def test_whatever_happens_the_way_back_is_kept_and_no_rollback_follows_another():
    rollbacks = 0
    for seed in range(300):
        chance, entries, good = Random(seed), [entry(1)], 1
        for _ in range(40):
            number = entries[0].number + 1
            if rollback.is_due(entries, ON_FAILURE):
                target = rollback.last_healthy(entries)
                assert (target.content_digest, entries[0].rollback_to) == (f"content-{good}", None), seed
                new, rollbacks = entry(number, "Progressing", good, target.number), rollbacks + 1
            else:
                new = entry(number, "Progressing")
            entries = history.retained(history.added(entries, new), ON_FAILURE)
            troubles = chance.choices([[], [SLOW], [FAILED]], [1, 12, 2])[0]
            entries[0] = history.judged(entries[0], troubles, (), on_trial=True)
            good = number if not troubles and not new.rollback_to else good
            assert len(entries) <= 10 and len({each.snapshot for each in entries} - {None}) <= 3
    assert rollbacks > 300


@pytest.mark.parametrize(
    ("later", "taken"),
    [
        ([(3, "Adopt", 1), (2, "Create", 1)], {WEB}),
        ([(3, "Create", 30), (2, "Create", 1)], set()),
        ([(3, "Adopt", 2), (2, "Create", 1)], None),
        ([(3, "Create", 1)], None),
    ],
)
def test_what_was_adopted_is_known_only_if_every_undone_entry_lists_it(later, taken):
    def changed(number, action, total):
        change = PlannedChange(action=action, object=WEB.reference("apps/v1"))
        return entry(number).model_copy(update={"changes": [change], "totals": {action: total}})

    entries = [entry(4, to=1), *(changed(*each) for each in later), entry(1)]
    assert rollback.undone(entries, Rollback(from_=3, to=1, cause="", rejected=[])).taken == taken


def test_whatever_was_given_up_stays_rejected_until_it_is_resumed_or_returned_to():
    for seed in range(200):
        chance, entries, state = Random(seed), [entry(3), entry(2), entry(1)], None
        for number in range(4, 10):
            target = rollback.requested(entries, str(chance.randint(1, 3)))
            if isinstance(target, str):
                continue
            state = rollback.begun(entries, target, state, "asked")
            entries = history.added(entries, entry(number, to=target.number))
            assert rollback.having_seen(state, entries, "head", entry(3).digests).ended is (target.number == 3), seed
            assert rollback.having_seen(state, entries, "head", ("input-9", "content-9")).ended
            assert not rollback.having_seen(state, entries, "head", ("a comment", "content-3")).ended
            state = state.model_copy(update={"resumed": chance.random() < 0.3})


def test_a_revision_is_not_rolled_back_to_its_own_digests_whatever_its_snapshot():
    for snapshot in (None, f"sha256:{9:064}"):
        failed = entry(3, "Failed", content=1).model_copy(update={"snapshot": snapshot})
        assert "in force already" in rollback.last_healthy([failed, entry(2, "Superseded"), entry(1)])
