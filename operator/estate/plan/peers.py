"""Which other Estates could take an orphan, and what they say about it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass

from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.marker import Role
from estate.model.observed import Observed
from estate.model.spec import Spec
from estate.model.status import Rendered
from estate.plan.scope import NAMESPACE, Bounds
from estate.plan.subject import Subject

NEVER, ALWAYS = -math.inf, math.inf
MOST_CLAIMS = 200


@dataclass(frozen=True, slots=True)
class Unknown:
    """Stands for a fact that could not be found out. It is never read as "no"."""

    cause: str


@dataclass(frozen=True, slots=True)
class Answer:
    """What an Estate declares."""

    as_of: float = NEVER  # its source was asked no earlier than this
    owns: AbstractSet[Identity] = frozenset()  # what it is known to declare as an owner
    doubt: Unknown | None = None  # why it may declare more
    revision: str | None = None  # the key of the revision that its source gave


@dataclass(frozen=True, slots=True)
class Peer:
    ref: EstateRef
    answer: Answer
    places: Collection[Identity] = ()  # those of our orphans' places in which it would join an object
    writable: AbstractSet[Identity] | Unknown = frozenset()  # the places and objects that its account may write
    served: bool = True  # some operator has written its status


def place_of(identity: Identity) -> Identity:
    """Scopes and most roles treat all objects of one kind in one namespace alike."""
    return identity if identity.group_kind == NAMESPACE else identity._replace(name="")


def joins_in(estate: Estate, places: Iterable[Identity]) -> list[Identity]:
    if estate.deleting:
        return []
    if not isinstance(estate.spec, Spec):
        return list(places)  # its scope cannot be read
    if estate.spec.policy.shared != "Join":
        return []
    return list(filter(Bounds(estate.ref, estate.spec.scope).covers, places))


def has_a_say(subject: Subject, peer: Peer, about: Identity) -> bool:
    """An Estate that could never write the object must not be able to delay us."""
    if subject.trusts(peer.ref):
        return True
    return peer.served if isinstance(peer.writable, Unknown) else about in peer.writable


class Takers:
    """The Estates that could take each orphan. It is indexed by place, because there may be thousands of both."""

    def __init__(self, subject: Subject, peers: Iterable[Peer]) -> None:
        self._by_target: dict[Identity, list[EstateRef]] = defaultdict(list)
        self._peers = {peer.ref: peer for peer in peers}
        for peer in self._peers.values():
            rights = () if isinstance(peer.writable, Unknown) else peer.writable
            by_name = (each for each in rights if place_of(each) in peer.places)
            for target in {*peer.places, *by_name}:
                if has_a_say(subject, peer, target):
                    self._by_target[target].append(peer.ref)

    def key(self, identity: Identity) -> Identity:
        """Equal for orphans that have the same takers."""
        return identity if identity in self._by_target else place_of(identity)

    def of(self, identity: Identity) -> set[EstateRef]:
        return {*self._by_target.get(place_of(identity), ()), *self._by_target.get(identity, ())}

    def answer(self, ref: EstateRef) -> Answer:
        return self._peers[ref].answer if ref in self._peers else Answer(ALWAYS)

    def claims(self, orphans: AbstractSet[Identity]) -> dict[Identity, EstateRef]:
        claims: dict[Identity, EstateRef] = {}
        for ref, peer in sorted(self._peers.items()):
            for identity in peer.answer.owns & orphans:
                if any(ref in self._by_target.get(target, ()) for target in (identity, place_of(identity))):
                    claims.setdefault(identity, ref)
        return claims


def to_status(
    answer: Answer, estate: Estate, members: Mapping[Identity, Observed], revision: str | None, answered: Sequence[str]
) -> Rendered:
    """What it owns already is marked on the objects, so only the rest is listed."""
    claims = sorted(i for i in answer.owns if i not in members or members[i].role(estate.ref) is not Role.OWNER)
    return Rendered(
        generation=estate.generation,
        revision=revision,
        failure=answer.doubt.cause if answer.doubt else None,
        claims=["/".join(identity) for identity in claims[:MOST_CLAIMS]] or None,
        total_claims=len(claims),
        answered=sorted(answered) or None,
    )


def from_status(estate: Estate, as_of: float) -> Answer:
    rendered = estate.status.rendered
    if rendered is None:
        return Answer()
    listed = rendered.claims or ()
    owns = frozenset(Identity(*parts) for each in listed if len(parts := each.split("/", 3)) == 4)
    doubt = rendered.failure or ("TooManyClaims" if rendered.total_claims > len(owns) else None)
    current = rendered.generation == estate.generation
    return Answer(as_of if current else NEVER, owns, Unknown(doubt) if doubt else None)
