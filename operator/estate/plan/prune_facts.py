"""What the pruning step is told."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.plan.cascade import Contents, Dependent
from estate.plan.leaving import APPROVE
from estate.plan.peers import ALWAYS, NEVER, Answer, Survey
from estate.plan.prune_state import Refusal
from estate.plan.rollback import Undone
from estate.plan.subject import Subject

_UNLISTED = Contents(NEVER)


@dataclass(frozen=True, slots=True)
class Enforced:
    """The revision in force."""

    key: str
    empty: bool = False
    incomplete: bool = False  # one of its applies failed
    superseded: bool = False  # a newer revision is refused, or is waiting
    rolling_out: bool = False  # it has waves or hooks to come
    unproven: bool = False  # it is rolled back unless it becomes healthy
    undone: Undone | None = None  # for a rollback
    kept: Mapping[Identity, str] = field(default_factory=dict)  # forEach output that may still be wanted
    mentions: Mapping[str, Identity] = field(default_factory=dict)  # names that stand in contested fields


@dataclass(frozen=True, slots=True)
class Deleting:
    """The Estate itself is being deleted, so every member is an orphan."""

    releasing: bool = False
    hooks_first: bool = False  # its delete hooks have not started


@dataclass(frozen=True, slots=True)
class Facts:
    subject: Subject
    cause: Enforced | Deleting
    found: Sequence[Observed]  # the orphans, and the strays to delete
    members: int = 0
    source: Answer = field(default_factory=Answer)  # our own
    peers: Survey = field(default_factory=Survey)
    listed_at: float = NEVER  # no Estate that existed then is missing from `peers`
    existing: Collection[EstateRef] = ()  # of the Estates named on what was found, and on its dependents
    lifelines: Collection[Identity] = ()
    children: Mapping[Identity, Collection[Identity]] = field(default_factory=dict)
    parents: Mapping[Identity, Collection[EstateRef]] = field(default_factory=dict)  # of those children
    contents: Mapping[Identity, Contents] = field(default_factory=dict)
    dependents: Mapping[Identity, Sequence[Dependent]] = field(default_factory=dict)
    unlisted: Mapping[Identity, Sequence[str]] = field(default_factory=dict)  # kinds that may hide more of those
    abandoned: Collection[Identity] = ()  # orphans whose owners have gone
    began: float = ALWAYS  # when this pass began to prune
    acted_at: float = NEVER  # when this pass last wrote or waited; a container is listed again after that
    refusals: Mapping[str, Refusal] = field(default_factory=dict)  # of the last step's actions, by UID

    @property
    def way_out(self) -> str:
        """The last advice of a hold. Nobody can approve for an Estate that is being deleted."""
        return "wait until it is released" if isinstance(self.cause, Deleting) else APPROVE

    def contents_of(self, container: Identity) -> Contents:
        return self.contents.get(container, _UNLISTED)
