"""Makes manifests from targets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from estate.model import marker
from estate.model.catalog import Catalog
from estate.model.content import Manifest
from estate.model.identity import EstateRef, Identity, Kind
from estate.model.json import Json, encode
from estate.model.marker import Role
from estate.model.pattern import Pattern
from estate.model.problem import Problem, Reason
from estate.model.spec import Spec
from estate.model.status import Finding, ObjectRef
from estate.plan.desired import prepare
from estate.plan.for_each_holds import Holds, Successors
from estate.plan.for_each_output import output_for, pattern_of
from estate.plan.for_each_targets import Found, Gap, awaited_output, output_pattern, possible_output
from estate.plan.masking import one_line
from estate.plan.provenance import OutputSource, Past, Provenance, Verb
from estate.plan.scope import Bounds
from estate.shapes.changes import Disagreement, merge

MOST_STORED = 64 * 1024  # bytes of contributions to one declared object
_PASSING = (Reason.FORBIDDEN, Reason.SOURCE_UNAVAILABLE)
_DECLARED = "the source declares. Give it another name"
_A_TARGET = "is a target itself. Give it another name, or make that object stop matching"


@dataclass(frozen=True, slots=True)
class Expansion:
    manifests: tuple[Manifest, ...]  # the whole desired set
    made: frozenset[Identity] = frozenset()  # those that only forEach declares
    kept: Mapping[Identity, str] = field(default_factory=dict)  # members that must not leave now, and why
    failures: tuple[Finding, ...] = ()
    retry: bool = False  # expand again soon: it waits for something that no target's event will announce
    may_make: frozenset[Pattern] = frozenset()  # of targets that a `create` entry cannot see yet, or failed for
    successors: Successors = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Output:
    entry: int
    source: OutputSource
    target_version: str
    body: Json

    @property
    def place(self) -> str:
        return f"spec.forEach[{self.entry}]"


class Expander:
    """One expansion. `refused` has the server's objections to what was merged into declared objects."""

    def __init__(
        self,
        estate: EstateRef,
        spec: Spec,
        catalog: Catalog,
        past: Past,
        gaps: Sequence[Gap] = (),
        refused: Mapping[Identity, str] | None = None,
    ) -> None:
        self._estate = estate
        self._entries = spec.for_each
        self._bounds = Bounds(estate, spec.scope)
        self._catalog = catalog
        self._past = past
        self._gaps = gaps
        self._refused = refused or {}
        self._holds = Holds(spec.for_each, past, gaps)
        self._failures = [Finding(reason=gap.reason, message=one_line(str(gap))) for gap in gaps if gap.reason]
        # By entry and namespace, why it may make more than is known.
        self._unsure = {(gap.entry, gap.namespace): str(gap) for gap in gaps if gap.reason}
        self._unseen = dict(self._unsure)  # the same, without failures
        self._failed_for: dict[Pattern, str] = {}
        self._departed: set[Kind] = set()  # that have left a duck type, and still have objects that match
        self.untried: list[Manifest] = []  # declared objects with a contribution that they have not had before

    def expand(self, declared: Sequence[Manifest], found: Sequence[Found]) -> Expansion:
        placed = [(manifest, self._identity(manifest.body())) for manifest in declared]
        own = {identity for _, identity in placed}
        found = [self._without_output(each, own) for each in found]
        targets = {Identity.of(target) for each in found for target in each.targets}
        outputs = self._outputs(found, own)

        made: dict[Identity, Manifest] = {}
        for identity, group in outputs[Verb.CREATE].items():
            if identity in own or identity in targets:
                for output in group:
                    complaint = f"it would make {identity}, which {_DECLARED if identity in own else _A_TARGET}"
                    self._fail(output, complaint, would_make=pattern_of(output.body, identity.namespace))
            elif created := self._create(identity, group, targets):
                made[identity] = created
        for identity, group in outputs[Verb.CONTRIBUTE].items():
            if identity not in own and (contributed := self._contribute(identity, group)):
                made[identity] = contributed
        extended = [
            self._extend(manifest, identity, outputs[Verb.CONTRIBUTE].get(identity, []))
            for manifest, identity in placed
        ]

        absent = self._past.output.keys() - made.keys() - own - self._past.owned
        kept = {identity: why for identity in sorted(absent) if (why := self._holds.why_needed(identity))}
        failures = tuple({(str(each.object), each.message): each for each in self._failures}.values())
        retry = any(gap.reason in _PASSING for gap in self._gaps)
        manifests = (*extended, *(made[identity] for identity in sorted(made)))
        awaited = dict(awaited_output(self._entries, placed, found, self._bounds, self._catalog))
        unsure = possible_output(self._entries, awaited, self._unsure)
        dropped = sorted(self._past.owned - own - made.keys()) if unsure else ()
        # Earlier output goes by exact names, so that one failing target does not hold that of all that have gone.
        made_before = [i for i in sorted(absent - kept.keys()) if self._past.was_made(i)]
        likely = possible_output(self._entries, awaited, self._unseen) | self._failed_for
        maybe = _matching(dropped, unsure) | _matching(made_before, likely)
        results = ((each.source.target, i) for verb in Verb for i, group in outputs[verb].items() for each in group)
        successors = self._holds.successors(absent - kept.keys(), results)
        return Expansion(manifests, frozenset(made), kept | maybe, failures, retry, frozenset(unsure), successors)

    def _without_output(self, found: Found, own: set[Identity]) -> Found:
        """What is applied only if it is missing may lack `made-for`."""
        is_output = self._past.was_made
        return replace(found, targets=[t for t in found.targets if (i := Identity.of(t)) in own or not is_output(i)])

    def _outputs(self, found: Sequence[Found], own: set[Identity]) -> dict[Verb, dict[Identity, list[_Output]]]:
        outputs: dict[Verb, dict[Identity, list[_Output]]] = {verb: defaultdict(list) for verb in Verb}
        for each in found:
            entry = self._entries[each.entry]
            verb = Verb.of(entry)
            for target in sorted(each.targets, key=Identity.of):
                identity = Identity.of(target)
                # What the source dropped is on its way out. A contribution would keep it, as a part of itself.
                leaving = target["metadata"].get("deletionTimestamp") or identity in self._past.owned
                if verb is Verb.CONTRIBUTE and leaving and identity not in own:
                    continue
                if each.departed:
                    why = f"{identity.group_kind} is no longer a kind of {entry.duck}, but {identity} remains"
                    self._holds.stick(verb, identity, f"{why}. Restore the kind, or make the object stop matching")
                    self._departed.add(identity.group_kind)
                    continue
                source = OutputSource(entry.duck, verb, identity, each.resource.plural)
                output = _Output(each.entry, source, target["apiVersion"], {})
                try:
                    body = output_for(entry, target, self._estate, self._bounds, self._catalog)
                except Problem as problem:
                    pattern = output_pattern(entry.create, target) if entry.create else None
                    self._fail(output, problem.message, problem.reason, pattern)
                else:
                    outputs[verb][Identity.of(body)].append(replace(output, body=body))
        return outputs

    def _create(self, identity: Identity, group: list[_Output], targets: set[Identity]) -> Manifest | None:
        """Of several targets that want one name for different things, the one that has it keeps it."""
        earlier = self._past.sources(identity)
        holders = {source.target for source in earlier}
        partial = bool(earlier) and self._past.output[identity].partial
        unnamed = self._departed if partial else ()  # a target that has gone then stands for those that are not named
        waiting = [each for each in earlier if self._holds.why_stuck(each) or each.target.group_kind in unnamed]
        first = next((output for output in group if output.source.target in holders), None if waiting else group[0])
        if first is None:
            for output in group:
                self._fail(output, f"it would make {identity}, which stays for {waiting[0].target} while that fails")
            return None
        for output in group:
            if output.body != first.body:
                rival = f"{first.place} makes, differently, for {first.source.target}"
                self._fail(
                    output, f"it would make {identity}, which {rival}. Put the target's name or kind in the name"
                )
        sources = (*(output.source for output in group if output.body == first.body), *waiting)
        left = holders.difference(source.target for source in sources) & targets
        provenance = Provenance(sources, partial=partial or bool(left))
        body = self._annotated(first.body, provenance, {marker.MADE_FOR: "/".join(first.source.target)})
        return Manifest(encode(body), first.place)

    def _contribute(self, identity: Identity, group: list[_Output]) -> Manifest | None:
        """One manager has one apply, so sending only some contributions would withdraw the others."""
        contribution = self._sum(group, group[0].body)
        if contribution is None or self._holds.why_kept(identity):
            return None
        provenance = Provenance(tuple(output.source for output in group))
        body = self._annotated(contribution, provenance, {marker.ROLE: Role.CONTRIBUTOR.value})
        return Manifest(encode(body), group[0].place)

    def _extend(self, manifest: Manifest, identity: Identity, group: list[_Output]) -> Manifest:
        """A declared object with its contributions: the new ones, or else those that it has."""
        earlier = self._past.output.get(identity)
        if not group and not earlier:
            return manifest
        body = manifest.body()
        if not isinstance(body["metadata"].get("annotations") or {}, dict):
            return manifest  # it is refused in its own name
        body["metadata"].pop("namespace", None)  # the contribution has the one that counts
        contribution = self._sum(group, group[0].body) if group and self._sum(group, body) else None
        if contribution and len(encode(contribution)) > MOST_STORED:
            self._fail(group[0], f"contributions to a declared object pass the limit of {MOST_STORED // 1024} KiB")
        elif contribution and identity in self._refused:
            self._fail(group[0], self._refused[identity])
        elif contribution and not self._holds.why_kept(identity):
            extended = self._extended(manifest, body, Provenance(tuple(each.source for each in group), contribution))
            if not earlier or earlier.contribution != contribution:
                self.untried.append(extended)
            return extended
        if earlier and earlier.contribution and self._holds.why_kept(identity):
            try:
                extended = self._extended(manifest, body, earlier)
                if identity in prepare([extended], self._estate, self._bounds, self._catalog).objects:
                    return extended
            except (Disagreement, Problem, TypeError):  # the source has moved on, or the record was spoilt
                pass
        return manifest

    def _extended(self, manifest: Manifest, body: Json, provenance: Provenance) -> Manifest:
        merged = self._annotated(merge(body, provenance.contribution), provenance, {})
        return Manifest(encode(merged), f"{manifest.origin} and spec.forEach", manifest.secrets)

    def _sum(self, group: list[_Output], start: Json) -> Json | None:
        try:
            return reduce(merge, (output.body for output in group), start)
        except Disagreement as error:
            self._fail(group[-1], f"the source or another entry gives {error} another value. Set it in one place")
            return None

    def _annotated(self, body: Json, provenance: Provenance, more: Json) -> Json:
        annotations = {**(body["metadata"].get("annotations") or {}), **more}
        annotations[marker.provenance_key(self._estate)] = provenance.text()
        return body | {"metadata": body["metadata"] | {"annotations": annotations}}

    def _fail(
        self,
        output: _Output,
        complaint: str,
        reason: Reason = Reason.INVALID_MANIFEST,
        would_make: Pattern | None = None,
    ) -> None:
        target, complaint = output.source.target, complaint.removesuffix(".")
        why = f"{output.place} fails for {target}: {complaint}"
        self._holds.stick(output.source.verb, target, why)
        if would_make:
            self._unsure[output.entry, target.namespace] = self._failed_for[would_make] = why
        reference = ObjectRef.of(target, output.target_version)
        message = one_line(f"{output.place}: {complaint}.")
        self._failures.append(Finding(object=reference, reason=reason, message=message))

    def _identity(self, body: Json) -> Identity:
        identity = Identity.of(body)
        resource = self._catalog.preferred.get(identity.group_kind)
        namespace = str(identity.namespace or self._bounds.default_namespace)
        return identity._replace(namespace=namespace if resource is None or resource.namespaced else "")


def _matching(objects: Sequence[Identity], patterns: Mapping[Pattern, str]) -> dict[Identity, str]:
    return {each: one_line(why) for each in objects for pattern, why in patterns.items() if pattern.matches(each)}
