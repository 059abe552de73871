"""The kinds in an Estate's scope that the sweep cannot see."""

from estate.engine.client import MemberClient
from estate.model.identity import Identity
from estate.model.status import Unswept
from estate.plan.masking import one_line
from estate.plan.subject import Subject


def unlisted_kinds(subject: Subject, client: MemberClient, *, even_briefly: bool) -> dict[str, str]:
    """Each with its cause."""
    bounds = subject.bounds
    return {
        str(resource.group_kind): trouble
        for resource, namespace, trouble in client.members.unswept(even_briefly=even_briefly)
        if bounds.covers_kind(resource)
        and (not namespace or bounds.covers(Identity(*resource.group_kind, namespace, "")))
    }


def unswept(subject: Subject, client: MemberClient, *, even_briefly: bool = False) -> list[Unswept]:
    """Also the groups whose kinds are unknown."""
    groups = filter(subject.bounds.may_cover_group, client.discovery.catalog.stale)
    found = {f"*.{group}": "its APIService is not available" for group in groups}
    found |= unlisted_kinds(subject, client, even_briefly=even_briefly)
    return [Unswept(kind=kind, message=one_line(trouble, 300)) for kind, trouble in sorted(found.items())]
