"""The Estate's spec: the one definition, from which the CRD is generated."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from estate.model.health import HealthSettings
from estate.model.kustomize import KustomizeSettings
from estate.model.notify import Receiver
from estate.model.schema import Duration, Model, Name, NamespaceName, count_set, rules
from estate.model.source import DataRef, Decryption, Release, Source, ValuesRef

NamespaceGlob = Annotated[str, Field(pattern=r"^[-a-z0-9*?]+$", max_length=63)]
KindGlob = Annotated[str, Field(pattern=r"^[-A-Za-z0-9*?.]+$", max_length=317)]
ManagerGlob = Annotated[str, Field(min_length=1, max_length=128)]


class Scope(Model):
    namespaces: Annotated[list[NamespaceGlob], Field(max_length=256)] = []
    """Namespaces, by name or glob. Their own Namespace objects are in scope too. Default: the Estate's own."""
    cluster_resources: bool = False
    """Allow cluster-scoped objects."""
    kinds: Annotated[list[KindGlob], Field(max_length=256)] = []
    """Kinds, such as "Deployment.apps", "ConfigMap" or "*.example.com". Empty means all."""
    exclude_kinds: Annotated[list[KindGlob], Field(max_length=256)] = []
    """Kinds to leave out."""
    default_namespace: NamespaceName | None = None
    """The namespace of manifests that name none. Default: the Estate's own."""


class Policy(Model):
    drift: Literal["Correct", "Report"] = "Correct"
    """Whether deleted objects and fields are put back, or only reported."""
    existing: Literal["Refuse", "Adopt"] = "Refuse"
    """What to do with a declared object that exists and that no Estate owns."""
    shared: Literal["Join", "Refuse"] = "Join"
    """What to do with a declared object that another Estate owns."""
    orphans: Literal["Delete", "Release", "Report"] = "Delete"
    """What to do with a member that is no longer declared."""
    strays: Literal["Ignore", "Report", "Delete"] = "Ignore"
    """What to do with an object in scope that is neither declared nor any Estate's. Deletes need approval."""


class Conflicts(Model):
    force: Annotated[list[ManagerGlob], Field(max_length=64)] = []
    """Globs of field managers to take fields from, such as "kubectl*". Another Estate is never forced."""
    yield_: Annotated[list[ManagerGlob], Field(max_length=64)] = Field(default=[], alias="yield")
    """Globs of field managers to leave fields to. The Estate stays Ready."""


class Prune(Model):
    grace: Duration = "15s"
    """How long to wait before an object that is no longer declared is deleted or released."""
    limit: Annotated[int, Field(ge=0)] | None = None
    """Pruning more objects than this at once needs approval. Default: 10, or half of the members if that is more."""
    allow_empty: bool = False
    """Prune without approval even when the source has no objects."""
    protect: Annotated[list[KindGlob], Field(max_length=256)] = []
    """Kinds whose delete needs approval, besides Namespace, CRD, PersistentVolume(Claim) and Estate."""
    unprotect: Annotated[list[KindGlob], Field(max_length=256)] = []
    """Kinds that are protected by default, and whose delete should need no approval."""


class Dependency(Model):
    name: Name
    """The Estate's name."""
    namespace: NamespaceName | None = None
    """Its namespace. Default: this Estate's own. Another one needs the account's right to get that Estate."""


class HistorySettings(Model):
    limit: Annotated[int, Field(ge=0, le=10)] = 5
    """How many revisions keep a snapshot for a rollback, the current one included. From 0 to 10."""


class Window(Model):
    kind: Literal["Deny", "Allow"]
    """No revision starts while a Deny window is open. If there are Allow windows, one of them must be open."""
    schedule: Annotated[str, Field(max_length=128)]
    """When it opens, as in cron: minute, hour, day of month, month and day of week."""
    duration: Duration
    """How long it stays open."""
    time_zone: Annotated[str, Field(max_length=64)] = "UTC"
    """The zone of the schedule, such as Europe/Berlin. Default: UTC."""


class LabelRequirement(Model):
    key: str
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""
    values: list[str] = []
    """The values, for In and NotIn."""


class LabelSelector(Model):
    match_labels: dict[str, str] = {}
    """Labels that must have these values."""
    match_expressions: list[LabelRequirement] = []
    """Further requirements, all of which must hold."""


class ForEach(Model):
    model_config = ConfigDict(
        json_schema_extra=rules((f"{count_set('contribute', 'create')} == 1", "set one of contribute and create"))
    )

    duck: Name
    """The ClusterDuckType whose kinds are searched, such as podspecables.duck.estate.dev."""
    selector: LabelSelector = LabelSelector()
    """Only targets with these labels."""
    annotation: Annotated[str, Field(max_length=317)] | None = None
    """Only targets that have this annotation, with any value."""
    contribute: dict[str, Any] | None = None
    """Fields to add to each target. ${target.<path>} stands for the target's values."""
    create: dict[str, Any] | None = None
    """A manifest to make for each target. ${target.<path>} stands for the target's values."""


_STRAYS_NEED_A_NARROW_SCOPE = (
    "!has(self.policy) || !has(self.policy.strays) || self.policy.strays == 'Ignore' || "
    "(has(self.scope) && has(self.scope.kinds) && size(self.scope.kinds) > 0 && "
    "(!has(self.scope.namespaces) || self.scope.namespaces.all(n, !n.contains('*') && !n.contains('?'))))",
    "policy.strays needs scope.kinds, and scope.namespaces without globs",
)
_ROLLBACK_NEEDS_SNAPSHOTS = (
    "!has(self.rollback) || self.rollback == 'Never' || !has(self.history) || !has(self.history.limit) || "
    "self.history.limit > 0",
    "rollback: OnFailure needs a history.limit of at least 1",
)
_STATUSES_NEED_COMMITS = (
    "!has(self.notify) || has(self.source.git) || has(self.source.artifact) || "
    "self.notify.all(r, !(r.type in ['github', 'gitlab', 'gitea']))",
    "a commit status needs source.git or source.artifact",
)
_EACH_RECEIVER_ONCE = rules(
    (
        "self.all(a, self.exists_one(b, a.type == b.type && a.secretRef.name == b.secretRef.name))",
        "name each pair of type and secretRef once",
    )
)
_AT_LEAST_A_SECOND = rules(
    (
        "self.matches('^([0-9.]+(ms|s|m|h))+$') && duration(self) >= duration('1s')",
        "must be at least 1s, written with s, m or h",
    )
)


class Spec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(_STRAYS_NEED_A_NARROW_SCOPE, _ROLLBACK_NEEDS_SNAPSHOTS, _STATUSES_NEED_COMMITS)
    )

    source: Source
    """Where the manifests come from."""
    values: dict[str, Any] = {}
    """Values for a chart. They win over valuesFrom."""
    values_files: Annotated[list[Annotated[str, Field(min_length=1, max_length=1024)]], Field(max_length=64)] = []
    """Files of the source with values for a chart. Later ones win, and valuesFrom wins over them."""
    values_from: Annotated[list[ValuesRef], Field(max_length=64)] = []
    """ConfigMaps and Secrets with values for a chart. Later ones win."""
    release: Release = Release()
    """The release name and namespace that a chart is rendered with."""
    kustomize: KustomizeSettings | None = None
    """Changes made with kustomize to plain files, a kustomization or a chart's output."""
    substitute: dict[str, str] = {}
    """Values for ${NAME} in the manifests. These win over substituteFrom."""
    substitute_from: Annotated[list[DataRef], Field(max_length=64)] = []
    """ConfigMaps and Secrets whose keys are names to substitute. Later ones win."""
    substitute_mode: Literal["Strings", "Flux"] = "Strings"
    """Strings replaces known names in string values. Flux substitutes in the YAML text, like Flux's postBuild."""
    decryption: Decryption | None = None
    """Decrypt SOPS files with age keys."""
    scope: Scope = Scope()
    """What the Estate may touch. A revision that declares an object outside it is refused."""
    service_account_name: Name = "estate"
    """The ServiceAccount that reads and writes the objects. It is in the Estate's namespace."""
    interval: Duration = Field(default="1m", json_schema_extra=_AT_LEAST_A_SECOND)
    """How often a remote source is asked for a new revision, and the longest wait before a retry. At least 1s."""
    policy: Policy = Policy()
    """What to do about drift, and about objects that exist already, are shared, or are not declared."""
    conflicts: Conflicts = Conflicts()
    """Whose fields to take, and whose to leave. Any other conflict is reported."""
    prune: Prune = Prune()
    """The guards against deleting by accident."""
    validation: Literal["Preflight", "None"] = "Preflight"
    """Preflight checks the changed objects by the server's dry run before anything is written."""
    approval: Literal["Automatic", "Manual"] = "Automatic"
    """Manual publishes a plan, and runs it when the annotation estate.dev/approve equals its digest."""
    wait: bool = False
    """The Estate is Ready only when its objects are healthy too."""
    health: HealthSettings = HealthSettings()
    """What counts as healthy, and which objects count."""
    hooks: Literal["Run", "Skip"] = "Run"
    """Skip runs no hook, as Helm's --no-hooks does."""
    timeout: Duration = Field(default="5m", json_schema_extra=_AT_LEAST_A_SECOND)
    """How long a member may take to be healthy, a hook to finish, or a deleted Estate to get answers. At least 1s."""
    rollback: Literal["Never", "OnFailure"] = "Never"
    """OnFailure returns to the last healthy revision when a new one fails. It implies wait."""
    history: HistorySettings = HistorySettings()
    """What is kept of earlier revisions."""
    windows: Annotated[list[Window], Field(max_length=16)] = []
    """When a new revision may start. Repairs and rollbacks go on at any time."""
    depends_on: Annotated[list[Dependency], Field(max_length=64)] = []
    """Estates that must be Ready before a new revision is applied. In one repository, at the same commit."""
    for_each: Annotated[list[ForEach], Field(max_length=64)] = []
    """Manifests made from the live objects of a duck type."""
    notify: Annotated[list[Receiver], Field(max_length=8, json_schema_extra=_EACH_RECEIVER_ONCE)] = []
    """Where to send the outcome of each revision."""
    deletion_policy: Literal["Delete", "Release"] = "Delete"
    """What becomes of the members when the Estate is deleted."""
    suspend: bool = False
    """Write nothing, and fetch only when another Estate asks. Deleting a suspended Estate releases its members."""

    @property
    def waits(self) -> bool:
        """A revision that may still be rolled back is not done."""
        return self.wait or self.rollback == "OnFailure" or bool(self.health.objects)


RENDERED_FROM = (
    *("source", "values", "values_files", "values_from", "release"),
    *("kustomize", "substitute", "substitute_from", "substitute_mode", "decryption"),
)
