"""Whether a member stands as a revision declares it. A past apply alone cannot say, since anyone may edit it."""

from collections.abc import Iterator, Mapping

import orjson

from estate.model import marker
from estate.model.estate import Estate
from estate.model.fields import Path
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.problem import Reason
from estate.model.spec import Spec
from estate.plan import order
from estate.plan.annotations import ApplyMode
from estate.plan.conflicts import Resolution, Rules
from estate.plan.desired import Declared
from estate.plan.outcome import Record, Standing
from estate.plan.policy import holders, is_settled

_STANDING_STILL = Reason.SUSPENDED, Reason.SERVICE_ACCOUNT_MISSING
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


class Written:
    """For the revision `key`, and for Estates, ConfigMaps, Secrets and RBAC objects."""

    def __init__(
        self,
        estate: Estate,
        spec: Spec,
        key: str,
        records: Mapping[Identity, Record],
        members: Mapping[Identity, Observed],
    ) -> None:
        self._estate, self._spec, self._records, self._members = estate, spec, records, members
        self._is_applied, self._unsent = estate.status.applied_digest == key, estate.status.unapplied()

    def is_member(self, part: Declared) -> bool:
        return part.identity in self._members

    def stands(self, part: Declared) -> bool:
        return self.is_sent(part) and not self.lost_fields(part)

    def is_sent(self, part: Declared) -> bool:
        if part.timing.mode is ApplyMode.IF_MISSING:
            return self.is_member(part) or self._exists_as_anothers(part)
        record = self._records.get(part.identity)
        if record and record.payload != part.payload:
            return False
        return bool(record and record.seen) or self._status_vouches_for(part)

    def lost_fields(self, part: Declared) -> list[Path]:
        """Of one that is sent. Whoever changes or removes a value takes its field out of our entry."""
        live, record = self._members.get(part.identity), self._records.get(part.identity)
        if part.timing.mode is ApplyMode.IF_MISSING or (live and record and self._is_as_we_left_it(record, live)):
            return []
        entry = live.entry(marker.manager_name(self._estate.ref)) if live and not live.has_untracked_values else None
        content = {key: value for key, value in part.body().items() if key not in _NOT_CONTENT}
        if part.identity.group == order.RBAC:  # its fields are atomic
            content = {key: True for key, value in content.items() if value}
        return list(_not_held(content, orjson.loads(entry.fields) if entry else {}, ()))

    def _is_as_we_left_it(self, record: Record, live: Observed) -> bool:
        """Then it also stands without the fields that we yield."""
        contested = (field for each in record.outcome.conflicts for field in each.fields)
        was_whole = record.outcome.standing is Standing.APPLIED and all(f.startswith(".metadata.") for f in contested)
        rules, yielded = Rules(self._spec.conflicts, {}), record.outcome.yielded
        held_by = {f: [other.holder for other in yielded if f in other.fields] for each in yielded for f in each.fields}
        still_yields = all(rules.resolution(field, others) is Resolution.YIELD for field, others in held_by.items())
        return was_whole and still_yields and is_settled(record, live, self._estate.ref, self._spec.policy)

    def _exists_as_anothers(self, part: Declared) -> bool:
        """Only a pass looks at what is no member."""
        status = self._estate.status
        stands_still = any(each.reason in _STANDING_STILL for each in status.conditions)
        return self._status_vouches_for(part) and not (status.drifted or stands_still)

    def _status_vouches_for(self, part: Declared) -> bool:
        return self._is_applied and part.identity not in self._unsent


def is_held_alike(one: Observed, other: Observed) -> bool:
    """Then `Written` says the same of both versions of a member."""
    return holders(one) == holders(other) and not other.has_untracked_values


def _not_held(content: Json, held: Json, path: Path) -> Iterator[Path]:
    for key, value in content.items():
        step = f"f:{key}"
        if isinstance(value, dict):
            yield from _not_held(value, held.get(step, {}), (*path, step))
        elif step not in held:
            yield (*path, step)
