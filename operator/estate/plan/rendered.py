"""An Estate's answer as `status.rendered`, which other processes and the commands read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity
from estate.model.marker import Role
from estate.model.observed import Observed
from estate.model.pattern import Pattern
from estate.model.status import Rendered
from estate.plan import parents
from estate.plan.desired import Desired
from estate.plan.peers import INPUTS_NOT_APPLIED, INPUTS_NOT_PRUNED, NEVER, Answer, Unknown, reaches

MOST_CLAIMS = 200


def to_status(
    answer: Answer,
    estate: Estate,
    members: Mapping[Identity, Observed],
    revision: str | None,
    answered: Sequence[str],
    declarations: Sequence[Desired] = (),
) -> Rendered:
    """What it owns already is marked on the objects, so only the rest is listed."""
    others = set().union(*(each.named for each in declarations)).difference(answer.owns, members)
    ref, owner = estate.ref, Role.OWNER
    unowned = (i for i, live in members.items() if live.deleted_at is not None or live.role(ref) is not owner)
    claims = frozenset(answer.owns).difference(members).union(i for i in unowned if i in answer.owns)
    return Rendered(
        generation=estate.generation,
        revision=revision,
        failure=answer.doubt.cause if answer.doubt else None,
        claims=_capped(claims),
        total_claims=len(claims),
        also_declares=_capped(others),
        total_also_declares=len(others) or None,
        spares=_capped(answer.spares),
        total_spares=len(answer.spares) or None,
        may_claim=sorted(map(str, answer.may_own)) or None,
        unapplied_scopes=sorted(answer.unapplied.scopes) or None,
        contested_children=sorted(map(str, answer.unapplied.contested)) or None,
        waiting_readers=sorted(map(str, answer.unapplied.readers)) or None,
        suppliers=sorted(map(str, answer.suppliers)) or None,
        answered=sorted(answered) or None,
    )


def from_status(estate: Estate, as_of: float, took: float = 0.0) -> Answer:
    rendered = estate.status.rendered
    if rendered is None:
        return Answer()
    owns, spares = identities_in(rendered.claims), identities_in(rendered.spares)
    is_cut = rendered.total_claims > len(owns) or (rendered.total_spares or 0) > len(spares)
    excusable = rendered.failure in (None, INPUTS_NOT_APPLIED.cause, INPUTS_NOT_PRUNED.cause)
    doubt = "TooManyClaims" if is_cut and excusable else rendered.failure  # or excusing that would hide the cut
    as_of = as_of if rendered.generation == estate.generation else NEVER
    may_own = frozenset(Pattern(*parts) for each in rendered.may_claim or () if len(parts := each.split("/", 2)) == 3)
    named = estates_in(rendered.contested_children), estates_in(rendered.waiting_readers)
    unapplied, unknown = parents.Unapplied(set(rendered.unapplied_scopes or ()), *named), doubt and Unknown(doubt)
    answer = Answer(as_of, owns, unknown or None, took=took, may_own=may_own, spares=spares, unapplied=unapplied)
    return replace(answer, suppliers=estates_in(rendered.suppliers)) if rendered.suppliers else answer


def declared_by_status(estate: Estate, objects: Iterable[Identity]) -> frozenset[Identity]:
    """In any role. If a list was cut short, it may declare any of the `objects` in its scope, which may be places."""
    if (rendered := estate.status.rendered) is None:
        return frozenset()
    claims, others = identities_in(rendered.claims), identities_in(rendered.also_declares)
    is_cut = rendered.total_claims > len(claims) or (rendered.total_also_declares or 0) > len(others)
    return claims.union(others, (each for each in (objects if is_cut else ()) if reaches(estate, each)))


def _capped(identities: Iterable[Identity]) -> list[str] | None:
    return ["/".join(identity) for identity in sorted(identities)[:MOST_CLAIMS]] or None


def identities_in(listed: Iterable[str] | None) -> frozenset[Identity]:
    return frozenset(Identity(*parts) for each in listed or () if len(parts := each.split("/", 3)) == 4)


def estates_in(listed: Iterable[str] | None) -> set[EstateRef]:
    return {EstateRef(*each.partition("/")[::2]) for each in listed or ()}
