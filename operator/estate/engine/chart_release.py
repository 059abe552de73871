"""Renders a chart as `helm install` or `helm upgrade` would at this point, for the controller and `estate plan`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from estate.cluster.errors import ApiError
from estate.engine import helm_releases, random_values, takeovers
from estate.engine.chart_builder import ChartBuilder, RenderTerms
from estate.engine.client import MemberClient
from estate.engine.workers import computed
from estate.model.content import ChartInputs, Premises, Rendering
from estate.model.identity import Identity
from estate.model.marker import Role
from estate.model.observed import Observed
from estate.model.problem import Problem, Reason
from estate.model.status import ChartRender, Status
from estate.plan import chart_render, made_up
from estate.plan.rollouts import is_installed
from estate.plan.subject import Subject

T = TypeVar("T")
Recall = Callable[[str, str], Awaitable[Rendering | None]]
_WORTH_A_THREAD = 100


async def _nothing(*_: str) -> None:
    return None


@dataclass(frozen=True)
class ChartRelease:
    subject: Subject
    client: MemberClient
    status: Status
    recall: Recall = _nothing  # by key and files digest: the rendering of the revision in force, or of a snapshot
    no_account: Problem | None = None

    async def render(
        self, chart: ChartInputs, waiting: Rendering | None = None, *, taking_over: bool = False
    ) -> Rendering:
        """`waiting` is the last render, which may await approval. Raises Problem.

        `taking_over` says that a plan of it would adopt or join an object that has other values.
        """
        premises = Premises(chart_render.in_force(self.status), self._is_installed())
        try:
            rendering = await self._render(chart, premises, waiting)
            then = replace(rendering.premises, after=premises.after, installed=premises.installed, lenders=frozenset())
            rendering = replace(rendering, premises=then)
            return await self._taking_over(chart, rendering) if taking_over else rendering
        except ApiError as error:
            message = f"The chart's objects could not be read: {error}. It is tried again."
            raise Problem(Reason.SOURCE_UNAVAILABLE, message) from None

    def rests_on_lookups(self, rendering: Rendering) -> bool:
        """Whether a change in the cluster can still change it."""
        return bool(rendering.premises.answers) and rendering.key != chart_render.key_in_force(self.status)

    async def stands(self, rendering: Rendering, *, ask: bool = True) -> bool:
        """Whether it may still be applied. Once it is in force it stands, as a Helm release does.

        Before that, it must fit the cluster as it is now. Without `ask`, its lookups are not made again.
        """
        if rendering.chart is None:
            return True
        in_force, then = chart_render.in_force(self.status), rendering.premises
        if rendering.chart != self.status.chart and any(i in self._members() for i in then.lenders):
            return False  # the revision in force has made or taken one meanwhile, with the values that it had
        if rendering.key == chart_render.key_in_force(self.status):
            return then.after == in_force or rendering.chart == self.status.chart
        if (then.after, then.installed) != (in_force, self._is_installed()):
            return False
        try:
            return not ask or (await self._finds_the_same(rendering) and not await self._finds_more_to_take(rendering))
        except (Problem, ApiError):
            return False  # the next render says why

    async def _finds_the_same(self, rendering: Rendering) -> bool:
        if not (rendering.chart and (then := rendering.premises).answers):
            return True
        lookups = (await self._builder()).lookups(rendering.chart.release, then.hidden)
        for lookup in then.answers:
            await lookups.read(lookup)
        return lookups.answers == then.answers

    async def _finds_more_to_take(self, rendering: Rendering) -> bool:
        """As when the account has got its rights since."""
        if (then := rendering.premises.foreign) is None:
            return False
        return not then.issuperset(
            self._foreign(await random_values.live_objects(self.subject, self.client, rendering))
        )

    async def _render(self, chart: ChartInputs, premises: Premises, waiting: Rendering | None) -> Rendering:
        builder, in_force = await self._builder(), self.status.chart
        current, before = builder.current, chart_render.to_repeat(chart, self.status)
        if before and (same := await self._repeated(builder, chart, before)):
            return same
        if before and before.files_digest == chart.files_digest:  # a change in the cluster's APIs is nobody's upgrade
            upgrade, goes_on = before.upgrade, True
        else:
            upgrade = chart_render.is_upgrade(chart, self.status, premises.installed)
            goes_on = chart_render.goes_on(chart, self.status, premises.installed)
        new = await self._anew(builder, chart, upgrade, goes_on)
        if (like := new.chart) is None or not new.volatile:
            return new
        if assumed := chart_render.assumed(like, new, self.status):
            in_force, goes_on = assumed, True
        live = await random_values.live_objects(self.subject, self.client, new)
        new, foreign = await self._with_values_taken_over(new, live), frozenset(self._foreign(live))
        kept = await self._with_values_of(current, new, in_force)
        if await _is_same(kept, in_force):
            return await self._recorded(chart, kept, like)
        new = kept if goes_on else new
        # An approval names the values that it was shown for, and a revert brings back those of its revision.
        earlier = _if_it_saw(waiting, foreign) if waiting and waiting.key == chart.key else None
        earlier = earlier or _if_it_saw(await self.recall(chart.key, chart.files_digest), foreign)
        if earlier and await _is_same(kept := await self._with_values_of(earlier, new, earlier.chart), earlier.chart):
            new = kept
        new = replace(new, premises=replace(new.premises, foreign=foreign))
        return await _replacing(await self._recorded(chart, new, like), live, in_force)

    async def _taking_over(self, chart: ChartInputs, rendering: Rendering) -> Rendering:
        """Values from an earlier rendering give way to those of an object that has appeared or changed since."""
        taken = await takeovers.with_values(self.subject, self.client, rendering)
        if not (taken and rendering.chart):
            return rendering
        live = await random_values.live_objects(self.subject, self.client, taken)
        return await _replacing(await self._recorded(chart, taken, rendering.chart), live, self.status.chart)

    async def _repeated(self, builder: ChartBuilder, chart: ChartInputs, before: ChartRender) -> Rendering | None:
        """None if it comes out differently."""
        current, catalog = builder.current, chart_render.catalog_then(chart, before)
        if current and current.key == chart.key:
            return await self._recorded(chart, current, before)
        if chart_render.EVERY_LOOKUP in (hidden := before.not_found or ()):
            made = await chart.build(before.upgrade, None, catalog)
        else:
            made = await builder.build(chart, RenderTerms(before.upgrade, catalog, hidden))
        same_inputs = before.render_digest == chart.key
        again = await self._with_values_of(current, made, None if same_inputs else before)
        return await self._recorded(chart, again, before) if same_inputs or await _is_same(again, before) else None

    async def _anew(self, builder: ChartBuilder, chart: ChartInputs, upgrade: bool, goes_on: bool) -> Rendering:
        """With `goes_on`, Helm would not render now."""
        first = self.status.chart if goes_on else None
        catalog = chart_render.catalog_then(chart, first) if first else chart.catalog
        may_adopt = chart.tells_upgrades and not upgrade and not first
        upgrade = upgrade or (may_adopt and await helm_releases.is_recorded(self.client, chart.release))
        rendering = await builder.build(chart, RenderTerms(upgrade, catalog), upgrading=upgrade and not goes_on)
        if may_adopt and not upgrade and await helm_releases.has_objects(self.subject, self.client, chart, rendering):
            upgrade, rendering = True, await builder.build(chart, RenderTerms(True, catalog), upgrading=True)
        then, added_apis = rendering.premises, (first and first.added_apis) or ()
        made = partial(chart_render.record, chart, rendering, upgrade, then.not_found, bool(then.answers), added_apis)
        return replace(rendering, chart=await _computed(rendering, made))

    async def _with_values_of(
        self, earlier: Rendering | None, rendering: Rendering, recorded: ChartRender | None
    ) -> Rendering:
        """But for those whose real part is not as `recorded`. Without an earlier rendering, our objects have them."""
        if not rendering.volatile:
            return rendering
        changed = made_up.changed(rendering, recorded.derivations or []) if recorded else set()
        live: made_up.Bodies = {}
        if earlier:
            bodies = await _computed(rendering, partial(made_up.counterparts, rendering, earlier))
        else:
            live = await random_values.live_objects(self.subject, self.client, rendering)
            rendering = await self._with_values_taken_over(rendering, live)
            bodies = {index: body for index, body in live.items() if self.subject.ref in Observed.of(body).estates}
            outdated = (self.status.chart and self.status.chart.outdated) or ()
            changed |= {each for each, value in made_up.others(rendering, bodies).items() if value in outdated}
        return await computed(partial(made_up.taken_from, rendering, bodies, changed, live.keys()), heavy=True)

    async def _recorded(self, chart: ChartInputs, rendering: Rendering, like: ChartRender) -> Rendering:
        then, in_force = rendering.premises, self.status.chart
        facts = {*(like.not_found or ()), *then.not_found}, like.looked_up or bool(then.answers), like.added_apis or ()
        made = await _computed(rendering, partial(chart_render.record, chart, rendering, like.upgrade, *facts))
        return replace(rendering, chart=made.model_copy(update={"outdated": in_force and in_force.outdated}))

    async def _with_values_taken_over(self, rendering: Rendering, live: made_up.Bodies) -> Rendering:
        """What we may join or adopt keeps its passwords. Nothing tells what its other values were made from."""
        if not (bodies := self._foreign(live)):
            return rendering
        derived = made_up.with_a_real_part(rendering)
        return await computed(partial(made_up.taken_from, rendering, bodies, derived, live.keys()), heavy=True)

    def _foreign(self, live: made_up.Bodies) -> made_up.Bodies:
        seen = {index: Observed.of(body) for index, body in live.items()}
        roles = {index: each.estates.get(self.subject.ref, Role.CONTRIBUTOR) for index, each in seen.items()}
        return {index: live[index] for index in live if roles[index] is Role.CONTRIBUTOR and not seen[index].is_hook}

    def _is_installed(self) -> bool:
        return is_installed(self.subject, self._members().values(), self.status)

    def _members(self) -> Mapping[Identity, Observed]:
        return self.client.members.of(self.subject.ref)

    async def _builder(self) -> ChartBuilder:
        in_force = chart_render.key_in_force(self.status)
        current = await self.recall(in_force, "") if in_force else None
        return ChartBuilder(self.subject, self.client, self.status, self.no_account, current)


def _if_it_saw(rendering: Rendering | None, foreign: frozenset[int]) -> Rendering | None:
    """None if it lacks values that we have found since."""
    then = rendering.premises.foreign if rendering else None
    return rendering if then is None or foreign <= then else None


async def _replacing(rendering: Rendering, live: made_up.Bodies, in_force: ChartRender | None) -> Rendering:
    """Notes the live values that it overwrites, for the plan and for a restart in between."""
    marked = await _computed(rendering, partial(made_up.with_replacements, rendering, live))
    return chart_render.with_outdated(marked, live, in_force)


async def _is_same(rendering: Rendering, other: ChartRender | None) -> bool:
    return await _computed(rendering, partial(chart_render.is_same_output, rendering, other))


async def _computed(rendering: Rendering, work: Callable[[], T]) -> T:
    return await computed(work, heavy=len(rendering.manifests) > _WORTH_A_THREAD)
