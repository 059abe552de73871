"""Impersonating an account that does not exist succeeds, so its existence is checked here."""

from collections.abc import Callable

from estate.cluster.api import Api
from estate.cluster.triggers import Interest, Triggers
from estate.model.identity import Identity
from estate.model.problem import Problem, Reason
from estate.model.resource import SERVICE_ACCOUNTS


class AccountCheck:
    def __init__(self, api: Api, triggers: Triggers, existing: set[Identity], on_change: Callable[[], None]) -> None:
        """All checks share `existing`. An account is in it only while the check that found it listens for changes."""
        self._api = api
        self._existing = existing
        self._on_change = on_change
        self._listener = triggers.listener(self._changed)
        self._known: Identity | None = None  # it exists, until its trigger says otherwise
        self.missing: Problem | None = None  # as last found

    async def problem(self, account: Identity) -> Problem | None:
        namespace, name = account.namespace, account.name
        if self._known == account:
            return None
        self._forget()
        self._listener.keep({Interest(SERVICE_ACCOUNTS, namespace, name)})
        self._known = account  # first, so that a trigger that fires during the request is not overwritten
        found = False
        try:
            found = account in self._existing or bool(await self._api.find(SERVICE_ACCOUNTS, namespace, name))
        finally:
            if not found:
                self._forget()
        if found:
            self._existing.update([self._known] if self._known else ())
            self.missing = None
            return None
        message = (
            f"The ServiceAccount {namespace}/{name} does not exist. Make it with: "
            f"kubectl -n {namespace} create serviceaccount {name} && "
            f"kubectl -n {namespace} create rolebinding {name} --clusterrole=admin --serviceaccount={namespace}:{name}"
        )
        self.missing = Problem(Reason.SERVICE_ACCOUNT_MISSING, message, permanent=True)
        return self.missing

    def close(self) -> None:
        self._forget()
        self._listener.keep(set())

    def _changed(self) -> None:
        self._forget()
        self._on_change()

    def _forget(self) -> None:
        self._existing.discard(self._known)
        self._known = None
