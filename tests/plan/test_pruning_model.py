"""Thousands of seeded histories against the pure pruning step. ESTATE_MODEL_SEEDS=50000 runs more."""

import os
from dataclasses import replace

import pytest

from estate.plan import cascade, leaving, needs, parents, peers, pruning
from estate.plan.confirmation import Confirmation
from estate.plan.peers import Takers
from tests.plan.pruning_model import Model

SEEDS, EVENTS = int(os.environ.get("ESTATE_MODEL_SEEDS", "2000")), 25


def play(seeds):
    deletes = 0
    for seed in range(seeds):
        model = Model(seed)
        try:
            model.run(EVENTS)
            model.heal()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}\n{model.story()}") from None
        deletes += model.deletes
    return deletes


def test_nothing_that_a_source_declares_is_deleted_and_every_orphan_leaves_or_is_reported():
    assert play(SEEDS) > SEEDS


def without(guard):
    return leaving, "GUARDS", [each for each in leaving.GUARDS if each is not guard]


def ignoring_doubt(self, identity, of=Takers.of):
    return {ref: replace(answer, doubt=None) for ref, answer in of(self, identity).items()}


FAULTS = {
    "claims": without(leaving.claimed),
    "grace": without(leaving.grace),
    "protection": without(leaving.protected),
    "our own source": (Confirmation, "_own_answer", lambda self: {}),
    "the other Estates": (Takers, "of", lambda self, identity: {}),
    "a failed answer": (Takers, "of", ignoring_doubt),
    "the parent": (peers, "ancestors", lambda *_: set()),
    "its unapplied child": (parents, "reach", lambda *_: False),
    "a new list": (Confirmation, "_is_listed", lambda *_: True),
    "a new round after a hold": (pruning, "_in_round", lambda hold: True),
    "new answers after a wait": (Confirmation, "_renewed", lambda *_: None),
    "contents": (cascade.Cascades, "of", lambda *_: cascade.Cascade(None, frozenset(), [])),
    "a child's account": (needs.Needs, "_child", lambda *_: None),
    "the order": (needs.Needs, "_order", lambda *_: None),
    "the turn": (needs.Needs, "turn", lambda *_: None),
    "the order of releases": (pruning, "_outermost_release_first", lambda departures, _: departures),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_model_notices_a_rule_that_is_taken_out(monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(AssertionError, match="seed"):
        play(SEEDS)
