"""A cluster in virtual time around the pure pruning step. It knows the truth, and judges each action by that.

Our Estate and three others each have a source. Fetches take time and fail, lists fail, deletes are refused, Estates
are suspended, one is created late, rollouts stop, and the operator restarts. Anything may happen between any two steps.
With every other seed we have a parent, and it is that one's head which brings the late Estate.
"""

import random
from dataclasses import dataclass, field, replace

from estate.model.identity import EstateRef
from estate.model.marker import Role
from estate.plan import approval, pruning
from estate.plan.cascade import Contents
from estate.plan.leaving import answer_waiver
from estate.plan.outcome import Action
from estate.plan.parents import Unapplied
from estate.plan.peers import NEVER, Answer, Survey, Unknown, place_of
from estate.plan.prune_facts import Deleting, Enforced, Facts
from estate.plan.prune_state import PruneState, Refusal
from tests.harness.observed import OTHER, SHOP
from tests.harness.pruning import orphan, subject

SPACE, WIDGET = orphan("Namespace", "preview"), orphan("Widget.example.com", "widget")
CHILD, ACCOUNT = orphan("Estate.estate.dev", "child"), orphan("ServiceAccount", "account")
INSIDE, PLAIN = orphan("Secret", "inside"), orphan("ConfigMap", "plain")
OBJECTS = {each.identity: each for each in (SPACE, WIDGET, CHILD, ACCOUNT, INSIDE, PLAIN)}
NEIGHBOUR, LATE, STRANGER = (
    EstateRef("team-a", "neighbour"),
    EstateRef("team-a", "late"),
    EstateRef("team-c", "stranger"),
)
PARENT = EstateRef("home", "parent")
GRACE = 5
SUBJECT = subject(prune={"grace": f"{GRACE}s", "unprotect": ["Namespace"], "allowEmpty": True}, timeout="60s")


@dataclass
class Source:
    """A repository, and what the operator has loaded of it."""

    covers: set
    head: dict = field(default_factory=dict)  # what it declares, and since when
    down: bool = False
    slow: bool = False
    suspended: bool = False
    exists_since: float | None = 0.0
    answer: Answer = field(default_factory=Answer)
    loaded: frozenset | None = None  # the last head that was read
    fetch: tuple | None = None  # when it ends, and with what

    def start_fetch(self, now, chance):
        if self.fetch is None:
            owns = frozenset(self.head)
            answer = Answer(now, doubt=Unknown("down")) if self.down else Answer(now, owns, revision=repr(sorted(owns)))
            took = chance.uniform(3, 40) if self.slow else chance.uniform(0, 0.4)
            self.fetch = now + took, replace(answer, took=took)

    def advance(self, now):
        if self.fetch and self.fetch[0] <= now:
            self.answer, self.fetch = self.fetch[1], None
            self.loaded = self.loaded if self.answer.doubt else self.answer.owns


class Model:
    def __init__(self, seed):
        self.chance, self.now, self.log = random.Random(seed), 1.0, []
        self.sources = {
            SHOP: Source(set(OBJECTS), dict.fromkeys(OBJECTS, 0.0)),
            NEIGHBOUR: Source({PLAIN.identity, WIDGET.identity, SPACE.identity}),
            OTHER: Source({INSIDE.identity, PLAIN.identity}),
            LATE: Source(set(OBJECTS), exists_since=None),
            STRANGER: Source(set(OBJECTS), dict.fromkeys(OBJECTS, 0.0), down=True),
        }
        self.parents = {PARENT: Source(set())} if seed % 2 else {}
        self.members, self.others, self.births = dict(OBJECTS), {}, 0  # `others` exist, and are not ours
        self.released_child, self.deleting, self.rolling_out = False, False, False
        self.refusing, self.lists_fail, self.contents_fail = False, False, False
        self.held_at, self.dropped_at, self.granted = {}, {}, {}  # by UID
        self.deletes, self.decision = 0, None
        self.restart()

    @property
    def every_source(self):
        return self.sources | self.parents

    def run(self, events):
        faults = [self.outage, self.slowness, self.suspension, self.refusal, self.failed_lists, self.restart]
        changes = [self.drop, self.drop, self.revert, self.move, self.poll, self.approve, self.finalizer, self.join]
        for _ in range(events):
            self.happen(
                self.chance.choice([*faults, *changes, *changes, self.late_estate, self.delete_estate, self.rollout])
            )
            self.advance(self.chance.choice([0.01, 0.5, 0.5, 6, 6, 70]))
            for _ in range(self.chance.choice([0, 1, 3, 6])):
                self.step(meanwhile=self.chance.choice([self.revert, self.move, *[None] * 6]))
                self.advance(self.chance.choice([0.01, 0.5]))

    def heal(self):
        self.refusing = self.lists_fail = self.contents_fail = self.rolling_out = False
        for ref, source in self.every_source.items():
            source.down, source.slow, source.suspended = ref == STRANGER, False, False
        self.advance(70)
        for _ in range(2):
            for source in self.every_source.values():
                source.start_fetch(self.now, self.chance)
            self.advance(0.5)
        for _ in range(60):
            self.join(), self.finalizer(), self.step(), self.advance(0.5)
            if not any(each.hold is None or each.hold.until for each in self.decision.departures):
                self.join(), self.finalizer(), self.step()
                if not any(each.hold is None or each.hold.until for each in self.decision.departures):
                    break
        reported = {each.identity: each.hold and each.hold.reason for each in self.decision.to_approve}
        orphans = self.members.keys() - (() if self.deleting else self.sources[SHOP].head.keys())
        if INSIDE.identity in self.members.keys() - orphans:  # nobody in the model joins what we still declare
            orphans -= {each.identity for each in self.decision.departures if each.hold and each.hold.claimers}
        assert reported.keys() == orphans, f"an orphan neither left nor awaits approval: {self.decision.departures}"
        assert set(reported.values()) <= {"Protected", "Ordered"} and not (self.deleting and reported)

    # What can happen

    def happen(self, event):
        self.log.append(f"{self.now:.2f} {event.__name__} {event() or ''}")

    def drop(self):
        dropped = self.chance.sample(sorted(OBJECTS), self.chance.choice([1, 2, 4]))
        self.sources[SHOP].head = {i: at for i, at in self.sources[SHOP].head.items() if i not in dropped}
        self.sources[SHOP].start_fetch(self.now, self.chance)
        return dropped

    def revert(self):
        """Like the next, a commit that nothing announces."""
        return self.commit(SHOP)

    def move(self):
        return self.commit(self.chance.choice([NEIGHBOUR, OTHER, LATE]))

    def commit(self, ref):
        source = self.sources[ref]
        identity = self.chance.choice(sorted(source.covers))
        if ref == SHOP or source.head.pop(identity, None) is None:
            source.head.setdefault(identity, self.now)
        return ref, identity

    def poll(self):
        if not (source := self.any_source()).suspended:
            source.start_fetch(self.now, self.chance)

    def outage(self):
        source = self.any_source()
        source.down = not source.down and self.chance.random() < 0.5

    def slowness(self):
        source = self.any_source()
        source.slow = not source.slow and self.chance.random() < 0.5

    def suspension(self):
        source = self.every_source[self.chance.choice([NEIGHBOUR, OTHER, *self.parents])]
        source.suspended = not source.suspended

    def refusal(self):
        self.refusing = not self.refusing

    def rollout(self):
        self.rolling_out = not self.rolling_out and self.chance.random() < 0.5

    def failed_lists(self):
        self.lists_fail, self.contents_fail = self.chance.random() < 0.3, self.chance.random() < 0.3

    def restart(self):
        self.state, self.enforced, self.refusals, self.contents = PruneState(), None, {}, None
        self.listed_at, self.known = NEVER, [NEIGHBOUR, OTHER, STRANGER]
        for source in self.every_source.values():
            source.answer, source.loaded, source.fetch = Answer(), None, None
        self.sources[SHOP].start_fetch(self.now, self.chance)

    def late_estate(self):
        """The watch misses it, so only a list finds it."""
        if self.parents:
            self.parents[PARENT].head.setdefault(LATE.identity, self.now)
        elif self.sources[LATE].exists_since is None:
            self.sources[LATE].exists_since = self.now

    def delete_estate(self):
        self.deleting |= self.chance.random() < 0.2

    def approve(self):
        if self.decision and not self.deleting and (waiting := self.decision.to_approve):
            grants = approval.propose("uid", "r", None, map(approval.change_of, waiting)).grants()
            self.state = self.state.granting(grants)
            for uid, grant in grants.items():
                self.granted[uid] = self.granted.get(uid, frozenset()) | grant.waives

    def finalizer(self):
        self.members = {identity: live for identity, live in self.members.items() if live.deleted_at is None}

    def join(self):
        """Another Estate joins one of our orphans, and we withdraw. Or the parent applies its child."""
        if self.is_child_due() and not self.parents[PARENT].suspended:
            self.sources[LATE].exists_since = self.now
            self.known.append(LATE)
        ours = () if self.deleting else self.enforced or ()
        for ref in (ref for ref in self.known if ref != STRANGER and not self.sources[ref].suspended):
            owns = self.sources[ref].answer.owns
            for identity in owns & self.members.keys() - set(ours):
                self.others[identity] = replace(self.members.pop(identity), estates={NEIGHBOUR: Role.OWNER})
            for live in [live for identity, live in self.others.items() if identity in owns]:
                self.others[live.identity] = replace(live, estates={**live.estates, ref: Role.OWNER})

    def is_child_due(self):
        return self.sources[LATE].exists_since is None and any(each.loaded for each in self.parents.values())

    def any_source(self):
        return self.every_source[self.chance.choice([SHOP, NEIGHBOUR, OTHER, LATE, *self.parents])]

    def advance(self, seconds):
        self.now += seconds
        for source in self.every_source.values():
            source.advance(self.now)

    # The operator

    def step(self, meanwhile=None):
        """It plans from the head that was loaded, and `meanwhile` lands and is loaded before the step."""
        own = self.sources[SHOP]
        if own.loaded is None and not self.deleting:
            return own.start_fetch(self.now, self.chance)
        if not self.deleting and own.loaded != self.enforced:
            self.apply(own.loaded)
        if meanwhile:
            self.happen(meanwhile)
            self.happen(self.poll)
            self.advance(0.4)
        self.decision = decision = pruning.step(self.state, self.facts(), self.now)
        self.state, self.refusals = decision.state, {}
        for each in decision.departures:
            self.dropped_at.setdefault(uid := each.orphan.live.uid, self.now)
            if self.rolling_out and not self.deleting:
                self.dropped_at[uid] = self.now
            failed = each.hold and "(down" in each.hold.message
            if each.hold and (failed or not (each.hold.asking or each.hold.reason == "Unconfirmed")):
                self.held_at[uid] = self.now
                if uid in self.granted:
                    self.granted[uid] -= set(map(answer_waiver, self.every_source))
        self.log.append((self.now, decision))
        self.answer(decision.questions)
        for departure in decision.actions:
            self.act(departure)
        return None

    def apply(self, declared):
        for identity in declared - self.members.keys():
            self.births += 1
            self.others.pop(identity, None)
            self.members[identity] = replace(OBJECTS[identity], uid=f"uid-{self.births}")
        uids = {self.members[identity].uid for identity in declared}
        for record in (self.held_at, self.dropped_at, self.granted):
            for uid in uids:
                record.pop(uid, None)
        self.released_child &= CHILD.identity not in declared
        self.enforced, self.state = declared, self.state.accepting(uids, 0, 0)

    def facts(self):
        declared = frozenset() if self.deleting else self.enforced
        found = [live for identity, live in self.members.items() if identity not in declared]
        joiners = {place_of(i): [ref for ref in self.known if i in self.sources[ref].covers] for i in OBJECTS}
        peers = Survey(joiners, {ref: self.sources[ref].answer for ref in self.known}, {OTHER: joiners.keys()})
        unapplied = Unapplied({LATE.namespace, ""}) if self.is_child_due() else Unapplied()
        of_parents = {ref: replace(each.answer, unapplied=unapplied) for ref, each in self.parents.items()}
        peers = replace(peers, parents={SHOP: list(self.parents)}, of_parents=of_parents)
        child = self.released_child or any(live.identity == CHILD.identity for live in found)
        if self.contents is None or self.contents.as_of < self.now - 1:
            self.list_contents()
        return Facts(
            SUBJECT,
            Deleting() if self.deleting else Enforced(repr(sorted(declared)), rolling_out=self.rolling_out),
            found,
            source=self.sources[SHOP].answer,
            peers=peers,
            listed_at=self.listed_at,
            children={CHILD.identity: [ACCOUNT.identity]} if child else {},
            contents={SPACE.identity: replace(self.contents, declared=declared & {INSIDE.identity})},
            refusals=self.refusals,
        )

    def list_contents(self):
        inside = self.members.get(INSIDE.identity) or self.others.get(INSIDE.identity)
        listed = [inside] if inside and not self.contents_fail else []
        self.contents = Contents(self.now, listed, ["Secret"] * self.contents_fail, estates=[NEIGHBOUR])

    def answer(self, questions):
        for ref, since in (*questions.pending.items(), *questions.standing.items()):
            if (source := self.every_source[ref]).answer.as_of < since or source.answer.doubt:
                source.start_fetch(self.now, self.chance)
        if questions.since > NEVER:
            self.list_contents()
            if not self.lists_fail:
                self.listed_at = self.now
                self.known = [
                    ref for ref, each in self.sources.items() if ref != SHOP and each.exists_since is not None
                ]

    def act(self, departure):
        live = departure.orphan.live
        if departure.verb is Action.DELETE:
            self.judge(live)
        if self.refusing:
            self.refusals[live.uid], self.held_at[live.uid] = Refusal(departure.verb, False, "no"), self.now
        elif departure.verb is Action.RELEASE:
            self.others[live.identity] = replace(self.members.pop(live.identity), estates={}, prune_disabled=False)
            self.released_child |= live.identity == CHILD.identity
            self.contents = None
        else:
            self.deletes, self.contents = self.deletes + 1, None
            self.members[live.identity] = replace(live, deleted_at=self.now, finalizers=("example.com/slow",))
            if live.identity not in (WIDGET.identity, CHILD.identity):
                del self.members[live.identity]

    def judge(self, live):
        """A commit that landed after the orphan was last held may have come after the last ask."""
        identity, waived = live.identity, self.granted.get(live.uid, frozenset())
        last_held = self.held_at.get(live.uid, self.dropped_at[live.uid])
        assert self.deleting or self.now >= self.dropped_at[live.uid] + GRACE, f"{identity} had no grace"
        assert identity != CHILD.identity or live.uid in self.granted, f"{identity} is protected"
        for ref, source in self.sources.items():
            exists = source.exists_since is not None and source.exists_since < last_held
            if exists and ref != STRANGER and not (ref == SHOP and self.deleting) and identity in source.covers:
                known = (ref == SHOP or ref in self.known) and identity in source.answer.owns
                # A prompt source must have been asked just now, also if a slow one kept the orphan waiting.
                asked_since = self.now - 10 if source.answer.took < 1 and not waived else NEVER
                declared = source.head.get(identity, self.now) < max(last_held, asked_since)
                excused = answer_waiver(ref) in waived
                assert not (known or declared) or (excused and not (known and ref != SHOP)), (
                    f"{ref} declares {identity}"
                )
        if self.parents and not waived & {answer_waiver(PARENT), answer_waiver(LATE)}:
            commits = self.parents[PARENT].head.get(LATE.identity), self.sources[LATE].head.get(identity)
            assert None in commits or max(commits) >= last_held, f"the parent's child declares {identity}"
        orphans = {i: m for i, m in self.members.items() if self.deleting or i not in self.enforced}
        if identity not in (WIDGET.identity, CHILD.identity):
            assert WIDGET.identity not in orphans or "order" in waived, f"{identity} went before the custom resource"
        if identity == ACCOUNT.identity and (self.released_child or CHILD.identity in orphans):
            assert str(CHILD.identity) in waived, "the child lost its account"
        if identity == SPACE.identity and not any(each.startswith("Secret") for each in waived):
            assert not self.contents.unlisted, "the Namespace was not listed whole"
            assert INSIDE.identity not in self.members, "the Namespace took a member with it"
            assert INSIDE.identity not in self.others or self.is_news(INSIDE), "the Namespace took another's object"

    def is_news(self, inside):
        """It changed hands after the last list."""
        return any(live.identity == inside.identity and SHOP in live.estates for live in self.contents.objects)

    def story(self):
        def line(entry):
            if isinstance(entry, str):
                return entry
            fates = (f"{d.identity.name}:{d.verb}:{d.hold.reason if d.hold else 'free'}" for d in entry[1].departures)
            return f"{entry[0]:.2f}   step {' '.join(fates)}"

        return "\n".join(map(line, self.log[-60:]))
