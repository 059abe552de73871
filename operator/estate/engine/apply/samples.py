"""Asks the cluster whether one dry run can stand for a group of new objects. plan/dry_runs.py has the rule."""

from collections.abc import Collection
from functools import partial

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.engine.workers import computed
from estate.model.identity import Identity
from estate.plan import dry_runs, order
from estate.plan.policy import Step


async def judged_alike(client: MemberClient, steps: Collection[Step]) -> list[list[Identity]]:
    """Groups that the server accepts or refuses whole. Empty if that cannot be found out."""
    new = dry_runs.candidates(steps)
    groups = await computed(partial(dry_runs.alike, new), heavy=bool(new))
    catalog = client.discovery.catalog
    if not groups or order.ADMISSION in catalog.stale:
        return []
    found: list[list[Identity]] = []

    async def review(group: list[Identity]) -> None:
        resource, namespace = client.resource_of(group[0]), group[0].namespace
        if any(dry_runs.covers(each, resource.plural) for each in admission):
            return
        if all([await client.account.may(verb, resource, namespace) for verb in ("create", "patch")]):
            found.append(group)

    kinds = [r for r in catalog.preferred.values() if r.group == order.ADMISSION and not r.kind.endswith("Binding")]
    try:
        admission = [each for kind in kinds for each in await client.members.api.list(kind, Selection())]
        await client.workers.each(groups, review)
    except ApiError:
        return []
    return found
