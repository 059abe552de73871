"""When a chart is rendered as it was before, and when as a new install or upgrade.

Helm renders once for each revision. We render again after a restart or an edit beside the chart, and the cluster has
moved on by then: the release is installed, and `lookup` finds what it made. So status says how the chart was rendered.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from estate.model.catalog import Catalog
from estate.model.content import ChartInputs, Rendering
from estate.model.identity import EstateRef, Identity
from estate.model.json import dig, digest
from estate.model.observed import Observed
from estate.model.status import ChartRender, Status
from estate.plan import made_up, order

EVERY_LOOKUP = "*"
_ADDS_AN_API = re.compile(rb'"kind":"(CustomResourceDefinition|APIService)"')


def key_in_force(status: Status) -> str | None:
    return status.chart.render_digest if status.chart else status.render_digest


def in_force(status: Status) -> tuple[str | None, ...]:
    """The same with its values, which change under one key if an object is taken over late."""
    return key_in_force(status), *(status.chart.output_digests if status.chart else ())


def to_repeat(chart: ChartInputs, status: Status) -> ChartRender | None:
    """The render in force, if neither the templates nor the values have changed since."""
    if status.chart:
        return status.chart if status.chart.chart_digest == chart.digest else None
    # An operator that recorded none rendered every chart as an install, and without a cluster.
    blind = record(chart, Rendering(chart.key, ()), False, [EVERY_LOOKUP])
    return blind if status.render_digest == chart.key else None


def assumed(made: ChartRender, rendering: Rendering, status: Status) -> ChartRender | None:
    """In place of the record that an older operator did not make. Any value with a real part may have changed."""
    if status.chart or status.render_digest is None:
        return None
    return made.model_copy(update={"derivations": sorted(rendering.wholly_random), "output_digests": []})


def is_upgrade(chart: ChartInputs, status: Status, installed: bool) -> bool:
    """Under another name or in another namespace, it is another release."""
    return installed and (status.chart is None or status.chart.release == chart.release)


def goes_on(chart: ChartInputs, status: Status, installed: bool) -> bool:
    """Whether it is the second try of an install, or status is lost. Either may have made objects that are in use."""
    if status.chart:
        return not installed and status.chart.release == chart.release
    return installed and status.render_digest is None


def owners_of_release(
    estate: EstateRef,
    declared: Collection[Identity],
    found: Iterable[Observed],
    members: Callable[[EstateRef], Collection[Identity]],
) -> set[EstateRef]:
    """An owner of what the chart found that also has what we declare may be handing the release over."""
    core = {each for each in declared if not order.is_container(each)}
    return {estate, *(owner for each in found for owner in each.estates if not core.isdisjoint(members(owner)))}


def stays(upgrading: bool, declared: bool, member: Observed | None) -> bool:
    """For an object that a chart leaves out only because it finds its release. `declared`: by the revision in force.

    An upgrade drops it, as under Helm, and brings back one that was dropped. What is no member is missing, or is coming
    from another Estate.
    """
    if member is None:
        return True
    return not (declared or member.prune_disabled) if upgrading else declared


def catalog_then(chart: ChartInputs, before: ChartRender) -> Catalog:
    """A chart may bring an API unless the cluster has it. Seeing its own, it would drop it again."""
    added, served = set(before.added_apis or ()), chart.catalog.versions.items()
    kept = (each for name, each in served if added.isdisjoint((lookup_id(*name), lookup_id(name[0]))))
    return Catalog(kept, chart.catalog.stale) if added else chart.catalog


def _added_apis(rendering: Rendering, catalog: Catalog) -> Iterator[str]:
    bodies = [each.body() for each in rendering.manifests if _ADDS_AN_API.search(each.json)]
    yield from (lookup_id(*name) for name in catalog.with_definitions(bodies).versions.keys() - catalog.versions.keys())
    services = (body.get("spec") for body in bodies if body["kind"] == "APIService")
    versions = {f"{dig(spec, 'group')}/{dig(spec, 'version')}" for spec in services}
    yield from map(lookup_id, versions.difference(version for version, _ in catalog.versions))


def with_outdated(rendering: Rendering, live: made_up.Bodies, before: ChartRender | None) -> Rendering:
    if before is None or rendering.chart is None:
        return rendering
    changed, known = made_up.changed(rendering, before.derivations or []), before.outdated or ()
    found = {value for each, value in made_up.others(rendering, live).items() if each in changed or value in known}
    # Otherwise a restart would pair the new value of an early wave with the old one of a later wave.
    renewed = made_up.others(rendering, made_up.always_applied(rendering, live)).values()
    outdated = [*sorted(found), *sorted(set(renewed) - found)][: made_up.MOST_IN_STATUS] or None
    return replace(rendering, chart=rendering.chart.model_copy(update={"outdated": outdated}))


def record(
    chart: ChartInputs,
    rendering: Rendering,
    upgrade: bool,
    not_found: Collection[str],
    looked_up: bool = False,
    added_apis: Collection[str] = (),
) -> ChartRender:
    return ChartRender(
        release=chart.release,
        upgrade=upgrade,
        looked_up=looked_up,
        not_found=sorted(not_found) or None,
        added_apis=sorted({*added_apis, *_added_apis(rendering, chart.catalog)}) or None,
        render_digest=chart.key,
        files_digest=chart.files_digest,
        chart_digest=chart.digest,
        output_digests=made_up.digests(rendering),
        derivations=made_up.derivations(rendering) or None,
    )


def is_same_output(rendering: Rendering, other: ChartRender | None) -> bool:
    return other is not None and not set(other.output_digests).isdisjoint(made_up.digests(rendering))


def lookup_id(*question: str) -> str:
    """A name may come from a Secret, so status has only this."""
    return digest(question)[-10:]
