"""Facts for the pure pruning step."""

from dataclasses import replace

from estate.model.spec import Spec
from estate.plan.peers import ALWAYS, Answer, Peer, place_of
from estate.plan.prune_facts import Enforced, Facts
from estate.plan.subject import Subject
from tests.harness.observed import SHOP, member


def subject(**spec):
    parsed = Spec.model_validate({"source": {"inline": ""}, "scope": {"clusterResources": True}, **spec})
    return Subject.of(SHOP, parsed, "estate-system")


def orphan(kind="ConfigMap", name="one", role="owner", estates=(SHOP,), **live):
    return replace(member(kind, name, role, estates), **live)


def facts(*found, spec=None, cause=None, **more):
    """Unless told otherwise, every answer is in and nobody else wants anything."""
    given = {"source": Answer(ALWAYS, revision="r1"), "listed_at": ALWAYS, **more}
    return Facts(subject(**(spec or {})), cause or Enforced("r1"), found, **given)


def peer(ref, *about, as_of=ALWAYS, owns=(), doubt=None, **more):
    """One whose scope covers the objects `about`, and whose account may write them unless `writable` says otherwise."""
    places = {place_of(each.identity) for each in about}
    answer = Answer(as_of, frozenset(each.identity for each in owns), doubt)
    return Peer(ref, answer, places, **{"writable": places, **more})
