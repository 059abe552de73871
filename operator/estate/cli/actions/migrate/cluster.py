"""Reads the old tool's live resources, converts them, and finds out what adopting each would change. It only reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from estate.cli import estate_file
from estate.cli.actions.migrate.survey import SourceSurvey
from estate.cli.options import Failure
from estate.client import planning
from estate.client.errors import ClientError
from estate.client.session import Session
from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.engine.helm_releases import helm_records
from estate.engine.inputs import AccountInputs
from estate.migrate import clearance, conversion, cut_over, rights, secret_values, tags
from estate.migrate.argocd_sources import SECRET_TYPE
from estate.migrate.clearance import MigrationCandidate
from estate.migrate.conversion import Conversion
from estate.migrate.originals import (
    APP_PROJECT,
    APPLICATION_SET,
    ARTIFACT_GENERATOR,
    CLUSTER_ROLE_BINDING,
    FLUX_SOURCES,
    RELEASE,
    TOOLS,
    Original,
    estate_of,
)
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import Identity, Kind
from estate.model.json import Json, dig
from estate.model.problem import Problem
from estate.model.resource import CONFIG_MAPS, ESTATES, SECRETS
from estate.model.wording import counted, listing
from estate.plan.entries import MIGRATE
from estate.plan.outcome import Action
from estate.render.renderer import Renderer
from estate.sources.fetcher import Fetcher
from estate.views.plan_report import PlanEntry, PlanReport

_REFERENCES = {
    "flux": {
        **dict.fromkeys((*FLUX_SOURCES, ARTIFACT_GENERATOR), ""),
        Kind("apps", "Deployment"): "app.kubernetes.io/component in (kustomize-controller,helm-controller)",
        CLUSTER_ROLE_BINDING: "app.kubernetes.io/part-of=flux",
    },
    "argocd": {Kind("", "Secret"): f"{SECRET_TYPE} in (repository,repo-creds)", APP_PROJECT: ""},
}


@dataclass(frozen=True)
class ClusterRequest:
    tool: str
    only: Sequence[str]
    stopped: Sequence[str]
    accept_changes: bool
    controller_is_down: bool
    patience: float
    operator_namespace: str


@dataclass
class Inspection:
    session: Session
    request: ClusterRequest
    tools: tuple[Fetcher, Renderer]
    conversions: list[Conversion] = field(default_factory=list)
    candidates: list[MigrationCandidate] = field(default_factory=list)  # the chosen ones, parents first
    reports: dict[Identity, PlanReport] = field(default_factory=dict)
    _live: dict[Identity, Json] = field(default_factory=dict)  # of both tools, since one may deploy the other's
    _estates: dict[Identity, Json] = field(default_factory=dict)

    async def convert(self, step: Callable[[str], None]) -> list[Conversion]:
        """Returns the chosen ones."""
        session, tool = self.session, self.request.tool
        catalog = await session.discovery.refresh()
        if TOOLS[tool][0] not in catalog.preferred:
            raise Failure(f"this cluster does not serve {TOOLS[tool][0]}. Check the context.")
        self._estates = {Identity.of(each): each for each in await session.estates("")}
        for kind in (kind for kinds in TOOLS.values() for kind in kinds):
            self._live |= {key: body for key, body in (await self._list(kind)).items() if not _is_retired(body)}
        references: dict[Identity, Json] = {}
        for kind, labels in _REFERENCES[tool].items():
            references |= await self._list(kind, labels)
        self.conversions = [
            conversion.drafted(Original(cut_over.as_before(body)), references, estate_file.faults)
            for identity, body in self._live.items()
            if identity.group_kind in TOOLS[tool]
        ]
        chosen = self._chosen()
        survey = SourceSurvey(
            *self.tools,
            lambda namespace: AccountInputs(session.api, namespace, session.discovery),
            session.discovery.version,
            catalog,
        )
        await survey.fill(chosen, step)
        # A parent leaves out only the children that can be converted, and their contents may decide that.
        children = {key for each in chosen for key in cut_over.tracked(self._live[each.original.identity])}
        children -= {each.original.identity for each in chosen}
        await survey.fill([each for each in self.conversions if each.original.identity in children], step)
        conversion.finish(self.conversions, catalog.preferred, self._done())
        return chosen

    async def examine(self, chosen: Sequence[Conversion]) -> None:
        inventories = self._inventories()
        for each in chosen:
            live = self._live[each.original.identity]
            parents = {parent for parent in cut_over.parents(live, inventories) if await self._holds(parent)}
            self.candidates.append(candidate := MigrationCandidate(each, live, parents))
            candidate.obstacles += await self._obstacles(candidate)
            if each.draft.spec and not candidate.obstacles:
                await self.rehearse(candidate, own_rights=bool(each.access))
        self.clear()

    def holders_of_secrets(self) -> set[Identity]:
        return secret_values.holders(self._live, self._estates)

    def clear(self) -> None:
        """Call it again when a candidate has gained an obstacle."""
        self.candidates = clearance.clear(self.candidates, self._inventories(), self.request.accept_changes)

    def _inventories(self) -> dict[Identity, set[Identity]]:
        return {identity: cut_over.tracked(body) for identity, body in self._live.items()}

    async def rehearse(self, candidate: MigrationCandidate, *, own_rights: bool) -> PlanReport | None:
        """Plans the adoption, and notes on the candidate what stands in its way."""
        body = candidate.conversion.estate
        live = await self.session.api.get(ESTATES, *estate_of(candidate.identity))
        estate = Estate.of((live or body) | {"spec": cut_over.adopting(cut_over.cautious(body["spec"]))})
        # The old tool already sends the source's Secret to the source's address.
        request = planning.Request(None, (), True, self.request.operator_namespace, own_rights, self.tools)
        try:
            report = await planning.plan_for(self.session, estate, Estate.of(live) if live else None, request)
        except (ClientError, Problem, ApiError) as error:
            candidate.obstacles.append(str(error))
            return None
        changes = [each for each in map(_beyond_bookkeeping, report.changes) if each]
        self.reports[candidate.identity] = report.model_copy(update={"changes": changes})
        planned = {each.object.identity for each in report.changes}
        for each in sorted(planned & candidate.conversion.left_out | planned & self._converted()):
            candidate.obstacles.append(f"its Estate would still apply the {each}.")
        if report.failed or report.conflicts or any(each.reason != "Policy" for each in report.held):
            candidate.obstacles.append("not every object can be adopted.")
        candidate.changes = [f"{counted(len(changes), 'object')} would change."] * bool(changes)
        if behind := clearance.left_behind(candidate, planned):
            candidate.changes.append(f"nothing would keep or prune {listing(behind, 5)}.")
        if clearance.may_gain_hooks(candidate):
            candidate.changes.append("it was not rendered at first, so hook annotations were not seen. Run this again.")
        return report

    def _converted(self) -> set[Identity]:
        return {each.original.identity for each in self.conversions if each.draft.spec}

    def _chosen(self) -> list[Conversion]:
        only, namespace = self.request.only, self.session.where.namespace
        found = [each for each in self.conversions if namespace in (None, each.original.identity.namespace)]
        known = [*(each.original.identity for each in found), *self._done()]
        for name in only:
            if not any(clearance.is_named(identity, [name]) for identity in known):
                raise Failure(f"there is no {name}. Write KIND/NAMESPACE/NAME.")
        return [each for each in found if not only or clearance.is_named(each.original.identity, only)]

    def _done(self) -> set[Identity]:
        replaced = {dig(each, "metadata", "annotations", cut_over.REPLACES) for each in self._estates.values()}
        kinds = {kind.name: kind for kind in TOOLS[self.request.tool]}
        parts = (str(text).split("/") for text in replaced)
        return {Identity(*kinds[p[0]], p[1], p[2]) for p in parts if len(p) == 3 and p[0] in kinds} - self._live.keys()

    async def _list(self, kind: Kind, labels: str = "") -> dict[Identity, Json]:
        resource = self.session.discovery.catalog.preferred.get(kind)
        found = await self.session.api.list(resource, Selection(labels=labels)) if resource else []
        return {Identity.of(each): each for each in found}

    async def _get(self, identity: Identity) -> Json | None:
        resource = self.session.discovery.catalog.preferred.get(identity.group_kind)
        return await self.session.api.get(resource, identity.namespace, identity.name) if resource else None

    async def _holds(self, parent: Identity) -> bool:
        if parent in self._live:
            return True
        if clearance.is_named(parent, self.request.stopped):
            return False
        if parent.group_kind == RELEASE:
            records = helm_records(parent.namespace, f"name={parent.name}")
            return any([await self.session.api.list(storage, records) for storage in (SECRETS, CONFIG_MAPS)])
        body = await self._get(parent)
        return body is not None and not cut_over.was_stopped(body)

    async def _obstacles(self, candidate: MigrationCandidate) -> list[str]:
        found, metadata = [], candidate.live["metadata"]
        if "deletionTimestamp" in metadata and cut_over.HOLD not in metadata.get("finalizers", ()):
            found.append("it is being deleted.")
        for owner in marker.estates_in_labels(metadata):
            if owner.identity in self._estates:
                advice = "Annotate it with estate.dev/prune: disabled, and only then drop it from that source."
                found.append(f"the Estate {owner} would bring it back. {advice}")
        ref = estate_of(candidate.identity)
        if (other := self._estates.get(ref.identity)) and not candidate.is_set:
            ours = dig(other, "metadata", "annotations", cut_over.REPLACES) == clearance.spelled(candidate.identity)
            found += [f"the Estate {ref} exists, and this command did not make it."] * (not ours)
        for account in (Identity.of(each) for each in candidate.conversion.access if each["kind"] == "ServiceAccount"):
            if (body := await self._get(account)) and dig(body, "metadata", "labels", rights.MADE_BY) != MIGRATE:
                found.append(f"the {account} exists, and this command did not make it, so it is granted nothing.")
        return found


def _is_retired(body: Json) -> bool:
    """It only waits for a finalizer."""
    metadata = body["metadata"]
    is_set = Identity.of(body).group_kind == APPLICATION_SET
    let_go = cut_over.HOLD not in metadata.get("finalizers", ()) if is_set else cut_over.is_stopped(body)
    return "deletionTimestamp" in metadata and let_go


def _beyond_bookkeeping(entry: PlanEntry) -> PlanEntry | None:
    fields = [each for each in entry.fields if not tags.is_bookkeeping(each.path)]
    quiet = entry.action in (Action.ADOPT, Action.JOIN, Action.UPDATE) and not fields and not entry.unchecked
    return None if quiet else entry.model_copy(update={"fields": fields})
