"""Moves fields between managers, ahead of an apply or a withdrawal, without changing any value."""

import copy
from collections.abc import Iterable

from estate.engine.apply.kept_fields import KeptFields
from estate.engine.client import MemberClient
from estate.engine.workers import Stale
from estate.model import fields, marker
from estate.model.identity import EstateRef, Identity
from estate.model.json import Json, dig
from estate.model.observed import Observed
from estate.model.precondition import unchanged
from estate.model.resource import Resource
from estate.plan import entries
from estate.plan.annotations import ApplyMode
from estate.plan.outcome import Action, Holder
from estate.plan.policy import Step


async def read_again(client: MemberClient, resource: Resource, then: Observed) -> tuple[Json, Observed]:
    """The whole object, if it is still the same one."""
    live = await client.account.get(resource, then.identity.namespace, then.identity.name)
    if live is None or live["metadata"].get("uid", "") != then.uid:
        client.members.forget(then)
    if live is None or (now := client.members.record(live)).uid != then.uid:
        raise Stale(f"{then.identity} has changed")
    return live, now


def convertible_entries(client: MemberClient, live: Json) -> list[Json]:
    served = [version for version, kind in client.discovery.catalog.versions if kind == live["kind"]]
    return entries.in_served_versions(entries.entries_of(live), served, live["apiVersion"])


async def before_apply(
    client: MemberClient, ours: Holder, step: Step, live: Json, kept_fields: KeptFields
) -> list[Json]:
    """The entries that the object should have when our apply arrives."""
    body = step.declared.body()
    changed = before = entries.take_updates(convertible_entries(client, live), ours)
    if step.action is Action.ADOPT:
        changed = entries.flagged(entries.absorb(changed, ours, live), changed, ours, entries.PENDING)
    has_owner = step.target is not None and marker.Role.OWNER in step.target.estates.values()
    flags = () if step.action is Action.UPDATE else (entries.PENDING, entries.PENDING_KEPT)
    taken = entries.take_kept(changed, ours, body, step.declared.role, has_owner=has_owner)
    changed = entries.flagged(taken, changed, ours, *flags)
    if step.action is Action.ADOPT:  # later applies may skip this step
        unheld = entries.unheld(live, changed, [entries.DATA])
        changed = entries.keep(
            changed, body["apiVersion"], [p for p in unheld if fields.lookup(body, p) is fields.MISSING]
        )
    held = entries.held_in(changed).get(ours, set())
    dropped = {path for path in held if fields.lookup(body, path) is fields.MISSING}
    keep_all = _removes_nothing(step, entries.held_in(before).get(ours, set()))
    return await kept_fields.handed_over(live, changed, dropped, keep_all=keep_all) if dropped else changed


def _removes_nothing(step: Step, held: set[fields.Path]) -> bool:
    """What our entry holds was then not declared by us, or is not meant to change."""
    if step.action is Action.CONTRIBUTE or step.declared.timing.mode is ApplyMode.IF_MISSING:
        return True
    if step.declared.role is marker.Role.CONTRIBUTOR and not any(map(entries.is_member_label, held)):
        return True  # we may have been the last owner
    return (entries.PENDING_KEPT if step.action is Action.ADOPT else entries.PENDING) in held


async def rewrite(
    client: MemberClient, ours: Holder, resource: Resource, live: Json, changed: list[Json], also: Json | None = None
) -> Json:
    if changed == entries.entries_of(live) and not also:
        return live
    identity = Identity.of(live)
    patch = unchanged(live) | {"managedFields": changed or [{}]}
    return await client.account.patch(
        resource, identity.namespace, identity.name, {"metadata": patch | (also or {})}, manager=ours.manager
    )


async def as_it_would_be(
    client: MemberClient, ours: Holder, resource: Resource, live: Json, after: Json, planned: list[Json]
) -> Json:
    """A dry run cannot hand fields over first, so its result is corrected for what that would have done."""
    ours_then, ours_planned = entries.held_fields(live).get(ours, set()), entries.held_in(planned).get(ours, set())
    if ours_then == ours_planned:
        return after
    result = copy.deepcopy(after)
    for path in (path for path in ours_then - ours_planned if fields.lookup(live, path) is not fields.MISSING):
        if path[-1].startswith("f:") and isinstance(parent := fields.lookup(result, path[:-1]), dict):
            parent[path[-1].removeprefix("f:")] = fields.lookup(live, path)
    held = entries.held_in(planned) | {ours: entries.held_fields(after).get(ours, set())}
    kept = _with_parents(path for paths in held.values() for path in paths)
    for path in sorted(ours_planned - kept, key=len):
        fields.remove(result, path)
    # The server puts back the defaults among what we removed.
    patch = [{"op": "replace", "path": "", "value": result}]
    identity = Identity.of(live)
    return await client.account.patch(resource, identity.namespace, identity.name, patch, kind="json", dry_run=True)


def _with_parents(paths: Iterable[fields.Path]) -> set[fields.Path]:
    return {path[: length + 1] for path in paths for length in range(len(path))}


def has_marker(body: Json, estate: EstateRef) -> bool:
    labels = body["metadata"].get("labels") or {}
    named = dig(body, "metadata", "annotations", marker.OBJECT) == marker.identity_annotation(Identity.of(body))
    return named and marker.label_key(estate) in labels and labels.get(marker.MANAGED) == "true"
