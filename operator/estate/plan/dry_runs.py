"""Which dry runs can tell nothing that another has not told.

The server refuses a new ConfigMap, Secret or ServiceAccount for its form, for the account's rights, or in admission.
The form is simple enough to check here. If the rights name no object, and no webhook or policy covers the kind, the
rest is the same for a whole namespace. Whatever is in doubt gets a dry run of its own.
"""

import base64
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from estate.model.identity import Identity
from estate.model.json import Json, dig
from estate.plan.desired import Declared
from estate.plan.outcome import Action
from estate.plan.policy import Step
from estate.shapes.selector import LABEL_KEY, LABEL_VALUE, SUBDOMAIN

WORTH_SAVING = 250  # fewer dry runs than this take under a second
_WORTH_A_SAMPLE = 8  # a sample costs three requests
_LARGEST = 200_000  # bytes; under the server's limits for annotations and for data
_DATA_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")
_KINDS = ("ConfigMap", "Secret", "ServiceAccount")

Check = Callable[[object], object]


def candidates(steps: Iterable[Step]) -> list[Declared]:
    """The new objects of those kinds. Empty if they are few."""
    new = [step.declared for step in steps if step.action is Action.CREATE and step.declared.identity.kind in _KINDS]
    return new if len(new) > WORTH_SAVING else []


def alike(new: Iterable[Declared]) -> list[list[Identity]]:
    """Groups of the well-formed ones, each of one kind and namespace. Empty unless that saves many dry runs."""
    groups: dict[Identity, list[Identity]] = defaultdict(list)
    for each in new:
        if len(each.payload) <= _LARGEST and is_well_formed(each.body()):
            groups[each.identity._replace(name="")].append(each.identity)
    large = [sorted(group) for group in groups.values() if len(group) >= _WORTH_A_SAMPLE]
    return large if sum(map(len, large)) > WORTH_SAVING else []


def covers(configuration: Json, plural: str) -> bool:
    """Whether a webhook's configuration or an admission policy may be asked about a new object of a core kind."""
    hooks = configuration.get("webhooks") or ()
    rules = [rule for hook in hooks for rule in hook.get("rules") or ()]
    rules += dig(configuration, "spec", "matchConstraints", "resourceRules") or ()
    return any(
        {"", "*"}.intersection(rule["apiGroups"])
        and {"CREATE", "*"}.intersection(rule["operations"])
        and any(each.partition("/")[0] in (plural, "*") for each in rule["resources"])
        for rule in rules
    )


def is_well_formed(body: Json) -> bool:
    """True only if the server's validation is sure to accept it."""
    return body["apiVersion"] == "v1" and body["kind"] in _FORMS and bool(_FORMS[body["kind"]](body))


def _text(pattern: re.Pattern[str] | None = None) -> Check:
    return lambda value: isinstance(value, str) and (pattern is None or pattern.fullmatch(value))


def _map(key: re.Pattern[str], check: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(key.fullmatch(k) and check(v) for k, v in value.items())


def _only(**fields: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(k in fields and fields[k](v) for k, v in value.items())


def _is_flag(value: object) -> bool:
    return isinstance(value, bool)


def _is_base64(value: object) -> bool:
    try:
        return isinstance(value, str) and base64.b64encode(base64.b64decode(value)).decode() == value
    except ValueError:
        return False


_METADATA = _only(
    name=_text(SUBDOMAIN),
    namespace=_text(),
    labels=_map(LABEL_KEY, _text(LABEL_VALUE)),
    annotations=_map(LABEL_KEY, _text()),
)
_COMMON = {"apiVersion": _text(), "kind": _text(), "metadata": _METADATA}
_FORMS = {
    "ConfigMap": _only(**_COMMON, immutable=_is_flag, data=_map(_DATA_KEY, _text())),
    "Secret": _only(**_COMMON, immutable=_is_flag, data=_map(_DATA_KEY, _is_base64), type=lambda v: v == "Opaque"),
    "ServiceAccount": _only(**_COMMON, automountServiceAccountToken=_is_flag),
}
