"""Mounts' caches against the master's leases, in simulated time."""

import heapq
import random
from itertools import count

import pytest

from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.tree import Facts
from yfs.ids import TRUNK
from yfs.master import leases
from yfs.master import protocol as p
from yfs.master.leases import EVERYTHING, LEASE_TTL_S, Leases
from yfs.mount.cache import Cache

NODES = range(1, 5)
SEEDS = range(40)
CALM_FROM_S, END_S = 150, 220


class World:
    """A master reduced to its leases and a revision for each node. Messages are events."""

    def __init__(self, seed=0):
        self.rng = random.Random(seed)
        self.now = 1.0
        self.revisions = dict.fromkeys(NODES, 1)
        self.mounts = [Mount(self, session) for session in (1, 2, 3)]
        self.waiting, self.waits_s, self.hits = [], [], []
        self._events, self._order, self._generations = [], count(), count(1)
        self.leases = Leases(self._generations.__next__)

    def turn(self, call):
        """Answer a call as the master's turn does. Return the answer and what it waits for."""
        holder = self.leases.holder(call.session, self.now)
        facts_as_of, replies, debts = holder.issued if holder else 0, [], []
        for scope, request in call.requests:
            if isinstance(request, p.Change):
                (node,) = request.mutations
                self.revisions[node] += 1
                debts += self.leases.recall([node], self.now, holder if scope.is_leased else None)
            else:
                node = request.node
            facts = Facts({node: Node(node, NodeType.FILE, revision=self.revisions[node])})
            replies.append(p.Reply(b"", facts=facts if scope.is_leased else None))
            if holder and scope.is_leased:
                self.leases.grant(
                    holder, [node, scope.transaction] if scope.transaction else [node]
                )
        answer = p.Answer(replies, facts_as_of, holder.outstanding() if holder else None)
        return answer, [debt for debt in debts if debt.holder is not holder]

    def after(self, delay_s, action):
        heapq.heappush(self._events, (self.now + delay_s, next(self._order), action))

    def send(self, action):
        is_slow = self.now < CALM_FROM_S and self.rng.random() < 0.08
        self.after(self.rng.uniform(0, self.rng.choice([1, 1, 14]) if is_slow else 0.1), action)

    def restart_master(self):
        self.leases = Leases(self._generations.__next__)
        for mount in self.mounts:
            self.leases.renew(mount.session, 0, 0, self.now)
        orphans, self.waiting = self.waiting, []
        for *_, finish in orphans:
            finish(is_lost=True)

    def run(self):
        for mount in self.mounts:
            mount.keep_renewing()
            mount.keep_calling()
            for _ in range(3):
                self.after(self.rng.uniform(0, CALM_FROM_S), mount.freeze)
        for _ in range(2):
            self.after(self.rng.uniform(0, CALM_FROM_S), self.restart_master)
        while self.now < END_S:
            self.now, _, action = heapq.heappop(self._events)
            action()
            for entry in list(self.waiting):
                since, debts, finish = entry
                if all(debt.is_settled(self.now) for debt in debts):
                    self.waiting.remove(entry)
                    self.waits_s.append(self.now - since)
                    finish(is_lost=False)
            for mount in self.mounts:
                mount.check()
        return self


class Mount:
    def __init__(self, world, session):
        self.world, self.session = world, session
        self.forgotten = []
        self.cache = Cache(lambda: world.now, self.forgotten.extend)
        self.least_revisions = dict.fromkeys(NODES, 1)
        self.frozen_until = self.answered_at = 0

    def check(self):
        for node, least in self.least_revisions.items():
            if cached := self.cache.node(TRUNK, node):
                assert cached.revision >= least, f"mount {self.session} at {self.world.now:.2f} s"
                self.world.hits.append(self.world.now)

    def freeze(self):
        self.frozen_until = self.world.now + self.world.rng.choice([1, 8, 12, 25])

    def when_awake(self, action):
        if self.world.now < self.frozen_until:
            pause_s = self.frozen_until - self.world.now + self.world.rng.uniform(0.001, 0.01)
            self.world.after(pause_s, lambda: self.when_awake(action))
        else:
            action()

    def renewal(self):
        """Return the master's half of a renewal, which returns the mount's half."""
        world, asked_at = self.world, self.world.now
        known = self.cache.generation, self.cache.acknowledged

        def arrive():
            recall = world.leases.renew(self.session, *known, world.now).outstanding()
            return lambda: self.cache.renewed(recall, asked_at)

        return arrive

    def keep_renewing(self):
        world, arrive = self.world, self.renewal()

        def at_master():
            receive = arrive()
            world.send(lambda: self.when_awake(lambda: (receive(), self.keep_renewing())))

        world.send(at_master)

    def keep_calling(self):
        world, rng = self.world, self.world.rng
        requests = [
            (p.Scope(is_leased=rng.random() < 0.85), rng.choice([change, p.GetNode, p.GetNode])(n))
            for n in rng.choices(NODES, k=rng.choice([1, 1, 2]))
        ]
        call = p.Call(self.session, 0, requests)

        def at_master():
            answer, debts = world.turn(call)
            changed = [r.mutations[0] for _, r in requests if isinstance(r, p.Change)]
            written = {node: world.revisions[node] for node in changed}

            def finish(is_lost):
                for other in world.mounts:
                    if other is not self and not is_lost:
                        other.require(written)
                heard = None if is_lost or rng.random() < 0.03 else answer
                world.send(lambda: self.when_awake(lambda: receive(heard, written)))

            world.waiting.append((world.now, debts, finish))
            for debt in debts:  # Wake the master when a silent holder runs out.
                world.after(debt.holder.expires_at - world.now + 0.001, lambda: None)

        def receive(answer, written):
            self.cache.answered(call, answer)
            self.require(written)
            self.answered_at = world.now
            world.after(rng.expovariate(4), self.keep_calling)

        world.send(at_master)

    def require(self, revisions):
        for node, revision in revisions.items():
            self.least_revisions[node] = max(self.least_revisions[node], revision)

    def ask(self, request, transaction=TRUNK):
        """Let the master answer at once. Return the debts, and how to deliver the answer."""
        call = p.Call(self.session, 0, [(p.Scope(transaction, is_leased=True), request)])
        answer, debts = self.world.turn(call)
        return debts, lambda: self.cache.answered(call, answer)

    def read(self, node, transaction=TRUNK):
        self.ask(p.GetNode(node), transaction)[1]()

    def renew(self):
        self.renewal()()()


def change(node):
    return p.Change([node])


@pytest.fixture
def world():
    """The first mount has node 1 cached, and every mount's renewals are up to date."""
    world = World()
    for mount in world.mounts * 2:
        mount.renew()
    world.mounts[0].read(1)
    assert world.mounts[0].cache.node(TRUNK, 1)
    return world


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cache_serves_the_old_value_once_a_change_has_settled(seed):
    world = World(seed).run()
    assert max(world.hits) > END_S - 5
    assert min(mount.answered_at for mount in world.mounts) > END_S - 5


def test_no_change_waits_longer_than_one_lease():
    waits_s = {seed: max(World(seed).run().waits_s) for seed in SEEDS[:10]}
    assert {seed: wait_s for seed, wait_s in waits_s.items() if wait_s > LEASE_TTL_S + 0.01} == {}


def test_a_frozen_holder_distrusts_its_cache_before_the_change_goes_ahead(world):
    reader, writer, _ = world.mounts
    (debt,), _ = writer.ask(change(1))
    world.now += LEASE_TTL_S - 0.01
    assert (reader.cache.node(TRUNK, 1), debt.is_settled(world.now)) == (None, False)
    world.now += 0.02
    assert debt.is_settled(world.now)
    reader.renew()
    assert reader.cache.node(TRUNK, 1) is None


def test_a_holder_that_renews_but_hears_no_replies_delays_a_change_by_one_lease(world):
    reader, writer, _ = world.mounts
    (debt,), _ = writer.ask(change(1))
    for _ in range(3):
        world.now += LEASE_TTL_S / 2
        reader.renewal()()
    assert reader.cache.node(TRUNK, 1) is None
    assert debt.is_settled(world.now)


def test_a_change_waits_until_the_kernel_has_forgotten_and_the_master_has_heard(world):
    reader, writer, _ = world.mounts
    reader.read(2)
    reader.forgotten.clear()
    (first,), _ = writer.ask(change(1))
    (second,), _ = writer.ask(change(1))
    reader.renew()
    assert (reader.forgotten, first.is_settled(world.now)) == ([1], False)
    assert not second.is_settled(world.now)
    reader.renew()
    assert (first.is_settled(world.now), second.is_settled(world.now)) == (True, True)
    assert reader.cache.node(TRUNK, 2)


def test_facts_that_a_recall_has_overtaken_are_not_kept(world):
    reader, writer, _ = world.mounts
    _, deliver = reader.ask(p.GetNode(2))
    writer.ask(change(2))
    reader.renew()
    deliver()
    assert reader.cache.node(TRUNK, 2) is None


def test_a_restarted_master_waits_until_each_mount_has_forgotten_everything(world):
    reader, writer, _ = world.mounts
    reader.forgotten.clear()
    world.restart_master()
    debts, _ = writer.ask(change(1))
    assert [debt.is_settled(world.now) for debt in debts] == [False, False]
    for mount in world.mounts * 2:
        mount.renew()
    assert [debt.is_settled(world.now) for debt in debts] == [True, True]
    assert set(reader.forgotten) == {EVERYTHING}


def test_a_mount_that_leaves_owes_nothing(world):
    (debt,), _ = world.mounts[1].ask(change(1))
    world.leases.release(1)
    assert debt.is_settled(world.now)


def test_a_mounts_own_change_shows_through_in_its_transactions(world):
    mount = world.mounts[0]
    mount.read(1, transaction=77)
    mount.ask(change(1))[1]()
    assert (mount.cache.node(TRUNK, 1).revision, mount.cache.node(77, 1)) == (2, None)
    assert mount.cache.is_open(77)
    world.leases.recall([77], world.now)
    mount.renew()
    assert not mount.cache.is_open(77)


def test_the_limit_on_leases_bounds_the_cache(world, monkeypatch):
    monkeypatch.setattr(leases, "MAX_LEASES", 40)
    mount = world.mounts[0]
    world.revisions = dict.fromkeys(range(1, 201), 1)
    for node in world.revisions:
        mount.read(node)
    cached = [node for node in world.revisions if mount.cache.node(TRUNK, node)]
    assert cached == list(range(161, 201))


def test_a_name_is_known_to_be_free_only_if_asked_for_or_the_listing_is_whole(world):
    cache = world.mounts[0].cache
    call = p.Call(1, 0, [(p.Scope(is_leased=True), p.GetNode(9))])

    def learn(entries):
        answer, _ = world.turn(p.Call(1, 0, []))
        facts = Facts({9: Node(9, NodeType.DIRECTORY, size=2)}, {9: entries})
        answer.replies = [p.Reply(b"", facts=facts)]
        cache.answered(call, answer)
        return [cache.child_id(TRUNK, 9, name) for name in (b"a", b"b", b"x")], cache.names(
            TRUNK, 9
        )

    assert learn({b"b": 11, b"x": 0}) == ([None, 11, 0], None)
    assert learn({b"x": 12}) == ([0, 11, 12], [b"b", b"x"])
