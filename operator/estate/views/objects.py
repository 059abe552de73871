"""One live object, masked, with the holder of each field and both values of each contested one."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from estate.cluster.api import Api
from estate.cluster.errors import UnlessForbidden
from estate.model import fields, marker
from estate.model.catalog import Catalog
from estate.model.estate import Estate
from estate.model.fields import MISSING, Path
from estate.model.identity import EstateRef, Identity, Kind
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.resource import ESTATES, PODS, SECRETS
from estate.model.spec import Spec
from estate.model.status import Contest
from estate.plan import entries
from estate.plan.access import draws_on_secrets
from estate.plan.desired import Declared, Desired
from estate.plan.health import Health, State, assess
from estate.plan.masking import MASK, one_line, secrets_of
from estate.plan.outcome import Holder
from estate.views import written_secrets
from estate.views.api_words import ApiWords
from estate.views.estates import look_up
from estate.views.field_managers import Estates
from estate.views.holdings import Holdings, Place, place_of
from estate.views.live_masking import KnownText, masked, places, twins
from estate.views.pods import pod_of

MOST_RENDERS = 8  # for one object, which very many Estates may share
_MOST_OWNERS = 4
_LONGEST_FIELD = 200  # in status


@dataclass(frozen=True)
class LiveObject:
    body: Json  # not masked
    root: Identity  # itself, or what its controller made it from: a pod's Deployment
    estates: Estates  # that wrote the root; None for one that the user may not read
    root_unknown: bool  # an owner cannot be read, or an Estate that wrote the root is gone
    ancestors: Estates = field(default_factory=dict)  # of those Estates; they may have put a secret into their specs

    @property
    def identity(self) -> Identity:
        return Identity.of(self.body)

    @property
    def is_secret(self) -> bool:
        return self.identity.group_kind == SECRETS.group_kind

    @property
    def may_hold_secrets(self) -> bool:
        return self.root_unknown or bool(_drawing_on_secrets({**self.estates, **self.ancestors}))

    def health(self) -> Health:
        """The operator's word comes first. The object's own words are not masked, so only a pod's cause is given."""
        for each in (each for estate in self.estates.values() if estate for each in estate.status.unhealthy):
            if each.object and each.object.identity == self.identity:
                return Health(State(each.reason), each.message)
        state, is_pod = assess(self.body).state, self.identity.group_kind == PODS.group_kind
        return Health(state, pod_of(self.body, wary=self.may_hold_secrets).cause if is_pod else "")

    def contests(self) -> Iterator[tuple[EstateRef, Contest, bool]]:
        """The last is true for fields that are yielded."""
        for ref, estate in self.estates.items():
            for yielded, found in ((False, estate.status.conflicts), (True, estate.status.yielded)) if estate else ():
                yield from ((ref, each, yielded) for each in found if each.object.identity == self.identity)

    def needs_manifests(self) -> list[Estate]:
        """The Estates whose manifests would let more be shown."""
        contesting = {ref for ref, _, _ in self.contests() if not self.is_secret}
        wanted = {ref: each for ref, each in self.estates.items() if self.may_hold_secrets or ref in contesting}
        wanted |= {ref: self.ancestors[ref] for ref in _drawing_on_secrets(self.ancestors)}
        if self.identity.group_kind == ESTATES.group_kind and written_secrets.inputs(self.body.get("spec")):
            wanted[EstateRef(*self.identity[2:])] = Estate.of(self.body)
        first = sorted(wanted, key=lambda ref: ref not in contesting)
        return list(filter(None, map(wanted.get, first)))[:MOST_RENDERS]


@dataclass(frozen=True)
class ContestedField:
    path: str
    place: Place | None
    estate: EstateRef
    contest: Contest
    yielded: bool
    live: Any  # masked, or MISSING where it is not known
    declared: Any


@dataclass(frozen=True)
class ShownObject:
    body: Json
    holdings: Holdings
    contested: Sequence[ContestedField]
    live_places: Mapping[Place, Place]  # by the place in `body`, whose keys may be masked


async def live_object(api: Api, catalog: Catalog, body: Json) -> LiveObject:
    root: Json | None = body
    for _ in range(_MOST_OWNERS):
        assert root
        observed, writers = Observed.of(root), _writers(root)
        owner = next((each for each in observed.owners if each.controller), None)
        if writers or not owner:
            estates = await look_up(api, named := {*writers, *_named_in_labels(root)})
            is_gone = bool(named - estates.keys())
            return LiveObject(body, observed.identity, estates, is_gone, await _ancestors(api, estates))
        root = None
        if resource := catalog.preferred.get(Kind(owner.group, owner.kind)):
            with UnlessForbidden():
                root = await api.get(resource, observed.identity.namespace, owner.name, metadata_only=True)
        if root is None:
            break
    return LiveObject(body, observed.identity, {}, True)


async def may_give_secrets(api: Api, refs: Collection[EstateRef]) -> bool:
    """Whether what these Estates wrote may hold a value from a Secret. Of one that is gone, nobody can tell."""
    estates = dict.fromkeys(refs) | await look_up(api, refs)
    return bool(_drawing_on_secrets(estates) or _drawing_on_secrets(await _ancestors(api, estates)))


def _writers(body: Json) -> set[EstateRef]:
    """A hook is no member, so the managers' names count too."""
    managers = (entries.holder_of(entry).manager for entry in entries.entries_of(body))
    return {*Observed.of(body).estates, *filter(None, map(marker.estate_of_manager, managers))}


def _named_in_labels(body: Json) -> Iterator[EstateRef]:
    """What copies a member's labels, as Endpoints do, copies its values too."""
    return marker.estates_in_labels(body["metadata"])


async def _ancestors(api: Api, estates: Estates) -> Estates:
    """None for one that is gone too, since what it handed down is still there."""
    found: dict[EstateRef, Estate | None] = {}
    children = [each for each in estates.values() if each and (_inputs(each) or _holds_manifests(each))]
    while refs := {ref for each in children for ref in each.parents} - found.keys():
        parents = await look_up(api, refs)
        found |= dict.fromkeys(refs) | parents
        children = list(filter(None, parents.values()))
    return found


def _drawing_on_secrets(estates: Estates) -> set[EstateRef]:
    return {ref for ref, each in estates.items() if each is None or draws_on_secrets(each)}


def _inputs(estate: Estate) -> set[str]:
    spec = estate.spec
    return (
        written_secrets.inputs(spec.model_dump(include={"values", "substitute"})) if isinstance(spec, Spec) else set()
    )


def _holds_manifests(estate: Estate) -> bool:
    """Or changes to them."""
    spec = estate.spec
    return not isinstance(spec, Spec) or bool(spec.source.inline or spec.kustomize or spec.for_each)


def show(
    live: LiveObject, desired: Mapping[EstateRef, Desired], api: ApiWords, partial: Iterable[Desired] = ()
) -> ShownObject:
    """`desired` has what some of the Estates declare, and `partial` what others did, or would without Secrets.

    Whatever is missing from these leads to more masking, never to less.
    """
    holdings, wary, known = Holdings(live.body), live.may_hold_secrets, _known(live, desired, api, partial)
    found = []
    for ref, contest, yielded in live.contests():
        held = holdings.paths.get(Holder(contest.manager, contest.operation, contest.subresource or ""), ())
        paths = {one_line(fields.display(path), _LONGEST_FIELD): path for path in held}
        manifest = desired[ref].objects.get(live.identity) if ref in desired else None
        for name in contest.fields:
            place = place_of(live.body, paths[name]) if name in paths else None
            declared, plain = _declared(manifest, paths.get(name), known, wary=wary)
            declared = MASK if live.is_secret else declared
            found.append((ContestedField(name, place, ref, contest, yielded, MISSING, declared), plain))
    # What stands in for a secret is most likely a secret too.
    suspect = [each.place for each, plain in found if each.place and not plain]
    # Only with its own manifests do we know which secrets to look for in what others wrote.
    is_seen = bool(known.plain) and not live.root_unknown
    is_seen &= all(ref in desired and live.identity in desired[ref].objects for ref in live.estates)

    def is_doubtful(place: Place) -> bool:
        if not wary or not is_seen:
            return wary
        ours = any(each.manager.startswith(("estate", marker.RELEASED)) for each in holdings.at(place))
        return ours or any(place[: len(each)] == each for each in suspect)

    body = {**live.body, "metadata": {k: v for k, v in live.body["metadata"].items() if k != "managedFields"}}
    shown = masked(body, known, is_doubtful, wary=wary)
    after = twins(body, shown)
    contested = [replace(each, live=after[each.place][1]) if each.place else each for each, _ in found]
    return ShownObject(shown, holdings, contested, {twin: place for place, (twin, _) in after.items()})


def _known(
    live: LiveObject, desired: Mapping[EstateRef, Desired], api: ApiWords, partial: Iterable[Desired]
) -> KnownText:
    renders = (*(desired[ref] for ref in live.estates if ref in desired), *partial)
    manifests = [each for render in renders for each in _manifests(render, live.root)]
    secret = {text for each in manifests for text in secrets_of(each)}
    # A child's own render does not know which parts of its spec came from a Secret.
    for ref in _drawing_on_secrets(live.ancestors):
        if ref in desired:
            children = (each for i, each in desired[ref].objects.items() if i.group_kind == ESTATES.group_kind)
            secret.update(*(each.manifest.secrets for each in children))
        else:
            estates = list(filter(None, live.estates.values()))
            secret.update(*map(_inputs, estates))
            manifests = [] if any(map(_holds_manifests, estates)) else manifests
    plain = {
        str(text)
        for each in manifests
        for _, value in places(each.body())
        for text in (value.keys() if isinstance(value, dict) else () if isinstance(value, list) else [value])
    }
    harmless = set[str]()
    if live.identity.group_kind == ESTATES.group_kind and (own := desired.get(EstateRef(*live.identity[2:]))):
        rendered = [each.manifest for each in (*own.objects.values(), *own.hooks)]
        harmless = written_secrets.harmless(live.body.get("spec"), rendered)
    return KnownText(secret, plain, harmless, api)


def _manifests(desired: Desired, root: Identity) -> Sequence[Declared]:
    """A hook's name may be made up by the server."""
    return [desired.objects[root]] if root in desired.objects else desired.hooks


def _declared(manifest: Declared | None, path: Path | None, known: KnownText, *, wary: bool) -> tuple[Any, bool]:
    """Its masked value, and whether that is known to hold no secret."""
    body = manifest.body() if manifest else {}
    if not path or not (place := place_of(body, path)):
        return MISSING, False
    _, shown = twins(body, masked(body, known, lambda _: wary))[place]
    return shown, shown == fields.lookup(body, path)
