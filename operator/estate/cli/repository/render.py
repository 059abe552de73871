"""Renders one Estate without a cluster. The same question is answered once, for both revisions."""

import asyncio
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from estate.cli import estate_file
from estate.cli.repository.inputs import AGE_KEYS, DeclaredInputs
from estate.cli.repository.sources import Home, WatchedTree
from estate.model.catalog import Catalog
from estate.model.content import FetchedSource, Manifest, Notice, Rendering
from estate.model.estate import without_nulls
from estate.model.identity import EstateRef, Identity
from estate.model.json import digest
from estate.model.problem import NeedsCluster, Problem
from estate.model.source import LocalRef, Source
from estate.model.spec import Spec
from estate.model.wording import listing
from estate.plan import access, made_up
from estate.plan.desired import Declared
from estate.plan.masking import mask
from estate.render import sealed, substitution
from estate.render.job import Target
from estate.render.renderer import Renderer
from estate.sources.fetcher import Access, Fetcher

_AT_ONCE = 6
_UNCHECKED = Notice("SignatureUnchecked", "Its signature was not checked here. The operator will ask for one.")


@dataclass(frozen=True)
class Render:
    inputs: str  # a digest of its spec and what that names; for a failure, of its files too
    spec: Spec | None = None
    manifests: tuple[Manifest, ...] = ()
    notices: tuple[Notice, ...] = ()
    failure: str | None = None
    files: frozenset[str] = frozenset()  # those of the revision that it read
    needs_cluster: bool = False  # that is why it failed


@dataclass(repr=False)
class OfflineRenderer:
    home: Home
    fetcher: Fetcher
    renderer: Renderer
    kube_version: str
    age_keys: bytes | None
    # Each Secret with the servers that BASE sends it to. Whoever wrote HEAD may not send it elsewhere.
    _logins: set[tuple[str, str, str, bool]] = field(default_factory=set)
    _answers: dict[object, Render] = field(default_factory=dict)
    _latest: dict[tuple[EstateRef, str], Rendering] = field(default_factory=dict)
    _slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))
    _started: float = field(default_factory=time.monotonic)

    async def render(
        self, estate: Declared, revision: FetchedSource, objects: Mapping[Identity, Declared], is_base: bool
    ) -> Render:
        """`objects` are the ConfigMaps and Secrets that are known so far."""
        ref, body = EstateRef(*estate.identity[2:]), estate.body()
        if faults := estate_file.faults(body):
            failure = mask(f"{estate.manifest.origin}: {' '.join(faults)}", estate.manifest.secrets)
            return Render(digest(body), failure=failure)
        spec = Spec.model_validate(without_nulls(body)["spec"])
        named = {identity: objects[identity] for identity in access.inputs_of(ref, spec) if identity in objects}
        inputs = DeclaredInputs(ref.namespace, named, self.age_keys)
        # What was secret in the spec, or in a ConfigMap that it names, is secret in what it renders.
        maps = (each.manifest.secrets for identity, each in named.items() if identity.kind == "ConfigMap")
        secrets = estate.manifest.secrets.union(*maps)
        secrets = secrets.union(substitution.readings(secrets))
        source = self._with_allowed_login(spec.source, inputs, is_base)
        given = digest([body["spec"], [each.manifest.body() for each in named.values()]])
        question = (ref, given, secrets, source, revision.digest if self.home.is_followed_by(source) else None)
        if question not in self._answers:
            async with self._slots:
                found = await self._render(ref, spec.model_copy(update={"source": source}), revision, inputs, given)
            self._answers[question] = _masked(replace(found, spec=spec), secrets)
        return self._answers[question]

    async def manifests_in(self, revision: FetchedSource, path: str) -> Render:
        """As `kubectl apply -k` builds a folder."""
        spec, inputs = Spec(source=Source(path=path)), DeclaredInputs("")
        return await self._built(EstateRef("default", "diff"), spec, revision, inputs, "", seal=True)

    async def _render(
        self, ref: EstateRef, spec: Spec, revision: FetchedSource, inputs: DeclaredInputs, given: str
    ) -> Render:
        is_home = self.home.is_followed_by(spec.source)
        try:
            fetched = revision if is_home else self.home.other_revision(spec.source)
            verify = spec.source.verify
            unchecked = bool(verify and (fetched or not inputs.has("Secret", verify.secret_ref.name)))
            source = spec.source.model_copy(update={"verify": None}) if unchecked else spec.source
            fetched = fetched or await self.fetcher.fetch(source, Access(inputs, False, self._started))
        except Problem as problem:
            return Render(given, failure=problem.message, needs_cluster=isinstance(problem, NeedsCluster))
        decryption = spec.decryption if self.age_keys is not None else None
        keyed = decryption and decryption.model_copy(update={"secret_ref": LocalRef.model_construct(name=AGE_KEYS)})
        seal = bool(spec.decryption) and not keyed
        found = await self._built(ref, spec.model_copy(update={"decryption": keyed}), fetched, inputs, given, seal=seal)
        found = replace(found, notices=(*found.notices, _UNCHECKED)) if unchecked else found
        return found if is_home else replace(found, files=frozenset())

    async def _built(
        self, ref: EstateRef, spec: Spec, fetched: FetchedSource, inputs: DeclaredInputs, given: str, *, seal: bool
    ) -> Render:
        tree, target = WatchedTree(fetched.tree, seal), Target(ref, self.kube_version, Catalog())
        # Under a digest that it knows, the renderer would not read the files again.
        watched = replace(fetched, tree=tree, digest=str(uuid.uuid4()))
        previous, reach = self._latest.get((ref, given)), Access(inputs, False, self._started)
        try:
            rendering = await self.renderer.render(watched, spec, target, reach, previous)
        except Problem as problem:
            absent = inputs.lacking((*spec.values_from, *spec.substitute_from))
            advice = f" It was rendered without {listing(absent)}, which --inputs can give." * bool(absent)
            read = digest([given, tree.digest_with(spec.source.path)])
            return Render(read, failure=problem.message + advice, files=frozenset(tree.digests))
        self._latest[ref, given] = rendering
        manifests = tuple(map(_with_stand_ins_marked, made_up.with_placeholders(rendering)))
        notices = tuple(each for each in rendering.notices if each.reason != "RandomValues")
        return Render(given, spec, manifests, notices, files=frozenset(tree.digests))

    def _with_allowed_login(self, source: Source, inputs: DeclaredInputs, is_base: bool) -> Source:
        """Without its Secret, a source is tried with no credentials."""
        if (server := source.server) is None or server.secret_ref is None:
            return source
        origin = "/".join(server.url.split("/")[:3]) if "://" in server.url else server.url.partition(":")[0]
        login = (inputs.namespace, server.secret_ref.name, origin, server.insecure)
        if is_base:
            self._logins.add(login)
        allowed = login in self._logins and inputs.has("Secret", server.secret_ref.name)
        return source if allowed else source.without_credentials()


def _with_stand_ins_marked(manifest: Manifest) -> Manifest:
    found = sealed.STAND_IN.findall(manifest.json.decode())
    return replace(manifest, secrets=manifest.secrets.union(found)) if found else manifest


def _masked(render: Render, secrets: frozenset[str]) -> Render:
    if not secrets:
        return render
    return replace(
        render,
        manifests=tuple(replace(each, secrets=each.secrets | secrets) for each in render.manifests),
        notices=tuple(replace(each, message=mask(each.message, secrets)) for each in render.notices),
        failure=render.failure and mask(render.failure, secrets),
    )
