"""Orphans and facts that the tables of pruning share, and one step over them."""

from estate.model.identity import EstateRef, Identity
from estate.model.observed import Owner
from estate.plan import pruning
from estate.plan.cascade import Contents
from estate.plan.peers import ALWAYS, Unknown
from estate.plan.prune_facts import Deleting, Enforced
from estate.plan.prune_state import PruneState, Track
from tests.harness.observed import OTHER, SHOP
from tests.harness.pruning import orphan, peer

NOW = 1000.0
ELSEWHERE = Identity("", "ConfigMap", "team-a", "elsewhere")
FOREIGN = (Owner("batch", "Job", "backup", "uid", False, frozenset()),)
NEIGHBOUR = EstateRef("team-a", "neighbour")
BROKEN = Unknown("InvalidManifest")

ONE, SHARED = orphan(), orphan(estates=(SHOP, OTHER))
SPACE, CLAIM = orphan("Namespace", "preview"), orphan("PersistentVolumeClaim", "data")
WIDGET, CHILD = orphan("Widget.example.com", "widget"), orphan("Estate.estate.dev", "child")
STRAY = orphan(estates=())
UNPROTECTED = {"prune": {"unprotect": ["Namespace", "Estate"]}}
GUARDED_WIDGETS = {"prune": {"protect": ["Widget"]}}
EMPTY, INCOMPLETE = Enforced("r1", empty=True), Enforced("r1", incomplete=True)
CLAIMED = [peer(OTHER, ONE, owns=[ONE])]
DOUBTED = [peer(OTHER, ONE, doubt=BROKEN)]
NEEDED = {CHILD.identity: [ONE.identity]}
LOOSE_CHILDREN = {"prune": {"unprotect": ["Estate"]}}


def holding(*objects, **more):
    return {SPACE.identity: Contents(ALWAYS, objects, **more)}


def decide(given, age=60.0, grant=None, deleting_for=0.0):
    first = given.found[0].uid
    tracks = {live.uid: Track(NOW - (age if live.uid == first else 60)) for live in given.found}
    since = NOW - deleting_for if isinstance(given.cause, Deleting) else None
    return pruning.step(PruneState(tracks, {first: grant} if grant else {}, deleting_since=since), given, NOW)


def fate(given, **options):
    """Of the first object."""
    [departure] = (each for each in decide(given, **options).departures if each.orphan.live is given.found[0])
    return departure.verb, departure.hold.reason if departure.hold else None
