"""Matches the annotation estate.dev/approve with a plan."""

from estate.model import marker
from estate.model.estate import Estate
from estate.plan.approval import Proposal, ProposedChange, propose


class Approvals:
    def __init__(self, spent: str | None) -> None:
        self.spent = spent  # the digest that last ran

    def offer(self, estate: Estate, revision: str, changes: list[ProposedChange]) -> tuple[Proposal | None, bool]:
        """The plan, and whether it is approved. An approval is spent by that."""
        proposal = propose(estate.uid, revision, self.spent, changes)
        if proposal is None or estate.annotations.get(marker.APPROVE, "").strip() != proposal.digest:
            return proposal, False
        self.spent = proposal.digest
        return proposal, True
