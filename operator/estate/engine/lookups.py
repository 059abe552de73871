"""Answers a chart's `lookup` as the Estate's account. Each question is asked once, so a render sees one state."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence

import orjson

from estate.cluster.api import Selection
from estate.cluster.errors import ApiError
from estate.engine.client import MemberClient
from estate.model.content import Lookup
from estate.model.identity import Identity
from estate.model.json import Json, encode
from estate.model.observed import HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE, Observed
from estate.model.problem import Problem, Reason
from estate.model.resource import Resource
from estate.plan.chart_render import lookup_id
from estate.plan.masking import mask, one_line, values_of
from estate.plan.order import is_custom
from estate.plan.subject import Subject
from estate.plan.takeovers import data_digest
from estate.render import limits
from estate.render.secrecy import leaves

_PAGE = 50  # a page is in memory before its size is known


class AccountLookups:
    """Raises Problem. Only the server's own word counts as "it does not exist"."""

    def __init__(
        self,
        subject: Subject,
        client: MemberClient,
        release: str,
        hidden: Collection[str] = (),
        *,
        no_account: Problem | None = None,
        unseen: Callable[[Observed], bool] = lambda _: False,
        stand_in: Callable[[Identity], Json | None] = lambda _: None,
    ) -> None:
        """The lookups with an id in `hidden` find nothing. `stand_in` gives a member that is missing."""
        self.answers: dict[Lookup, str] = {}  # a digest of each
        self.secrets_read: dict[Identity, str] = {}  # a digest of the data of each
        self.not_found = set(hidden)
        self.found: list[Observed] = []
        self.has_stood_in = False
        self._unseen = unseen
        self._release = release
        self._subject = subject
        self._client = client
        self._no_account = no_account
        self._stand_in = stand_in
        self._bodies: dict[Lookup, bytes | None] = {}
        self._requests = self._size = 0
        self._refreshed = False

    async def kinds(self, api_version: str) -> Sequence[Resource]:
        discovery = self._client.discovery

        def known() -> list[Resource]:
            return [each for each in discovery.catalog.versions.values() if each.api_version == api_version]

        if lookup_id(api_version) in self.not_found:
            return []
        group = api_version.rpartition("/")[0]
        if (is_custom(group) or not known()) and not self._refreshed:  # a CRD may be a moment old
            try:
                await discovery.refresh()
                self._refreshed = True
            except ApiError as error:
                raise _failed(Reason.SOURCE_UNAVAILABLE, f"the cluster's kinds could not be read: {error}.") from None
        if group in discovery.catalog.stale:
            raise _failed(Reason.SOURCE_UNAVAILABLE, f"the server of {group} does not answer. Mend its APIService.")
        if not known():
            self._count(requests=1)
            self.not_found.add(lookup_id(api_version))
        return known()

    async def read(self, lookup: Lookup) -> bytes | None:
        if lookup not in self._bodies:
            key = lookup_id(lookup.resource.path(lookup.namespace, lookup.name))
            body = None if key in self.not_found else await self._find(lookup)
            if body is None or (not lookup.name and not body["items"]):
                self.not_found.add(key)
            if body is None and not lookup.name:
                body = _as_list(lookup.resource, [])
            if body and lookup.name and lookup.resource.group_kind == ("", "Secret"):
                self.secrets_read[Identity("", "Secret", *lookup[1:])] = data_digest(body)
            self._bodies[lookup] = text = encode(body) if body else None
            self.answers[lookup] = hashlib.sha256(text or b"").hexdigest()
        return self._bodies[lookup]

    def secrets(self) -> Iterator[str]:
        """All that was read, but for the names that the chart asked for, and the labels of its own objects."""
        for lookup, text in list(self._bodies.items()):
            answer = orjson.loads(text or b"{}")
            for body in filter(None, [answer] if lookup.name else answer["items"]):
                own = Observed.of(body).role(self._subject.ref)
                for mark in (HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE):
                    (body["metadata"].get("annotations") or {}).pop(mark, None)
                known = {"managedFields", "generation", "resourceVersion", *["labels"] * bool(own)}
                known |= {field for field in ("name", "namespace") if own or getattr(lookup, field)}
                yield from leaves([value for field, value in body.pop("metadata").items() if field not in known])
                if lookup.resource.group_kind == ("", "Secret"):
                    yield from values_of(body)
                else:
                    yield from leaves({**body, "apiVersion": None, "kind": None})

    async def _find(self, lookup: Lookup) -> Json | None:
        resource, namespace, name = lookup
        if (answer := await self._ask(lookup)) is None:
            answer = self._stand_in(Identity(*resource.group_kind, namespace, name))
            self.has_stood_in |= answer is not None
            return answer and self._as_helms(answer)
        typed = {"apiVersion": resource.api_version, "kind": resource.kind}  # a list's items lack these
        found = [(body, Observed.of(typed | body)) for body in ([answer] if name else answer["items"])]
        self.found += (each for _, each in found)
        ref = self._subject.ref
        seen = [self._as_helms(body) if each.role(ref) else body for body, each in found if not self._unseen(each)]
        return next(iter(seen), None) if name else _as_list(resource, seen)

    def _as_helms(self, member: Json) -> Json:
        """Charts tell their own objects from others' by the marks that Helm would have put on them."""
        metadata, (namespace, _, name) = member["metadata"], self._release.partition("/")
        marks = {HELM_RELEASE_NAME: name, HELM_RELEASE_NAMESPACE: namespace}
        metadata["annotations"] = (metadata.get("annotations") or {}) | marks
        metadata["labels"] = (metadata.get("labels") or {}) | {"app.kubernetes.io/managed-by": "Helm"}
        return member

    async def _ask(self, lookup: Lookup) -> Json | None:
        resource, namespace, name = lookup
        if self._no_account:  # impersonating it would succeed
            raise _failed(self._no_account.reason, self._no_account.message)
        try:
            if name:
                self._count(requests=1)
                body = await self._client.account.get(resource, namespace, name)
                self._count(size=len(encode(body)))
                return body
            items = []
            async for page in self._client.account.pages(resource, Selection(namespace), _PAGE):
                self._count(requests=1, size=len(encode(page)))
                items += page["items"]
            return _as_list(resource, items)
        except ApiError as error:
            raise self._explain(lookup, error) from None

    def _count(self, requests: int = 0, size: int = 0) -> None:
        self._requests, self._size = self._requests + requests, self._size + size
        if self._requests > limits.LOOKUP_REQUESTS or self._size > limits.LOOKUP_BYTES:
            limit = f"{limits.LOOKUP_REQUESTS} requests and {limits.LOOKUP_BYTES // limits.MIB} MiB"
            raise _failed(Reason.INVALID_MANIFEST, f"the chart passes the limit of {limit}. Have it look up less.")

    def _explain(self, lookup: Lookup, error: ApiError) -> Problem:
        resource, account, secrets = lookup.resource, self._subject.account, set(self.secrets())
        namespace, name = (mask(each, secrets) for each in lookup[1:])  # an earlier answer may have given them
        verb = "get" if name else "list"
        what = f"{resource.kind} {'/'.join(filter(None, [namespace, name]))}" if name else f"every {resource.kind}"
        what += f" in {namespace}" if namespace and not name else ""
        if error.code != 403:
            cause = mask(error.message, secrets).rstrip(".")
            return _failed(Reason.SOURCE_UNAVAILABLE, f"{what} could not be read: {cause}. It is tried again.")
        plural = f"{resource.plural}.{resource.group}".rstrip(".")
        role = f"a Role in {namespace}" if namespace else "a ClusterRole"
        return _failed(
            Reason.FORBIDDEN,
            f"the ServiceAccount {account.namespace}/{account.name} may not {verb} {what}. Bind it to {role} that "
            f"allows `{verb}` on {plural}, or set the chart's values so that it does not ask.",
        )


def _as_list(resource: Resource, items: list[Json]) -> Json:
    return {"apiVersion": resource.api_version, "kind": f"{resource.kind}List", "metadata": {}, "items": items}


def _failed(reason: Reason, message: str) -> Problem:
    return Problem(reason, one_line(message))
