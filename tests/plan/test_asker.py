"""When the answer of another process counts as read."""

import time
from types import SimpleNamespace

from estate.engine.prune.asker import Asker
from estate.model.status import Question, Rendered
from tests.harness.observed import OTHER


def saying(**rendered):
    status = SimpleNamespace(rendered=Rendered(generation=1, **{"revision": "r1", "total_claims": 0, **rendered}))
    return SimpleNamespace(ref=OTHER, generation=1, status=status)


def test_an_answer_is_read_anew_only_when_it_says_something_new():
    asker = Asker()
    asker.question = Question(id="ours", estates=[str(OTHER)])
    claiming = {"answered": ["ours"], "claims": ["/ConfigMap/old/new"], "total_claims": 1}
    steps = [
        ({}, True),
        ({}, False),
        ({"answered": ["ours"]}, True),
        ({"answered": ["ours", "theirs"]}, False),
        (claiming, True),
        ({"answered": ["ours"]}, True),  # the claim has become a member
        ({"answered": ["ours"], "revision": "r2"}, True),
    ]
    for rendered, is_new in steps:
        before = time.monotonic()
        assert (asker.answer_of(saying(**rendered)).read_at >= before) == is_new, rendered
