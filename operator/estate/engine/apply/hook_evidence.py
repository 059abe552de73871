"""To replace a member that has become a hook is to delete it, so it needs the answers that a prune would."""

import time
from dataclasses import replace
from functools import partial

from estate.engine.peers import Peers
from estate.model.observed import Observed
from estate.plan import hooks
from estate.plan.desired import Declared
from estate.plan.outcome import Outcome
from estate.plan.peers import ALWAYS, Answer, Asked, Takers
from estate.plan.rendered import from_status
from estate.plan.subject import Subject


async def objection(subject: Subject, peers: Peers, hook: Declared, member: Observed) -> Outcome | None:
    """The first round may reuse answers, so that a pass which they refuse puts no new question."""
    since, rounds, generations = None, 0, 0
    while rounds < 2 + generations:
        await peers.refresh(since)
        peers.expire(also_slow=True)
        others = [ref for ref in (await _asked(subject, peers, member)).answers if ref != subject.ref]
        heard = {subject.ref, *await peers.are_current(others, since)}
        asked = await _asked(subject, peers, member)
        answers = {ref: each if ref in heard else Answer() for ref, each in asked.answers.items()}
        if refusal := hooks.wanted_elsewhere(hook, replace(asked, answers=answers)):
            return refusal
        since, rounds, generations = time.monotonic(), rounds + 1, asked.generations
    return None


async def _asked(subject: Subject, peers: Peers, member: Observed) -> Asked:
    survey = await peers.survey([member], (), (), partial(from_status, as_of=ALWAYS), claimers_only=False)
    takers = Takers(subject, survey)
    return takers.asked([member.identity], takers.unsure([member.identity]))
