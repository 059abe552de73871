"""Impersonating an account that does not exist succeeds, so its existence is checked here."""

from estate.cluster.api import Api
from estate.cluster.triggers import Interest
from estate.controllers.estate.state import Tracked
from estate.model.identity import Identity
from estate.model.problem import Problem, Reason
from estate.model.resource import SERVICE_ACCOUNTS


async def missing_account(api: Api, tracked: Tracked, account: Identity) -> Problem | None:
    namespace, name = account.namespace, account.name
    if tracked.known_account == name:
        return None
    tracked.account_listener.keep({Interest(SERVICE_ACCOUNTS, namespace, name)})
    tracked.known_account = name  # first, so that a trigger that fires while we look is not overwritten
    found = None
    try:
        found = await api.find(SERVICE_ACCOUNTS, namespace, name)
    finally:
        if not found:
            tracked.known_account = None
    if found:
        return None
    message = (
        f"The ServiceAccount {namespace}/{name} does not exist. Make it with: "
        f"kubectl -n {namespace} create serviceaccount {name} && "
        f"kubectl -n {namespace} create rolebinding {name} --clusterrole=admin --serviceaccount={namespace}:{name}"
    )
    return Problem(Reason.SERVICE_ACCOUNT_MISSING, message, permanent=True)
