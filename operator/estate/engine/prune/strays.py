"""Looks at what lies around an Estate: strays, Helm releases, and kinds that the sweep cannot see."""

from collections.abc import Collection, Iterable

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.cluster.triggers import Interest
from estate.controllers.estate.state import Registry
from estate.engine.actor import Actor
from estate.engine.peers import Peers
from estate.engine.prune.facts import lifelines
from estate.model.estate import Estate
from estate.model.identity import Identity
from estate.model.marker import Role
from estate.model.observed import Observed
from estate.model.resource import ESTATES, SECRETS, Resource
from estate.model.spec import Spec
from estate.model.status import Finding, Unswept
from estate.plan import strays
from estate.plan.masking import one_line
from estate.plan.report import Note

Release = tuple[str, str]


def unswept(actor: Actor, *, even_briefly: bool = False) -> list[Unswept]:
    bounds = actor.bounds
    found = {
        f"*.{group}": "its APIService is not available"
        for group in actor.discovery.catalog.stale
        if bounds.may_cover_group(group)
    }
    for resource, namespace, trouble in actor.members.unswept(even_briefly=even_briefly):
        if bounds.covers_kind(resource) and (
            not namespace or bounds.covers(Identity(*resource.group_kind, namespace, ""))
        ):
            found[str(resource.group_kind)] = trouble
    return [Unswept(kind=kind, message=one_line(trouble, 300)) for kind, trouble in sorted(found.items())]


async def find_strays(
    actor: Actor, registry: Registry, declared: Collection[Identity]
) -> tuple[list[Observed], list[Unswept]]:
    bounds = actor.bounds
    if actor.spec.policy.strays == "Ignore" or bounds.has_globs or not actor.spec.scope.kinds:
        return [], []
    served = actor.discovery.catalog.preferred.values()
    kinds = [r for r in served if r.namespaced and {"list", "delete"} <= r.verbs and bounds.covers_kind(r)]
    found: list[Observed] = []
    unlisted: list[Unswept] = []

    async def look(place: tuple[Resource, str]) -> None:
        actor.interests.add(Interest(*place))
        try:
            items = await actor.account.list(place[0], Selection(place[1], metadata_only=True))
        except ApiError as error:
            unlisted.append(Unswept(kind=str(place[0].group_kind), message=one_line(error.message, 300)))
            return
        found.extend(
            live for live in map(Observed.of, items) if live.identity not in declared and bounds.covers(live.identity)
        )

    await actor.each([(resource, namespace) for resource in kinds for namespace in bounds.namespaces], look)
    identities = {live.identity for live in found}
    inputs = await _inputs_of_estates(actor, registry)
    wanted = inputs | await lifelines(actor, identities, [i for i in inputs if i.kind == "ServiceAccount"])
    wanted |= await Peers(actor, registry).declared(identities)
    around = strays.Exemptions(await actor.existing(found), wanted, await live_releases(actor, found))
    return [live for live in found if strays.is_stray(live, around)], sorted(unlisted, key=lambda each: each.kind)


async def _inputs_of_estates(actor: Actor, registry: Registry) -> set[Identity]:
    """Asked of the server, since another process may serve some. They can only name things beside themselves."""
    inputs = set(strays.inputs_of(actor.estate, actor.spec))
    for namespace in actor.bounds.namespaces:
        actor.interests.add(Interest(ESTATES, namespace))
        for estate in map(Estate.of, await registry.api.list(ESTATES, Selection(namespace))):
            inputs.update(strays.inputs_of(estate.ref, estate.spec) if isinstance(estate.spec, Spec) else ())
    for peer in registry.others(actor.estate):
        inputs.update(strays.inputs_of(peer.estate.ref, peer.estate.spec) if isinstance(peer.estate.spec, Spec) else ())
    return inputs


async def live_releases(actor: Actor, objects: Iterable[Observed]) -> set[Release]:
    """A release whose records the account cannot list counts as live."""
    named = {live.helm_release for live in objects if live.helm_release}
    releases = set()
    for namespace in {namespace for namespace, _ in named}:
        try:
            records = await actor.account.list(
                SECRETS, Selection(namespace, "owner=helm,status!=uninstalled", metadata_only=True)
            )
        except ApiError:
            releases |= {release for release in named if release[0] == namespace}
            continue
        releases |= named & {(namespace, record["metadata"]["labels"].get("name")) for record in records}
        actor.interests.update(Interest(SECRETS, namespace, record["metadata"]["name"]) for record in records)
    return releases


async def helm_warnings(actor: Actor, members: Collection[Observed]) -> list[Finding]:
    owned = [member for member in members if member.helm_release and member.role(actor.estate) is Role.OWNER]
    releases = await live_releases(actor, owned)
    notes = [
        Note(member.identity, member.api_version, "HelmRelease", _helm_warning(*member.helm_release))
        for member in owned
        if member.helm_release and member.helm_release in releases
    ]
    return [note.finding() for note in sorted(notes)]


def _helm_warning(namespace: str, name: str) -> str:
    return (
        f"`helm uninstall` of the release {namespace}/{name} would still delete it. "
        f"Retire the release with: kubectl -n {namespace} delete secret -l owner=helm,name={name}"
    )
