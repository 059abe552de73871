"""Which earlier output of forEach must stay, though nothing makes it now."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from estate.model.identity import Identity
from estate.model.spec import ForEach
from estate.plan.for_each_targets import Gap
from estate.plan.masking import one_line
from estate.plan.provenance import OutputSource, Past, Verb

Successors = Mapping[Identity, set[Identity]]  # for each object that is no longer made, what its targets get now


class Holds:
    """It goes by verb and target, not by entry or duck type: those are edited while the output stays."""

    def __init__(self, entries: Sequence[ForEach], past: Past, gaps: Sequence[Gap]) -> None:
        self._past = past
        self._gaps = [(gap, Verb.of(entries[gap.entry])) for gap in gaps]
        self._stuck: dict[tuple[Verb, Identity], str] = {}

    def stick(self, verb: Verb, target: Identity, why: str) -> None:
        """That output for the target cannot be worked out, so it stays as it is."""
        self._stuck[verb, target] = why

    def why_stuck(self, source: OutputSource) -> str | None:
        for gap, verb in self._gaps:
            there = gap.kind in (None, source.target.group_kind) and gap.namespace in ("", source.target.namespace)
            if there and verb is source.verb:
                return str(gap)
        return self._stuck.get((source.verb, source.target))

    def why_kept(self, identity: Identity) -> str | None:
        """Why its own output is stuck."""
        if identity not in self._past.output:
            return None
        sources = self._past.sources(identity)
        return _first(map(self.why_stuck, sources) if sources else (str(gap) for gap, _ in self._gaps))

    def why_needed(self, identity: Identity) -> str | None:
        """Any stuck output of its targets may still use an object that was made for them."""
        record = self._past.output[identity]
        if record.partial:
            return _first([self.why_kept(identity), *(str(gap) for gap, _ in self._gaps), *self._stuck.values()])
        verbs = Verb if record.is_made else [Verb.CONTRIBUTE]
        return _first(self.why_stuck(source._replace(verb=verb)) for source in record.sources for verb in verbs)

    def successors(self, absent: Collection[Identity], results: Iterable[tuple[Identity, Identity]]) -> Successors:
        """`results` pairs each target with each object that has output for it."""
        gets: dict[Identity, set[Identity]] = defaultdict(set)
        for target, identity in results if absent else ():
            gets[target].add(identity)
        everything = set[Identity]().union(*gets.values())
        records = ((identity, self._past.output[identity]) for identity in absent)
        return {
            identity: everything if record.partial else {new for each in record.sources for new in gets[each.target]}
            for identity, record in records
            if record.partial or record.is_made
        }


def awaiting(successors: Successors, unapplied: set[Identity]) -> dict[Identity, str]:
    """The server may yet refuse a successor, and what stands in its place may use the earlier object."""
    late = ((old, unapplied & new) for old, new in successors.items())
    return {old: f"it may be in use until the output to {min(new)} is applied" for old, new in late if new}


def _first(reasons: Iterable[str | None]) -> str | None:
    return next((one_line(reason) for reason in reasons if reason), None)
