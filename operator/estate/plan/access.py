"""What an Estate needs in order to work: its account, the RBAC that grants it, and the objects that it reads."""

from collections.abc import Iterable, Iterator

from estate.model.estate import Estate
from estate.model.identity import EstateRef, Identity, group_of
from estate.model.json import Json, dig
from estate.model.problem import Problem
from estate.model.source import DataRef
from estate.model.spec import Spec
from estate.plan.order import RBAC

SubjectName = tuple[str, str, str]  # in a binding: the kind, namespace and name


def is_binding(identity: Identity) -> bool:
    return identity.group == RBAC and identity.kind.endswith("RoleBinding")


def names_of(namespace: str, account: str) -> set[SubjectName]:
    return {
        ("ServiceAccount", namespace, account),
        ("User", "", f"system:serviceaccount:{namespace}:{account}"),
        ("Group", "", f"system:serviceaccounts:{namespace}"),
    }


def subjects_of(binding: Json) -> Iterator[SubjectName]:
    subjects = binding.get("subjects")
    for subject in subjects if isinstance(subjects, list) else ():
        kind = dig(subject, "kind")
        namespace = (
            dig(subject, "namespace") or binding["metadata"].get("namespace") if kind == "ServiceAccount" else ""
        )
        yield str(kind), str(namespace), str(dig(subject, "name"))


def grants(binding: Json, account: Identity) -> bool:
    return not names_of(account.namespace, account.name).isdisjoint(subjects_of(binding))


def granting(bindings: Iterable[Json], account: Identity) -> Iterator[Identity]:
    """The bindings that name the account, and their roles."""
    for binding in bindings:
        if grants(binding, account):
            identity, role = Identity.of(binding), binding["roleRef"]
            yield identity
            yield Identity(RBAC, role["kind"], identity.namespace if role["kind"] == "Role" else "", role["name"])


def object_of(estate: EstateRef, reference: DataRef) -> Identity:
    kind, name = ("Secret", reference.secret) if reference.secret else ("ConfigMap", reference.config_map or "")
    return Identity("", kind, estate.namespace, name)


def inputs_of(estate: EstateRef, spec: Spec) -> Iterator[Identity]:
    """What an Estate reads or acts as."""
    source = spec.source
    holders = (source.server, source.verify, spec.decryption)
    yield from (Identity("", "Secret", estate.namespace, h.secret_ref.name) for h in holders if h and h.secret_ref)
    yield from data_of(estate, spec)
    yield Identity("", "ServiceAccount", estate.namespace, spec.service_account_name)
    if artifact := source.artifact:
        yield Identity(group_of(artifact.api_version), artifact.kind, estate.namespace, artifact.name)


def needs_of(estate: EstateRef, spec: Spec) -> list[Identity]:
    """Its inputs, and its receivers' Secrets, on which no render rests."""
    receivers = (Identity("", "Secret", estate.namespace, each.secret_ref.name) for each in spec.notify)
    return [*inputs_of(estate, spec), *receivers]


def needed_by(estate: Estate, candidates: Iterable[Identity]) -> list[Identity]:
    """Its inputs. If its spec cannot be read, it may need any of the candidates in its namespace."""
    if isinstance(estate.spec, Spec):
        return needs_of(estate.ref, estate.spec)
    return [each for each in candidates if each.namespace == estate.ref.namespace]


def reads_data(spec: Spec) -> bool:
    """Whether what it declares rests on other objects. Credentials and keys only decide whether it can be read."""
    return bool(spec.source.config_map or spec.source.artifact or spec.values_from or spec.substitute_from)


def data_of(estate: EstateRef, spec: Spec | Problem) -> list[Identity]:
    """The objects that `reads_data` is about, as far as a manifest can declare their content."""
    if not isinstance(spec, Spec):
        return []
    source = [Identity("", "ConfigMap", estate.namespace, each.name) for each in [spec.source.config_map] if each]
    return [*(object_of(estate, each) for each in (*spec.values_from, *spec.substitute_from)), *source]


def needs_account_to_render(estate: EstateRef, spec: Spec) -> bool:
    return bool(spec.for_each) or any(each.kind != "ServiceAccount" for each in inputs_of(estate, spec))


def draws_on_secrets(estate: Estate) -> bool:
    """Then any text in its members may have come from one."""
    if estate.status.chart and estate.status.chart.looked_up:
        return True
    if not isinstance(spec := estate.spec, Spec):
        return True
    return bool(spec.decryption) or any(ref.secret for ref in (*spec.values_from, *spec.substitute_from))
