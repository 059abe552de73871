"""What pruning remembers between steps. A restart loses it, and then every orphan waits and is confirmed afresh."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from estate.model.identity import EstateRef
from estate.plan.leaving import Grant, default_limit
from estate.plan.outcome import Action


@dataclass(frozen=True, slots=True)
class Round:
    """The asking of the sources. It begins when no guard holds the orphan any more."""

    began: float
    since: float  # older answers count for nothing; it moves on when answers have aged
    renewals: int = 0
    prompt_before: int = 0  # how many times in a row all have just answered
    held: bool = False  # an answer or a list was overdue
    failed: bool = False  # an answer has failed, so all are asked again once it comes
    slow: frozenset[EstateRef] = frozenset()  # those whose answers from before `since` still count
    slow_until: float = 0.0
    slow_answers: frozenset[tuple[EstateRef, int]] = frozenset()  # how many each has given in a row


@dataclass(frozen=True, slots=True)
class Refusal:
    """The server's answer to a delete, withdrawal or release."""

    verb: Action
    forbidden: bool
    cause: str


@dataclass(frozen=True, slots=True)
class Retry:
    refusal: Refusal
    attempts: int
    due: float


@dataclass(frozen=True, slots=True)
class Track:
    """One orphan."""

    since: float
    round: Round | None = None
    verb: Action | None = None  # that the round is for
    retry: Retry | None = None
    unproven: bool = False


@dataclass(frozen=True, slots=True)
class PruneState:
    tracks: Mapping[str, Track] = field(default_factory=dict)  # by UID
    grants: Mapping[str, Grant] = field(default_factory=dict)  # by UID
    limit: int | None = None  # the default limit, while it is exceeded
    deleting_since: float | None = None

    @property
    def has_open_round(self) -> bool:
        return any(track.round for track in self.tracks.values())

    def limit_for(self, members: int) -> int:
        """New members must not raise the limit until what it holds slips through."""
        return self.limit or default_limit(members)

    def accepting(self, declared: Collection[str], orphans: int, members: int, *, hidden: bool = False) -> Self:
        """A revision is about to be applied. `declared` are the UIDs of the members that it declares.

        The limit stands while there may be `hidden` orphans, which it would have to hold once they are seen again.
        """
        return replace(
            self,
            tracks={uid: track for uid, track in self.tracks.items() if uid not in declared},
            grants={uid: grant for uid, grant in self.grants.items() if uid not in declared},
            limit=limit if orphans > (limit := self.limit_for(members)) else self.limit if hidden else None,
        )

    def without_rounds(self) -> Self:
        """An apply may change what an answer rests on, such as variables or the targets of forEach."""
        return replace(self, tracks={uid: replace(track, round=None) for uid, track in self.tracks.items()})

    def granting(self, grants: Mapping[str, Grant]) -> Self:
        """An approval adds to an earlier one of the same delete."""
        merged = dict(self.grants)
        for uid, grant in grants.items():
            earlier = merged.get(uid)
            same = earlier and earlier.verb is grant.verb
            merged[uid] = Grant(grant.verb, grant.waives | earlier.waives) if earlier and same else grant
        return replace(self, grants=merged)

    def after_batch(self, unsent: Collection[str], before: Self) -> Self:
        """The rounds of what was not tried after all go on. Slack is for getting a batch out, so it ends with one."""
        tracks = {**self.tracks, **{uid: t for uid, t in before.tracks.items() if uid in unsent}}
        strict = {uid: replace(t, round=replace(t.round, renewals=0)) for uid, t in tracks.items() if t.round}
        return replace(self, tracks=tracks | strict)

    def without_delays(self, now: float) -> Self:
        """Refused writes are due again."""
        due = {uid: replace(t, retry=replace(t.retry, due=now)) for uid, t in self.tracks.items() if t.retry}
        return replace(self, tracks={**self.tracks, **due})

    def restarted(self) -> Self:
        return replace(self, tracks={}, grants={uid: grant.without_answers() for uid, grant in self.grants.items()})
