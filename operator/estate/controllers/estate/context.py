"""What the steps of one pass share."""

from dataclasses import dataclass, field

from estate.controllers.estate.applied import Memory
from estate.controllers.estate.services import Services
from estate.controllers.estate.state import Tracked
from estate.controllers.estate.status import Reporter
from estate.engine.actor import Actor
from estate.engine.peers import Peers
from estate.engine.revision import Revision
from estate.model import marker
from estate.model.estate import Estate
from estate.model.identity import Identity
from estate.plan import approval
from estate.plan.conditions import count
from estate.plan.outcome import Action
from estate.plan.report import Report


@dataclass
class Pass:
    world: Services
    reporter: Reporter
    tracked: Tracked
    estate: Estate  # as it stood when the pass began
    actor: Actor
    report: Report = field(default_factory=Report)
    deadlines: list[float] = field(default_factory=list)  # when something will fall due with no event to say so
    actions: list[tuple[Action, Identity]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.memory: Memory = self.tracked.memory
        self.peers = Peers(self.actor, self.world.registry)

    def approved(self, revision: Revision, changes: list[approval.ProposedChange]) -> approval.Proposal | None:
        """Returns the proposal if the Estate's annotation approves it, and spends it. Otherwise it is published."""
        proposal = approval.propose(self.estate.uid, revision.name, self.memory.spent_approval, changes)
        if proposal is None or self.estate.annotations.get(marker.APPROVE, "").strip() != proposal.digest:
            self.report.proposal = proposal
            return None
        self.memory.spent_approval = proposal.digest
        self.reporter.event(self.estate, "Approved", f"Running {count(len(changes), 'change')} of {proposal.digest}")
        return proposal
