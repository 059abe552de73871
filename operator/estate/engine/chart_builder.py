"""Renders a chart against the cluster, so that it loses no object by finding its own release there.

A chart may make an object only if `lookup` does not find it, or a sibling. Helm renders such a chart once, at the
install. We render it more often, so what it leaves out is looked for in renders that do not see the release.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from estate.engine import random_values
from estate.engine.client import MemberClient
from estate.engine.lookups import AccountLookups
from estate.engine.workers import computed
from estate.model.catalog import Catalog
from estate.model.content import ChartInputs, Manifest, Premises, Rendering
from estate.model.identity import Identity
from estate.model.json import Json
from estate.model.observed import Observed
from estate.model.problem import Problem, Reason
from estate.model.status import Status
from estate.plan import chart_render, made_up
from estate.plan.desired import Declared, prepare
from estate.plan.subject import Subject
from estate.render.limits import OutOfTime


@dataclass(frozen=True)
class RenderTerms:
    """What a render is told."""

    is_upgrade: bool
    catalog: Catalog
    hidden: Collection[str] = ()  # the lookups that find nothing


@dataclass(frozen=True)
class ChartBuilder:
    subject: Subject
    client: MemberClient
    status: Status
    no_account: Problem | None
    current: Rendering | None  # the one in force

    async def build(self, chart: ChartInputs, terms: RenderTerms, *, upgrading: bool = False) -> Rendering:
        """With `upgrading`, Helm would render now too. Raises Problem, ApiError."""
        lookups = self.lookups(chart.release, terms.hidden)
        try:
            rendering = await chart.build(terms.is_upgrade, lookups, terms.catalog)
        except Problem as problem:
            if not (lookups.has_stood_in and _is_the_charts_own(problem)):
                raise
            lookups = self._plain_lookups(chart.release, terms.hidden)  # a stand-in lacks what the server adds
            rendering = await chart.build(terms.is_upgrade, lookups, terms.catalog)
        premises = Premises(
            answers=lookups.answers, not_found=lookups.not_found, hidden=terms.hidden, secrets=lookups.secrets_read
        )
        if lookups.has_stood_in or any(each.estates for each in lookups.found):
            rendering = await self._with_left_out(chart, rendering, terms, lookups.found, upgrading)
        return replace(rendering, premises=premises)

    def lookups(self, release: str, hidden: Collection[str]) -> AccountLookups:
        return self._plain_lookups(release, hidden, stand_in=self._stand_in)

    @property
    def _plain_lookups(self) -> partial[AccountLookups]:
        return partial(AccountLookups, self.subject, self.client, no_account=self.no_account)

    async def _with_left_out(
        self, chart: ChartInputs, rendering: Rendering, terms: RenderTerms, found: Sequence[Observed], upgrading: bool
    ) -> Rendering:
        ref, members, declared = self.subject.ref, self.client.members.of, await self._objects(rendering)
        release = chart_render.owners_of_release(ref, declared.keys(), found, members)
        current = await self._objects(self.current) if self.current else {}
        before = current.keys() if self.current else self._not_held(members(ref))
        absent = {*before, *(each for owner in release for each in members(owner))} - declared.keys()
        left_out = {each for each in absent if chart_render.stays(upgrading, each in before, members(ref).get(each))}

        async def add(other: Rendering, objects: Mapping[Identity, Declared], chosen: set[Identity]) -> Rendering:
            read = partial(random_values.read_live, self.subject, self.client)
            live = {objects[each].manifest.json: await read(objects[each].body()) for each in chosen}
            left_out.difference_update(chosen)
            return await computed(partial(made_up.extended, rendering, other, live), heavy=True)

        # As little as possible is hidden, since the chart may insist on its password, or copy it.
        for unseen in (lambda live: live.identity in left_out, lambda live: not release.isdisjoint(live.estates)):
            if left_out:
                other = await self._without(unseen, chart, terms)
                if other is None and terms.is_upgrade and not upgrading:  # an install does not insist
                    other = await self._without(unseen, chart, replace(terms, is_upgrade=False))
                objects = await self._objects(other) if other else {}
                # If the chart fails, nothing says why it leaves them out. Only an upgrade may drop them all the same.
                back = left_out & objects.keys() if other else set(left_out)
                if self.current and not upgrading:
                    rendering = await add(self.current, current, back & current.keys())
                rendering = await add(other, objects, back & left_out) if other else rendering
        return rendering

    async def _without(
        self, unseen: Callable[[Observed], bool], chart: ChartInputs, terms: RenderTerms
    ) -> Rendering | None:
        lookups = self._plain_lookups(chart.release, terms.hidden, unseen=unseen)
        try:
            return await chart.build(terms.is_upgrade, lookups, terms.catalog)
        except Problem as problem:
            if not _is_the_charts_own(problem):
                raise
            return None

    def _not_held(self, members: Collection[Identity]) -> set[Identity]:
        return set(members).difference(each.object.identity for each in self.status.held if each.object)

    def _stand_in(self, identity: Identity) -> Json | None:
        """A member that is missing is about to be made or put back, so the chart must not make up another."""
        name = f'"name":"{identity.name}"'.encode()
        found = self._prepared([each for each in self.current.manifests if name in each.json] if self.current else [])
        return found[identity].body() if identity in found else None

    async def _objects(self, rendering: Rendering) -> Mapping[Identity, Declared]:
        return await computed(partial(self._prepared, list(rendering.manifests)), heavy=True)

    def _prepared(self, manifests: list[Manifest]) -> Mapping[Identity, Declared]:
        return prepare(manifests, self.subject.ref, self.subject.bounds, self.client.discovery.catalog).objects


def _is_the_charts_own(problem: Problem) -> bool:
    return problem.reason == Reason.INVALID_MANIFEST and not isinstance(problem, OutOfTime)
