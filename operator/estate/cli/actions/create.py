"""`estate create`: an Estate, and the account and rights that it needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import IO

import click

from estate.cli import estate_file
from estate.cli.options import NO, Failure
from estate.cli.output.status import show_brief
from estate.cli.output.terminal import line, note
from estate.client.session import MANAGER, NOT_INSTALLED, Session
from estate.cluster.api import account_user
from estate.cluster.errors import ApiError, UnlessForbidden
from estate.model import marker
from estate.model.estate import Estate, without_nulls
from estate.model.identity import API_VERSION, GROUP, EstateRef, Identity
from estate.model.json import Json
from estate.model.problem import Reason
from estate.model.resource import ESTATES, NAMESPACES, SERVICE_ACCOUNTS
from estate.model.source import Source
from estate.model.spec import Spec
from estate.model.status import Condition
from estate.plan import rbac_objects
from estate.plan.scope import is_glob
from estate.views.estates import is_judged, ready_of

DEFAULT_ACCOUNT = "estate"

_MISSING_NAMESPACE = re.compile(r"the namespace ([-a-z0-9]+) is not in spec\.scope\.namespaces")
_ABOUT_A_NAMESPACE = re.compile(r"(?:^|: )Namespace [-a-z0-9]+\b")
_CLUSTER_RIGHTS = "--cluster-role cluster-admin, or a narrower ClusterRole"
_INLINE_BYTES = 1 << 20
_ROLES_WITH_FENCE_VERB = ("admin", "cluster-admin")
_REFS = {"git": ("branch", "tag", "commit", "semver"), "oci": ("tag", "semver")}
_EXTRAS = {
    "git": (*_REFS["git"], "secret"),
    "oci": (*_REFS["oci"], "secret"),
    "http": ("secret",),
    "helm": ("chart", "semver", "secret"),
    "config_map": (),
    "inline": (),
}


@dataclass(frozen=True)
class CreateOptions:
    name: str
    git: str | None
    oci: str | None
    http: str | None
    helm: str | None
    config_map: str | None
    inline: str | None
    branch: str | None
    tag: str | None
    commit: str | None
    semver: str | None
    chart: str | None
    path: str | None
    secret: str | None
    scope: tuple[str, ...]
    cluster_resources: bool
    service_account: str
    role: str | None
    cluster_role: str | None
    adopt: bool
    manual: bool
    interval: str | None

    @property
    def namespaces(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.scope for name in names.split(",") if name))

    @property
    def is_wide(self) -> bool:
        return self.cluster_resources or any(map(is_glob, self.namespaces))


def read_inline(file: IO[bytes]) -> str:
    data = file.read(_INLINE_BYTES + 1)
    if len(data) > _INLINE_BYTES:
        raise Failure("--inline takes 1 MiB at most. Use --git, --oci or --http.")
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        raise Failure("the file for --inline is not UTF-8 text.") from None


def estate_for(options: CreateOptions, namespace: str) -> Json:
    scope: Json = {"namespaces": options.namespaces or None, "clusterResources": options.cluster_resources or None}
    if options.namespaces and namespace not in options.namespaces and not options.is_wide:
        scope["defaultNamespace"] = options.namespaces[0]
    spec = {
        "source": {**_source(options), "path": options.path},
        "scope": scope if any(scope.values()) else None,
        "serviceAccountName": options.service_account,
        "interval": options.interval,
        "policy": {"existing": "Adopt"} if options.adopt else None,
        "approval": "Manual" if options.manual else None,
    }
    metadata = {"name": options.name, "namespace": namespace}
    body = without_nulls({"apiVersion": API_VERSION, "kind": "Estate", "metadata": metadata, "spec": spec})
    if faults := estate_file.faults(body):
        raise Failure("\n".join(faults))
    return body


def _source(options: CreateOptions) -> Json:
    given = {key: value for key, value in vars(options).items() if value is not None}
    kinds = [kind for kind in _EXTRAS if kind in given]
    if len(kinds) != 1:
        raise click.UsageError("give one source: --git, --oci, --http, --helm, --config-map or --inline")
    kind = kinds[0]
    if misplaced := sorted({name for names in _EXTRAS.values() for name in names if name in given} - {*_EXTRAS[kind]}):
        raise click.UsageError(f"--{misplaced[0]} does not go with --{kind.replace('_', '-')}")
    if kind in ("inline", "config_map"):
        return {"inline": options.inline} if kind == "inline" else {"configMap": {"name": options.config_map}}
    login = {"secretRef": {"name": options.secret} if options.secret else None}
    if kind == "helm":
        if not options.chart:
            raise click.UsageError("--helm needs --chart")
        return {"helm": {"repository": options.helm, "chart": options.chart, "version": options.semver, **login}}
    ref = {name: given[name] for name in _REFS.get(kind, ()) if name in given}
    return {kind: {"url": given[kind], "ref": ref or None, **login}}


def access_for(
    options: CreateOptions, namespace: str, *, new_account: bool = True, passes_fence: bool = False
) -> Iterator[Json]:
    account = options.service_account
    binding = partial(rbac_objects.binding, namespace, account)
    if new_account and options.is_wide and not options.cluster_role:
        raise click.UsageError("this scope needs rights across the cluster. Name them with --cluster-role")
    if new_account:
        yield rbac_objects.account(namespace, account)
    local_roles = [options.cluster_role]
    if options.cluster_role:
        yield binding("", f"estate:{namespace}:{account}:{options.cluster_role}", options.cluster_role)
    if role := options.role or ("admin" if new_account and not options.cluster_role else None):
        for place in (name for name in options.namespaces or [namespace] if not is_glob(name)):
            yield binding(
                place, f"{account}-{role}" if place == namespace else f"estate:{namespace}:{account}:{role}", role
            )
            local_roles += [role] * (place == namespace)
    if not passes_fence and not any(role in _ROLES_WITH_FENCE_VERB for role in local_roles):
        name = f"{options.name}-members"
        rule = rbac_objects.rule(GROUP, "estates", options.name, marker.FENCE_VERB)
        yield rbac_objects.role(namespace, name, [rule])
        yield binding(namespace, name, name, "Role")


async def create(session: Session, options: CreateOptions, patience: float) -> int:
    namespace, account = session.namespace, options.service_account
    if ESTATES.group_kind not in (await session.discovery.refresh()).preferred:
        raise Failure(NOT_INSTALLED)
    live = await session.api.get(ESTATES, namespace, options.name)
    if live:
        options = _beside(options, live)
        account = options.service_account
    exists = bool(await session.api.get(SERVICE_ACCOUNTS, namespace, account, metadata_only=True))
    passes = exists and await _passes_fence(session, options)
    wanted = [*access_for(options, namespace, new_account=not exists, passes_fence=passes)]
    body = estate_for(options, namespace)
    missing = [each for each in wanted + [body] * (not live) if await _is_missing(session, each)]
    update = await _update(session, live, body, needless=not missing) if live else None
    if exists and not (options.role or options.cluster_role):
        line(f"ServiceAccount {namespace}/{account} exists, and keeps the roles that it has")
    for each in missing:
        identity = Identity.of(each)
        await session.api.create(session.discovery.catalog.preferred[identity.group_kind], identity.namespace, each)
        line(f"{identity} created")
    ref, token = EstateRef(namespace, options.name), datetime.now(UTC).isoformat()
    if update:
        update["metadata"]["annotations"] = {marker.RECONCILE: token}  # a new binding alone starts no pass
        await session.api.patch(ESTATES, *ref, update, manager=MANAGER)
        line(f"{ref.identity} updated")
    if not patience:
        return 0
    if update:
        await session.wait(ref, lambda now: now.status.last_handled_reconcile == token, patience)
    estate = await session.wait(ref, is_judged, patience)
    show_brief(session, estate)
    if (ready := ready_of(estate)) and (flags := await _flags_that_help(session, options, ready)):
        note(f"to mend that, run this again with {flags}.")
    if options.inline is not None and "kind: Secret" in options.inline:
        note("whoever may read the Estate can read the Secret in its inline source.")
    return 0 if estate.ready or estate.status.plan else NO


async def _flags_that_help(session: Session, options: CreateOptions, ready: Condition) -> str | None:
    """No role inside a namespace may make that Namespace, and none can be bound there before it exists."""
    is_declared = bool(_ABOUT_A_NAMESPACE.search(ready.message))
    if ready.reason == Reason.ALREADY_EXISTS:
        return "--adopt"
    if ready.reason == Reason.FORBIDDEN:
        return _CLUSTER_RIGHTS if is_declared else "--role NAME or --cluster-role NAME"
    if ready.reason != Reason.OUT_OF_SCOPE:
        return None
    if found := _MISSING_NAMESPACE.search(ready.message):
        scope = f"--scope {found[1]}"
        if not is_declared and await _may_exist(session, found[1]):
            return scope if options.role or options.cluster_role else f"{scope} --role admin"
    elif "spec.scope.clusterResources" in ready.message:
        scope = "--cluster-resources"
    else:
        return None
    instead = ", and without --role" * bool(found and options.role)
    return (scope if options.cluster_role else f"{scope} {_CLUSTER_RIGHTS}") + instead


async def _may_exist(session: Session, namespace: str) -> bool:
    with UnlessForbidden():
        return bool(await session.api.get(NAMESPACES, "", namespace, metadata_only=True))
    return True


def _beside(options: CreateOptions, live: Json) -> CreateOptions:
    """The options for an Estate that exists. Its scope only widens, and its account stays."""
    identity, scope = Identity.of(live), live["spec"].get("scope", {})
    account = live["spec"].get("serviceAccountName", DEFAULT_ACCOUNT)
    if options.service_account not in (account, DEFAULT_ACCOUNT):
        raise Failure(f"{identity} exists already, with the account {account}. Nothing was created.")
    before = scope.get("namespaces") or [identity.namespace] * bool(options.scope)
    return replace(options, service_account=account, scope=(*before, *options.scope))


async def _update(session: Session, live: Json, wanted: Json, *, needless: bool) -> Json:
    """The patch for what the flags add. Another source or default namespace would make orphans, so both stay."""
    estate, spec = Estate.of(live), wanted["spec"]
    exists = f"{estate.ref.identity} exists already"
    if estate.parents:
        raise Failure(f"{exists}, and the Estate {estate.parents[0]} declares it. Change it in that source.")
    if not isinstance(estate.spec, Spec) or estate.spec.source != Source.model_validate(spec.pop("source")):
        raise Failure(f"{exists}, with another source. Nothing was created.")
    spec.get("scope", {}).pop("defaultNamespace", None)
    if needless and not _adds_to(live["spec"], spec):
        raise Failure(f"{exists}, and these flags add nothing to it.")
    patch = {"metadata": {"uid": estate.uid}, "spec": spec}
    try:
        await session.api.patch(ESTATES, *estate.ref, patch, manager=MANAGER, dry_run=True)
    except ApiError as error:
        raise Failure(f"{error.message.rstrip('.')}. Nothing was created.") from error
    return patch


def _adds_to(live: Json, patch: Json) -> bool:
    return any(
        _adds_to(live.get(key, {}), value) if isinstance(value, dict) else live.get(key) != value
        for key, value in patch.items()
    )


async def _passes_fence(session: Session, options: CreateOptions) -> bool:
    account = session.api.acting_as(account_user(session.namespace, options.service_account))
    with UnlessForbidden():
        return await account.may(marker.FENCE_VERB, ESTATES, session.namespace, options.name)
    return False


async def _is_missing(session: Session, body: Json) -> bool:
    """A dry run comes first, so that a refusal leaves nothing half created."""
    identity = Identity.of(body)
    resource = session.discovery.catalog.preferred[identity.group_kind]
    try:
        await session.api.create(resource, identity.namespace, body, dry_run=True)
    except ApiError as error:
        if error.lacks_namespace:
            command = session.command("create", "namespace", identity.namespace, program="kubectl")
            instead = "If the source declares it, give --cluster-role and no --role. Otherwise, first"
            advice = instead if identity.kind == "RoleBinding" and identity.namespace != session.namespace else "First"
            raise Failure(f"the namespace {identity.namespace} does not exist. {advice}: {command}") from error
        if error.code == 404 and body.get("roleRef", {}).get("kind") == "Role":
            return True  # its Role does not exist yet
        if error.code != 409:
            raise Failure(f"{error.message.rstrip('.')}. Nothing was created.") from error
        live = await session.api.get(resource, identity.namespace, identity.name) or {}
        if identity.kind == "Estate" or any(live.get(key) != body.get(key) for key in ("roleRef", "subjects", "rules")):
            raise Failure(f"{identity} exists already. Nothing was created.") from error
        return False
    return True
