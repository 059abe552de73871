"""Which other Estates could take an orphan, and what they say about it."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace

from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity, Kind
from estate.model.pattern import Pattern
from estate.model.spec import Spec
from estate.plan import parents
from estate.plan.lineage import Lineage, ancestors, could_add, generations
from estate.plan.scope import NAMESPACE, Bounds, is_glob
from estate.plan.subject import Subject

NEVER, ALWAYS = -math.inf, math.inf
ANY = "*"  # as a place's kind, all that is in a Namespace; as its namespace, all of a CRD's kind


@dataclass(frozen=True, slots=True)
class Unknown:
    """Stands for a fact that could not be found out. It is never read as "no"."""

    cause: str


INPUTS_NOT_APPLIED, INPUTS_NOT_PRUNED = Unknown("InputsNotApplied"), Unknown("InputsNotPruned")  # see own_inputs.py
CHILD_NOT_APPLIED, CHILD_CONTESTED = Unknown("ChildNotApplied"), Unknown("ChildContested")  # see parents.py
READER_WAITS = Unknown("SharedInputNotApplied")
SNAPSHOT_UNREAD = Unknown("SnapshotUnread")  # a rollback holds, and only its snapshot says what it declares
_ALL_APPLIED = parents.Unapplied()
_TARGET_UNKNOWN = Unknown("TargetUnknown")


@dataclass(frozen=True, slots=True)
class Answer:
    """What an Estate declares."""

    as_of: float = NEVER  # its source was asked no earlier than this
    owns: AbstractSet[Identity] = frozenset()  # what it is known to declare as an owner
    doubt: Unknown | None = None  # why it may declare more
    revision: str | None = None  # the key of the revision that its source gave
    took: float = 0.0  # seconds from the question to this answer
    read_at: float = NEVER  # when it was first read from status, which leaves out what the Estate owned by then
    may_own: AbstractSet[Pattern] = frozenset()  # what forEach would make of targets that it cannot see or use
    spares: AbstractSet[Identity] = frozenset()  # what it declares as a hook, or as never to be applied
    unapplied: parents.Unapplied = _ALL_APPLIED
    suppliers: AbstractSet[EstateRef] = frozenset()  # who applies its variables, values or source ConfigMap


Writable = AbstractSet[Identity] | Unknown  # whole places, or single objects


@dataclass(frozen=True, slots=True)
class Survey:
    """The other Estates that some orphans concern."""

    joiners: Mapping[Identity, Sequence[EstateRef]] = field(default_factory=dict)  # by place; a stray has its own
    answers: Mapping[EstateRef, Answer] = field(default_factory=dict)  # theirs, and the sharers'
    writable: Mapping[EstateRef, Writable] = field(default_factory=dict)  # for those that we do not trust
    unserved: Collection[EstateRef] = ()  # no operator has ever written their status
    inside: Collection[Identity] = ()  # what they declare in an orphaned Namespace or CRD, whether or not it exists
    inputs: Mapping[EstateRef, Collection[Identity]] = field(default_factory=dict)  # the sharers' variables and values
    parents: Lineage = field(default_factory=dict)
    of_parents: Mapping[EstateRef, Answer] = field(default_factory=dict)  # also ours, since we may have children
    able: Mapping[str, Collection[EstateRef]] = field(default_factory=dict)  # to apply an Estate in that namespace

    def without_unapplied(self, estate: EstateRef) -> "Survey":
        """For when its head is about to be applied, or has been rolled back."""
        if (answer := self.of_parents.get(estate)) is None:
            return self
        answer = replace(answer, unapplied=answer.unapplied._replace(scopes=frozenset(), readers=frozenset()))
        return replace(self, of_parents={**self.of_parents, estate: answer})

    @property
    def read_at(self) -> float:
        """A list from before this may lack what another process has joined, and so has left out of its answer."""
        return max((each.read_at for each in (*self.answers.values(), *self.of_parents.values())), default=NEVER)


def place_of(identity: Identity) -> Identity:
    """Scopes and most roles treat all objects of one kind in one namespace alike."""
    return identity if identity.group_kind == NAMESPACE else identity._replace(name="")


def would_join(estate: Estate, place: Identity) -> bool:
    return not (isinstance(estate.spec, Spec) and estate.spec.policy.shared != "Join") and reaches(estate, place)


def reaches(estate: Estate, place: Identity) -> bool:
    if estate.deleting or not isinstance(spec := estate.spec, Spec):
        return not estate.deleting  # its scope cannot be read
    bounds = Bounds(estate.ref, spec.scope)
    if place.kind == ANY:
        return bounds.covers_namespace(place.namespace)
    return bounds.allows(place.group_kind) if place.namespace == ANY else bounds.covers(place)


def places_within(estate: Estate, place: Identity, kinds: Iterable[Kind], namespaces: Iterable[str]) -> list[Identity]:
    """Where to try an Estate's rights, for a place with ANY. `kinds` are the namespaced ones."""
    if place.kind == ANY:
        places = (Identity(kind.group, kind.name, place.namespace, "") for kind in kinds)
        return [each for each in places if reaches(estate, each)]
    scope = estate.spec.scope.namespaces if isinstance(estate.spec, Spec) else ()
    named = [name for name in scope if not is_glob(name)]
    matched = (name for name in namespaces if reaches(estate, place._replace(namespace=name)))
    return [place._replace(namespace=name) for name in dict.fromkeys(("", estate.ref.namespace, *named, *matched))]


def is_within(identity: Identity, place: Identity | None) -> bool:
    """For a place with ANY."""
    if place is None:
        return False
    return identity.namespace == place.namespace if place.kind == ANY else identity.group_kind == place.group_kind


def may_write(rights: Writable, identity: Identity, *, served: bool = True) -> bool:
    """Where rights cannot be looked up, only an Estate that no operator serves is sure to take nothing."""
    return served if isinstance(rights, Unknown) else identity in rights or place_of(identity) in rights


@dataclass(frozen=True, slots=True)
class Asked:
    """The Estates that an orphan waits to hear from."""

    answers: Mapping[EstateRef, Answer]
    parents: Collection[EstateRef] = ()  # those of them that may change another
    generations: int = 0  # the longest line of those
    children: Mapping[EstateRef, Unknown] = field(default_factory=dict)  # why a child of theirs may yet take it


class Takers:
    """The Estates that could take each orphan. One that could never write it must not be able to delay us."""

    def __init__(self, subject: Subject, survey: Survey) -> None:
        self._ours, self._trusted = subject.ref, subject.trusted_namespaces
        self._survey = survey
        rights = (each for each in survey.writable.values() if not isinstance(each, Unknown))
        self._named = set(survey.joiners).union(*rights)
        self._known: dict[Identity, dict[EstateRef, Answer]] = {}
        self._patterns = {ref: each.may_own for ref, each in survey.answers.items() if each.may_own}
        self._spares = {ref: each.spares for ref, each in survey.answers.items() if each.spares}

    def key(self, identity: Identity) -> Identity:
        """Equal for orphans that have the same takers. There may be thousands of both."""
        return identity if identity in self._named else place_of(identity)

    def of(self, identity: Identity) -> Mapping[EstateRef, Answer]:
        if (key := self.key(identity)) not in self._known:
            answers, writable, unserved = self._survey.answers, self._survey.writable, self._survey.unserved
            joiners = self._survey.joiners
            self._known[key] = {
                ref: answers[ref]
                for ref in joiners.get(identity, joiners.get(place_of(identity), ()))
                if ref in answers
                and (
                    ref.namespace in self._trusted
                    or may_write(writable.get(ref, frozenset()), identity, served=ref not in unserved)
                )
            }
        return self._known[key]

    def asked(
        self,
        keys: Collection[Identity],
        unsure: Iterable[EstateRef],
        own: Mapping[EstateRef, Answer] | None = None,
        excused: Collection[str] = (),
    ) -> Asked:
        """All that a last owner must hear about objects with these `key`s."""
        takers: dict[EstateRef, Answer] = {}
        for key in keys:
            takers.update(self.of(key))
        survey, ours = self._survey, self._ours
        namespaces, concerned = parents.namespaces_of(keys), {ours, *takers} if keys else set()
        lineage, able_in = survey.parents, lambda namespace: survey.able.get(namespace, ())
        adding = could_add(concerned, namespaces, self._trusted, lineage, able_in)
        upper = (adding - concerned).union(ancestors(concerned | adding, lineage), concerned & {ours})
        above = {ref: _as_parent(survey.of_parents[ref]) for ref in sorted(upper) if ref in survey.of_parents}
        family = concerned | upper
        # A child whose scope has one of these Estates may change it, or put another beside it.
        reached = namespaces.union(ref.namespace for ref in family)
        family |= set(map(parents.all_beside, family))
        children = {}
        for ref, (scopes, contested, readers) in ((ref, each.unapplied) for ref, each in (takers | above).items()):
            if parents.reach(scopes, reached):
                children[ref] = CHILD_NOT_APPLIED
            elif not readers.isdisjoint(family):
                children[ref] = READER_WAITS
            elif not contested.isdisjoint(family):
                children[ref] = CHILD_CONTESTED
        answers = excusing({**above, ours: Answer(ALWAYS), **takers, **(own or {})}, excused)
        answers |= {ref: replace(answers[ref], doubt=answers[ref].doubt or _TARGET_UNKNOWN) for ref in unsure}
        return Asked(answers, above.keys(), generations(adding.union(above), ours, lineage), children)

    def unsure(self, objects: Collection[Identity]) -> frozenset[EstateRef]:
        """Those whose forEach might make one of them."""
        return frozenset(
            ref
            for ref, patterns in self._patterns.items()
            if any(ref in self.of(each) and pattern.matches(each) for each in objects for pattern in patterns)
        )

    def spare(self, identity: Identity) -> bool:
        """Such an Estate never joins, so it cannot claim the object. But it counts on the object being there."""
        return any(identity in spares and ref in self.of(identity) for ref, spares in self._spares.items())

    def claims(self, objects: AbstractSet[Identity]) -> dict[Identity, list[EstateRef]]:
        claims: dict[Identity, list[EstateRef]] = {}
        for ref in sorted(ref for ref, answer in self._survey.answers.items() if not answer.owns.isdisjoint(objects)):
            for identity in self._survey.answers[ref].owns & objects:
                if ref in self.of(identity):
                    claims.setdefault(identity, []).append(ref)
        return claims


def excusing(answers: dict[EstateRef, Answer], causes: Collection[str]) -> dict[EstateRef, Answer]:
    excused = (ref for ref, each in answers.items() if each.doubt and each.doubt.cause in causes)
    return answers | {ref: replace(answers[ref], doubt=None) for ref in excused}


def _as_parent(answer: Answer) -> Answer:
    """Its own claims do not count. Nor does a prune of its variables, which may be waiting for the child."""
    doubt = None if answer.doubt == INPUTS_NOT_PRUNED else answer.doubt
    return Answer(answer.as_of, doubt=doubt, took=answer.took, unapplied=answer.unapplied)
