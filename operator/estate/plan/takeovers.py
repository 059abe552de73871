"""A chart adopts or joins an object only with the password that the object has at that moment."""

from base64 import b64encode
from collections.abc import Collection, Mapping
from dataclasses import replace

from estate.model.content import Rendering
from estate.model.identity import Identity
from estate.model.json import Json, digest
from estate.model.observed import Observed
from estate.model.problem import Reason
from estate.model.resource import CONFIG_MAPS, SECRETS
from estate.plan import repairs
from estate.plan.outcome import Action, Outcome, failure
from estate.plan.policy import Plan, Step
from estate.plan.subject import Subject

_OTHER_VALUES, _OUTDATED_LOOKUP = "OtherValues", "OutdatedLookup"
_QUIET_KINDS = (SECRETS.group_kind, CONFIG_MAPS.group_kind)  # no status moves their version


def is_to_be_taken(subject: Subject, live: Observed) -> bool:
    """What the policy refuses must not lend us its password."""
    policy = subject.spec.policy
    may = policy.existing == "Adopt" or (policy.shared == "Join" and bool(live.estates))
    return may and subject.ref not in live.estates and not live.is_hook


def data_digest(secret: Json) -> str:
    return digest(secret.get("data") or {})


def undoes_a_change(secret: Json, live: Json, as_read: str) -> bool:
    """Whether the live Secret has other data than the chart read, and the manifest would write over some."""
    texts = {key: b64encode(str(text).encode()).decode() for key, text in _section(secret, "stringData").items()}
    declared, stored = _section(secret, "data") | texts, _section(live, "data")
    return data_digest(live) != as_read and any(stored.get(key, value) != value for key, value in declared.items())


def at_stake(plan: Plan, rendering: Rendering) -> Mapping[Identity, Step]:
    """The steps that take an object over with values that the chart made up, or looked up in it."""
    varying, read = {rendering.manifests[index].json for index in rendering.volatile}, rendering.premises.secrets
    taken = (step for step in plan.steps if (varying or read) and step.action in (Action.ADOPT, Action.JOIN))
    return {s.declared.identity: s for s in taken if s.declared.manifest.json in varying or s.declared.identity in read}


def guarded(plan: Plan, at_stake: Collection[Identity], held: Mapping[Identity, Outcome]) -> Plan:
    """Those that are not `held` have been checked, and must still be the same at the write."""
    exact = {identity for identity in at_stake if identity.group_kind in _QUIET_KINDS}
    steps = tuple(replace(step, exact=True) if step.declared.identity in exact else step for step in plan.steps)
    return repairs.without(replace(plan, steps=steps), held)


def needs_a_render(plan: Plan, *, looks_up_again: bool) -> bool:
    """A chart in force makes no lookup again: another answer could drop an object."""
    curable = (_OTHER_VALUES, _OUTDATED_LOOKUP) if looks_up_again else (_OTHER_VALUES,)
    return any(each.reason in curable for each in plan.outcomes.values())


def other_values(step: Step) -> Outcome:
    cause = "has other values than the chart has made up. It is taken over once the chart can be rendered again"
    return failure(Reason.APPLY_FAILED, f"{step.declared} {cause}.", reason=_OTHER_VALUES)


def outdated_lookup(step: Step) -> Outcome:
    cause = "has changed since the chart looked it up, so it is left alone. Change any value to have it read again"
    return failure(Reason.APPLY_FAILED, f"{step.declared} {cause}.", reason=_OUTDATED_LOOKUP)


def _section(secret: Json, name: str) -> Json:
    """Anything but a map is refused later, with the cause."""
    return found if isinstance(found := secret.get(name), dict) else {}
