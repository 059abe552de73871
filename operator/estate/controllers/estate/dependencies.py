"""`dependsOn`: a new revision waits until the Estates that it names are Ready."""

from estate.cluster.api import Api
from estate.cluster.errors import ApiError
from estate.engine.peers import Peers
from estate.model.estate import Estate
from estate.model.identity import EstateRef
from estate.model.problem import Problem, Reason
from estate.model.resource import ESTATES
from estate.model.spec import Spec
from estate.plan.subject import Subject


async def unmet(subject: Subject, account: Api, peers: Peers) -> Problem | None:
    seen: dict[EstateRef, Estate | Problem] = {}

    async def cycle_from(path: list[EstateRef], spec: Spec) -> list[EstateRef] | None:
        for ref in _named(path[-1], spec):
            if ref == subject.ref:
                return [*path, ref]
            if ref not in seen:
                found = seen[ref] = await _read(subject, account, peers, ref)
                behind = found.spec if isinstance(found, Estate) else None
                if isinstance(behind, Spec) and (cycle := await cycle_from([*path, ref], behind)):
                    return cycle
        return None

    if cycle := await cycle_from([subject.ref], subject.spec):
        message = f"spec.dependsOn makes a cycle: {' -> '.join(map(str, cycle))}. Remove one of these links."
        return Problem(Reason.DEPENDENCY_NOT_READY, message, permanent=True)
    for ref in _named(subject.ref, subject.spec):
        found = seen[ref]
        if isinstance(found, Problem):
            return found
        if not found.ready:
            return Problem(Reason.DEPENDENCY_NOT_READY, f"Waiting for the Estate {ref} to be Ready.")
    return None


def _named(estate: EstateRef, spec: Spec) -> list[EstateRef]:
    return [EstateRef(each.namespace or estate.namespace, each.name) for each in spec.depends_on]


async def _read(subject: Subject, account: Api, peers: Peers, ref: EstateRef) -> Estate | Problem:
    peers.watch([ref])
    found = peers.directory.estates.get(ref)
    if ref.namespace != subject.ref.namespace:
        try:
            body = await account.get(ESTATES, *ref)
        except ApiError as error:
            if error.code != 403:
                raise
            return Problem(Reason.FORBIDDEN, f"spec.dependsOn: {error}. Grant that to the account.")
        found = Estate.of(body) if body else None
    missing = f"Waiting for the Estate {ref}, which does not exist. Create it, or correct spec.dependsOn."
    return found or Problem(Reason.DEPENDENCY_NOT_READY, missing)
