"""What `spec.health` says about an object: whether it counts, which rule judges it, and what the result means."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from estate.model.catalog import Catalog
from estate.model.health import AwaitedObject, HealthRule, HealthSettings
from estate.model.identity import Identity, Kind, group_of
from estate.model.json import Json
from estate.model.status import Finding
from estate.plan.health import Health, State, assess, complaint, unsettled

_STATES = {"inProgress": State.PROGRESSING, "failed": State.FAILED, "current": State.CURRENT}


class Rule(NamedTuple):
    place: str  # in the spec
    expressions: tuple[tuple[str, str], ...]  # field and CEL, in the order in which they are tried


class RuleResult(NamedTuple):
    """The first expression that was not false."""

    field: str  # empty if all were
    error: str = ""  # empty if it was true. It quotes nothing from the object.


def rules_of(settings: HealthSettings) -> dict[Kind, Rule]:
    return {_kind(each): _rule(index, each) for index, each in enumerate(settings.rules)}


def rule_for(rules: Mapping[Kind, Rule], identity: Identity) -> Rule | None:
    return (rules.get(identity.group_kind) or rules.get(Kind(identity.group, ""))) if rules else None


def repeated_rules(settings: HealthSettings) -> Iterator[str]:
    first: dict[Kind, int] = {}
    for index, each in enumerate(settings.rules):
        if (earlier := first.setdefault(_kind(each), index)) != index:
            yield f"spec.health.rules[{index}] is for the same group and kind as rules[{earlier}]. Keep one."


def unused_rules(settings: HealthSettings, catalog: Catalog) -> Iterator[Finding]:
    """A misspelt rule would leave its objects to the defaults, and say nothing."""
    for index, kind in enumerate(map(_kind, settings.rules)):
        served = [each.name for each in catalog.preferred if each.group == kind.group]
        if not (kind.group in catalog.stale or kind.name in served or (served and not kind.name)):
            alike = next(
                (f"Write {each}" for each in served if each.lower() == kind.name.lower()), "Check the spelling"
            )
            message = f"spec.health.rules[{index}] is for a kind or group that the cluster does not serve. {alike}."
            yield Finding(reason="RuleUnused", message=message)


def does_not_compile(rule: Rule, field: str, cause: str) -> str:
    return f"{rule.place}.{field} does not compile: {cause}. Correct it; it must be CEL that gives true or false."


def by_rule(rule: Rule, result: RuleResult, body: Json) -> Health:
    """An error is Progressing, as in Flux: mostly the controller has not written the field yet."""
    if waiting := unsettled(body):
        return waiting
    if result.error:
        return Health(State.PROGRESSING, f"{rule.place}.{result.field} cannot be evaluated: {result.error}")
    if (state := _STATES.get(result.field, State.PROGRESSING)) is State.CURRENT:
        return Health(state)
    said = f"{rule.place}.{result.field} is true" if result.field else f"{rule.place}.current is false"
    return Health(state, "; ".join(filter(None, (said, assess(body).message or complaint(body)))))


def is_ignored(settings: HealthSettings, identity: Identity, itself: Identity | None = None) -> bool:
    """An Estate may declare `itself`, and must not wait for that member."""
    return identity == itself or any(
        each.kind == identity.kind
        and (each.api_version is None or group_of(each.api_version) == identity.group)
        and each.namespace in (None, identity.namespace)
        and fnmatchcase(identity.name, each.name)
        for each in settings.ignore
    )


def awaited(settings: HealthSettings, default_namespace: str, catalog: Catalog) -> dict[Identity, str]:
    """`objects`, each with an API version for status."""
    return dict(_place(each, default_namespace, catalog) for each in settings.objects)


def _place(named: AwaitedObject, default_namespace: str, catalog: Catalog) -> tuple[Identity, str]:
    if named.api_version:
        resource = catalog.preferred.get(Kind(group_of(named.api_version), named.kind))
    else:
        resource = catalog.named(named.kind)
    api_version, kind = (resource.api_version, resource.kind) if resource else (named.api_version or "v1", named.kind)
    namespace = "" if resource and not resource.namespaced else named.namespace or default_namespace
    return Identity(group_of(api_version), kind, namespace, named.name), api_version


def _kind(rule: HealthRule) -> Kind:
    return Kind(group_of(rule.api_version), rule.kind)


def _rule(index: int, rule: HealthRule) -> Rule:
    texts = zip(_STATES, (rule.in_progress, rule.failed, rule.current), strict=True)
    return Rule(f"spec.health.rules[{index}]", tuple((field, text) for field, text in texts if text))
