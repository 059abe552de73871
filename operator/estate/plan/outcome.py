"""How a declared object stands after a pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from estate.model.identity import EstateRef, Identity
from estate.model.observed import Observed
from estate.model.problem import Reason

LAST_OWNER = "LastOwner"


class Action(StrEnum):
    CREATE = "Create"
    UPDATE = "Update"
    RECREATE = "Recreate"
    ADOPT = "Adopt"
    JOIN = "Join"
    CONTRIBUTE = "Contribute"
    DELETE = "Delete"
    WITHDRAW = "Withdraw"
    RELEASE = "Release"
    RUN = "Run"  # a hook


class Standing(Enum):
    APPLIED = auto()
    DRIFTED = auto()
    HELD = auto()
    FAILED = auto()
    WAITING = auto()  # not sent, because its wave has not come, or another object of its revision was rejected


@dataclass(frozen=True, slots=True, order=True)
class Holder:
    """A manager of fields, ours or another, as an entry of `managedFields` names it."""

    manager: str
    operation: str
    subresource: str = ""


@dataclass(frozen=True, slots=True)
class Dispute:
    holder: Holder
    estate: EstateRef | None
    fields: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Outcome:
    standing: Standing
    reason: str = ""  # for the object's own entry in status
    message: str = ""
    blame: Reason = Reason.APPLY_FAILED  # for the Ready condition
    permanent: bool = False
    immutable: bool = False  # the server would take it as a new object
    conflicts: tuple[Dispute, ...] = ()
    yielded: tuple[Dispute, ...] = ()
    mentions: frozenset[str] = frozenset()  # the strings in the fields that others hold; they may name an orphan

    @property
    def is_unapplied(self) -> bool:
        """A contribution that waits for its target, or for an owner of that, is not."""
        return self.standing not in (Standing.APPLIED, Standing.DRIFTED) and self.blame is not Reason.TARGET_MISSING

    @property
    def may_need_orphans(self) -> bool:
        """The object of a last owner stays as it was. That stops no rollout, whose next wave may add an owner."""
        return self.is_unapplied or self.reason == LAST_OWNER


APPLIED = Outcome(Standing.APPLIED)
WAITING = Outcome(Standing.WAITING)


def notable(outcomes: Mapping[Identity, Outcome]) -> dict[Identity, Outcome]:
    """Leaves out what is simply applied, which is nearly all, so that what follows need not go through it."""
    return {identity: each for identity, each in outcomes.items() if each is not APPLIED and each != APPLIED}


def failure(blame: Reason, message: str, *, reason: str = "", permanent: bool = False) -> Outcome:
    return Outcome(Standing.FAILED, reason or blame.value, message, blame, permanent)


@dataclass(frozen=True, slots=True)
class Record:
    """What this process last sent, so that it need not send it again. Losing it costs one idle apply."""

    payload: bytes
    seen: Observed | None  # None asks for another look
    outcome: Outcome = APPLIED
    owed: bool = False  # write it even under `drift: Report`
