"""What forEach writes on its output, so that after a restart it still knows which target each object is for."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import orjson

from estate.model import marker
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json, encode
from estate.model.marker import Role
from estate.model.observed import Observed
from estate.model.spec import ForEach
from estate.plan.annotations import ApplyMode
from estate.plan.desired import Declared

MOST_SOURCES = 32  # any number of targets may make the same object, and an annotation is not of any size


class Verb(StrEnum):
    CONTRIBUTE = "contribute"
    CREATE = "create"

    @classmethod
    def of(cls, entry: ForEach) -> "Verb":
        return cls.CREATE if entry.contribute is None else cls.CONTRIBUTE


class OutputSource(NamedTuple):
    """It names no entry of `forEach`: entries are edited and reordered while their output stays."""

    duck: str
    verb: Verb
    target: Identity
    plural: str  # names the CRD when discovery no longer can


@dataclass(frozen=True, slots=True)
class Provenance:
    sources: tuple[OutputSource, ...]
    # Only on an object that the Estate also declares. That one goes on being applied while its target fails.
    contribution: Json | None = None
    partial: bool = False  # it has also served targets that `sources` does not name

    @classmethod
    def parse(cls, text: str) -> Self:
        """Text that someone has spoilt has no sources."""
        try:
            record = orjson.loads(text)
            sources = tuple(
                OutputSource(
                    str(each["duck"]), Verb(each["verb"]), Identity(*each["target"].split("/")), str(each["plural"])
                )
                for each in record["for"]
            )
        except (ValueError, TypeError, KeyError, AttributeError):
            return cls((), partial=True)
        contribution = record.get("contribution")
        partial = bool(record.get("partial")) or len(sources) >= MOST_SOURCES
        return cls(sources, contribution if isinstance(contribution, dict) else None, partial)

    @property
    def is_made(self) -> bool:
        return any(each.verb is Verb.CREATE for each in self.sources)

    def text(self) -> str:
        every = sorted(set(self.sources))
        # One of each kind comes first, since only this record tells that a kind has left its duck type.
        firsts = {(each.duck, each.target.group_kind): each for each in reversed(every)}.values()
        sources = sorted(list(dict.fromkeys([*firsts, *every]))[:MOST_SOURCES])
        record: Json = {"for": [source._asdict() | {"target": "/".join(source.target)} for source in sources]}
        if self.contribution is not None:
            record["contribution"] = self.contribution
        if self.partial and len(sources) < MOST_SOURCES:  # a full list says so by itself
            record["partial"] = True
        return encode(record).decode()


@dataclass(frozen=True, slots=True)
class Past:
    """What the Estate's members say of earlier passes."""

    output: dict[Identity, Provenance]
    owned: frozenset[Identity]  # members that came from the source

    @classmethod
    def of(cls, estate: EstateRef, members: Iterable[Observed]) -> Self:
        output, owned = {}, set()
        for member in members:
            if (text := member.provenance(estate)) is not None:
                output[member.identity] = Provenance.parse(text)
            # `made-for` alone may be another Estate's. It counts where our record is spoilt.
            made = text is not None and (member.made_for or output[member.identity].is_made)
            if member.role(estate) is Role.OWNER and not made:
                owned.add(member.identity)
        return cls(output, frozenset(owned))

    def was_made(self, identity: Identity) -> bool:
        return identity in self.output and self.output[identity].is_made

    def sources(self, identity: Identity) -> tuple[OutputSource, ...]:
        return self.output[identity].sources if identity in self.output else ()


def outdated(estate: EstateRef, declared: Declared, live: Observed) -> Json:
    """The annotations that no apply will correct. It adds no `made-for`: the object may be another's target."""
    once = declared.timing.mode is ApplyMode.IF_MISSING
    if not (once or live.made_for) or not declared.role is live.role(estate) is Role.OWNER:
        return {}
    annotations, key = declared.body()["metadata"]["annotations"], marker.provenance_key(estate)
    is_output, recorded, due = marker.MADE_FOR in annotations, live.provenance(estate), dict[str, str | None]()
    if once and recorded != annotations.get(key) and (is_output or Provenance.parse(recorded or "").is_made):
        due[key] = annotations.get(key)
    if live.made_for and not is_output and all(each == estate and due for each, _ in live.provenances):
        due[marker.MADE_FOR] = None  # nobody makes it any longer
    return due
