"""How an orphan leaves: first its verb, then the guards that may hold it. In both lists the first match wins."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from estate.model import marker
from estate.model.identity import EstateRef, Identity
from estate.model.marker import Role
from estate.model.observed import Observed
from estate.model.schema import seconds
from estate.plan.order import comes_with_its_namespace
from estate.plan.outcome import Action
from estate.plan.policy import termination
from estate.plan.protection import is_protected
from estate.plan.scope import NAMESPACE
from estate.plan.subject import Subject

SYSTEM_NAMESPACES = frozenset({"default", "kube-system", "kube-public", "kube-node-lease"})
NEEDS_APPROVAL = frozenset({"EmptySource", "OverLimit", "Protected", "AwaitingApproval", "Ordered", "Unconfirmed"})
_ANSWER = "answer of "
NOT_LEAVING = frozenset({"FinalizerBlocked", "Terminating", "OutOfScope", "Policy", "TargetUnknown", "Owned"})


@dataclass(frozen=True, slots=True)
class Grant:
    """What an approval allows for one orphan."""

    verb: Action
    waives: frozenset[str] = frozenset()  # the evidence that the approved plan was known to lack

    def after(self, hold: "Hold") -> "Grant":
        """The delete stays approved, but what was unknown then may be known by the next attempt."""
        if hold.reason in ("Claimed", "Refused"):
            return Grant(self.verb)
        return self if hold.asking else self.without_answers()

    def without_answers(self) -> "Grant":
        return Grant(self.verb, frozenset(each for each in self.waives if not each.startswith(_ANSWER)))


@dataclass(frozen=True, slots=True)
class Orphan:
    """A member that is no longer declared, or a stray, with what was found out about it."""

    live: Observed
    since: float
    stray: bool = False
    other_owners: Sequence[EstateRef] = ()
    may_be_shared: bool = False  # also by an Estate that has lost its label, and so may be a contributor
    lifeline: bool = False  # the Estate's account, or RBAC that grants it
    kept: str | None = None  # why forEach cannot tell whether it is still wanted
    mentioned_by: Identity | None = None  # an object whose contested field names it
    predates: bool = False  # it is older than what a rollback undoes
    claimed_by: Sequence[EstateRef] = ()
    spared: bool = False  # an Estate that could take it declares it as a hook, or as never to be applied
    grant: Grant | None = None
    follows: bool = False  # its owner is to be deleted, or has gone

    def is_approved(self, verb: Action) -> bool:
        return self.grant is not None and self.grant.verb in (verb, Action.DELETE)

    def waived(self, verb: Action) -> frozenset[str]:
        return self.grant.waives if self.grant and self.is_approved(verb) else frozenset()


@dataclass(frozen=True, slots=True)
class Situation:
    subject: Subject
    now: float
    verb: str  # policy.orphans, or what stands in for it while the Estate is being deleted
    limit: int = 0
    leaving: int = 0
    empty_source: bool = False
    incomplete: bool = False  # an apply of the current revision failed
    superseded: bool = False  # a newer revision is refused, or is waiting
    unproven: bool = False  # the current revision is rolled back unless it becomes healthy
    rolling_out: bool = False  # it has waves or hooks to come


@dataclass(frozen=True, slots=True)
class Hold:
    reason: str
    message: str
    until: float | None = None  # when to look again, if no event will say so
    waives: frozenset[str] = frozenset()  # what approving it would do without
    lasting: bool = False  # waiting will not end it, so an Estate that is being deleted releases the object
    endless: bool = False  # an Estate that is being deleted waits for its cause anyway, so no time-out ends it
    asking: bool = False  # it only waits for the answers of a round that has just begun
    for_inputs: frozenset[str] = frozenset()  # those of its causes that are doubts about variables or values
    for_child: bool = False  # it only waits for a child Estate that is about to go
    for_follower: bool = False  # it waits for a custom resource that is to go with its owner
    is_late: bool = False  # that was found once all were judged, so it holds no other orphan in turn
    claimers: Sequence[EstateRef] = ()  # the Estates whose join it waits for


@dataclass(frozen=True, slots=True)
class Departure:
    orphan: Orphan
    verb: Action
    hold: Hold | None
    waivers: frozenset[str] = frozenset()  # that approving it would grant, for what goes with it
    instead_of: Hold | None = None  # the hold that the Estate's deletion has turned into this release
    unanswered: Sequence[EstateRef] = ()  # sharers that a withdrawal has stopped waiting for
    owns: Sequence[Identity] = ()  # what the garbage collector would, or might, delete after it
    given_up: Sequence[Identity] = ()  # of that and of its contents, what stays unless it is approved
    unlisted: Sequence[str] = ()  # the kinds in which it may own more
    excused: frozenset[str] = frozenset()  # the doubts about variables or values that wait for this departure

    @property
    def identity(self) -> Identity:
        return self.orphan.live.identity


def released_on_request(orphan: Orphan, at: Situation) -> Action | None:
    return Action.RELEASE if at.verb == "Release" or orphan.live.prune_disabled else None


def released_as_hook(orphan: Orphan, at: Situation) -> Action | None:
    """A member that has become a hook. No Estate claims a hook, and Helm and Argo CD do not prune one."""
    return Action.RELEASE if orphan.live.is_hook else None


def released_as_spared(orphan: Orphan, at: Situation) -> Action | None:
    """Another Estate may count on it, and yet be no owner that a withdrawal could leave it to."""
    return Action.RELEASE if (orphan.spared or orphan.may_be_shared) and is_last_owner(orphan, at) else None


def released_as_lifeline(orphan: Orphan, at: Situation) -> Action | None:
    identity, ref = orphan.live.identity, at.subject.ref
    vital_namespaces = SYSTEM_NAMESPACES | {at.subject.operator_namespace, ref.namespace}
    vital = identity == ref.identity or (identity.group_kind == NAMESPACE and identity.name in vital_namespaces)
    return Action.RELEASE if vital or orphan.lifeline else None


def withdrawn_from_others(orphan: Orphan, at: Situation) -> Action | None:
    alone = is_last_owner(orphan, at) and not comes_with_its_namespace(orphan.live.identity)
    return None if alone else Action.WITHDRAW


# Otherwise Delete.
VERBS = (released_on_request, released_as_hook, released_as_spared, released_as_lifeline, withdrawn_from_others)


def terminating(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    return Hold(*termination(orphan.live)) if orphan.live.deleted_at is not None else None


def out_of_scope(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    objection = at.subject.bounds.objection(orphan.live.identity)
    return Hold("OutOfScope", f"left alone, because {objection}", lasting=True) if objection else None


def policy(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    if at.verb == "Report" and not orphan.stray:
        return Hold("Policy", "no longer declared; set spec.policy.orphans to Delete or Release to let it go")
    return None


def target_unknown(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    return Hold("TargetUnknown", orphan.kept) if orphan.kept else None


def owned(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    owners = orphan.live.foreign_owners(at.subject.holder.manager)
    if verb is Action.DELETE and owners:
        return Hold("Owned", f"{owners[0].kind} {owners[0].name} owns it now; {_OR_RELEASE}", lasting=True)
    return None


def rolling_out(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    return Hold("RollingOut", "it stays until the rollout has ended") if at.rolling_out else None


def apply_incomplete(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    if at.superseded:
        return Hold("ApplyIncomplete", "nothing leaves until the latest revision is applied")
    if verb is Action.DELETE and at.incomplete:
        return Hold("ApplyIncomplete", "it may still be needed, because another object of this revision is not applied")
    if verb is Action.DELETE and orphan.mentioned_by:
        return Hold("ApplyIncomplete", f"a contested field of {orphan.mentioned_by} still names it")
    return None


def claimed(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    if orphan.claimed_by and is_last_owner(orphan, at):
        message = f"the Estate {orphan.claimed_by[0]} declares it; it is handed over once that one has joined"
        return Hold("Claimed", message, claimers=orphan.claimed_by)
    return None


def awaiting_health(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    return Hold("AwaitingHealth", "it stays for a rollback until this revision is healthy") if at.unproven else None


def empty_source(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    if at.empty_source and not at.subject.spec.prune.allow_empty and not orphan.is_approved(verb):
        return Hold("EmptySource", f"the source has no objects; {APPROVE}, or set spec.prune.allowEmpty")
    return None


def over_limit(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    if at.leaving > at.limit and not orphan.is_approved(verb):
        return Hold("OverLimit", f"{at.leaving} objects would leave and the limit is {at.limit}; {APPROVE}")
    return None


def protected(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    unapproved = verb is Action.DELETE and not orphan.is_approved(verb)
    if unapproved and is_protected(orphan.live.identity, at.subject.spec.prune):
        return Hold("Protected", f"its kind is protected; {APPROVE}, or {_OR_RELEASE}", lasting=True)
    return None


def awaiting_approval(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    if (orphan.stray or at.subject.spec.approval == "Manual") and not orphan.is_approved(verb):
        why = "it is a stray" if orphan.stray else "approval is Manual"
        return Hold("AwaitingApproval", f"{why}; {_FATE[verb]} once the plan is approved")
    return None


def older_than_the_rollback(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    if verb is Action.DELETE and orphan.predates and not orphan.is_approved(verb):
        return Hold("AwaitingApproval", f"it existed before the revision that was rolled back; {APPROVE}")
    return None


def grace(orphan: Orphan, verb: Action, at: Situation) -> Hold | None:
    period = at.subject.spec.prune.grace
    if at.now < (end := orphan.since + seconds(period)):
        return Hold("Grace", f"{_FATE[verb]} after {period}, unless it is declared again", end)
    return None


Guard = Callable[[Orphan, Action, Situation], Hold | None]

GUARDS: tuple[Guard, ...] = (
    terminating,
    out_of_scope,
    policy,
    target_unknown,
    owned,
    rolling_out,
    apply_incomplete,
    claimed,
    awaiting_health,
    empty_source,
    over_limit,
    protected,
    awaiting_approval,
    older_than_the_rollback,
    grace,
)
GUARDS_ON_DELETION: tuple[Guard, ...] = (out_of_scope, owned, protected)

_FATE = {Action.DELETE: "it is deleted", Action.WITHDRAW: "our fields go from it", Action.RELEASE: "it is released"}
APPROVE = "approve the plan if that is meant"
_OR_RELEASE = f"annotate it with {marker.PRUNE}=disabled to release it"


def answer_waiver(estate: EstateRef, *, children: bool = False) -> str:
    """To do without our own children is not to do without our source."""
    return f"{_ANSWER}{'the children of ' * children}{estate}"


def is_last_owner(orphan: Orphan, at: Situation) -> bool:
    """Once its last owner has gone, by a release too, another Estate can no longer join."""
    return not orphan.other_owners and orphan.live.role(at.subject.ref) is not Role.CONTRIBUTOR


def default_limit(members: int) -> int:
    return max(10, members // 2)


def is_leaving(departure: Departure) -> bool:
    hold = departure.hold
    return hold is None or hold.reason not in NOT_LEAVING or (hold.reason == "Owned" and departure.orphan.follows)


def departure(orphan: Orphan, at: Situation, guards: Sequence[Guard]) -> Departure:
    rules = () if orphan.stray else VERBS
    verb = next(filter(None, (rule(orphan, at) for rule in rules)), Action.DELETE)
    return Departure(orphan, verb, next(filter(None, (guard(orphan, verb, at) for guard in guards)), None))


def departures(orphans: Collection[Orphan], at: Situation) -> list[Departure]:
    uncounted = [departure(orphan, at, GUARDS) for orphan in orphans]
    counted = replace(at, leaving=sum(is_leaving(each) and not each.orphan.stray for each in uncounted))
    if counted.leaving <= at.limit:
        return uncounted
    return [departure(orphan, at if orphan.stray else counted, GUARDS) for orphan in orphans]
