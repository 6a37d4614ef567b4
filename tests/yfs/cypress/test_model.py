"""Two clients and their nested transactions, against dictionaries.

The model knows nothing of locks or overlays. A transaction is a list of steps, and its view is
those steps replayed over its parent's. That replay must never fail, whatever others commit
meanwhile, which is just what the locks are for. Steps name nodes by number, as locks do.
"""

import copy
import random
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.local import LocalCluster, listing

from yfs import errors
from yfs.api.client import Client
from yfs.cypress import mutations as m
from yfs.cypress.extents import inline
from yfs.master import protocol as p
from yfs.master import state, upkeep

PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(tuple)
PICKS = st.integers(0, 11)
DATA = st.sampled_from([b"", b"x", b"yz" * 700, random.Random(1).randbytes(40_000)])


@dataclass(eq=False)
class Branch:
    id: int
    parent: "Branch | None"
    steps: list = field(default_factory=list)

    def view(self):
        nodes = self.parent.view() if self.parent else {1: {}}
        for step in self.steps:
            step(nodes)
        return nodes

    def is_within(self, other):
        return self is other or bool(self.parent and self.parent.is_within(other))


def find(nodes, path):
    node = 1
    for name in path:
        node = nodes[node].get(name) if isinstance(nodes.get(node), dict) else None
    return node


def unfold(nodes, node=1, depth=0):
    assert depth < 50, "a loop"
    content = nodes[node]
    if isinstance(content, bytes):
        return content
    return {name: unfold(nodes, child, depth + 1) for name, child in content.items()}


def below(nodes, node):
    content = nodes[node]
    children = content.values() if isinstance(content, dict) else ()
    return {node}.union(*(below(nodes, child) for child in children))


def spell(path):
    return "//" + "/".join(path)


class Namespace(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.cluster = LocalCluster(Path(self.directory.name))
        self.clients = [self.cluster.connect(), self.cluster.connect()]
        self.clients[0].set("//@undelete_window_seconds", 0)
        self.branches = [Branch(0, None)]
        self.snapshots = []
        self.identities = iter(range(2, 10**6))

    def teardown(self):
        with self.directory:
            assert self.cluster.faults() == []

    def pick(self, number):
        branch = self.branches[number % len(self.branches)]
        return branch, Client(self.clients[number % 2].cypress.within(branch.id))

    def attempt(self, branch, action, step):
        """`step` is None if the model says that the action must be refused."""
        try:
            action()
        except errors.LockConflict:
            assert any(not branch.is_within(other) for other in self.branches)
        except errors.YfsError:
            assert step is None
        else:
            assert step is not None
            branch.steps.append(step)

    def creation(self, nodes, path, content):
        parent, identity = find(nodes, path[:-1]), next(self.identities)
        if not isinstance(nodes.get(parent), dict) or find(nodes, path):
            return None

        def step(nodes):
            assert path[-1] not in nodes[parent]
            nodes[parent][path[-1]], nodes[identity] = identity, copy.copy(content)

        return step

    @rule(pick=PICKS, path=PATHS)
    def mkdir(self, pick, path):
        branch, client = self.pick(pick)
        step = self.creation(branch.view(), path, {})
        self.attempt(branch, lambda: client.create("directory", spell(path)), step)

    @rule(pick=PICKS, path=PATHS, data=DATA, append=st.booleans())
    def write(self, pick, path, data, append):
        branch, client = self.pick(pick)
        node = find(nodes := branch.view(), path)
        step = self.creation(nodes, path, data)
        if isinstance(before := nodes.get(node), bytes):

            def step(nodes):
                assert nodes[node] == before
                nodes[node] = before * append + data

        self.attempt(branch, lambda: client.write_file(spell(path), data, append=append), step)

    @rule(pick=PICKS, path=PATHS, offset=st.sampled_from([0, 1, 1000, 39_999, 50_000]))
    def patch(self, pick, path, offset):
        branch, client = self.pick(pick)
        node = find(nodes := branch.view(), path)
        if isinstance(before := nodes.get(node), bytes):
            after = before[:offset].ljust(offset, b"\0") + b"PATCH" + before[offset + 5 :]
            node_id = client.cypress.node_at(client.locate(spell(path))[1]).id
            write = m.Write(node_id, [inline(offset, b"PATCH")])
            self.attempt(
                branch, lambda: client.cypress.change(write), lambda n: n.update({node: after})
            )

    @rule(pick=PICKS, path=PATHS)
    def remove(self, pick, path):
        branch, client = self.pick(pick)
        nodes = branch.view()
        node, parent = find(nodes, path), find(nodes, path[:-1])
        doomed = node and below(nodes, node)

        def step(nodes):
            assert below(nodes, nodes[parent].pop(path[-1])) == doomed
            for each in doomed:
                del nodes[each]

        self.attempt(branch, lambda: client.remove(spell(path), recursive=True), node and step)

    @rule(pick=PICKS, source=PATHS, to=PATHS)
    def move(self, pick, source, to):
        branch, client = self.pick(pick)
        nodes = branch.view()
        node, old, new = (find(nodes, path) for path in (source, source[:-1], to[:-1]))

        def step(nodes):
            assert to[-1] not in nodes[new]
            assert new not in below(nodes, node)
            nodes[new][to[-1]] = nodes[old].pop(source[-1])

        is_possible = node and self.creation(nodes, to, b"") and new not in below(nodes, node)
        self.attempt(
            branch, lambda: client.move(spell(source), spell(to)), step if is_possible else None
        )

    @rule(pick=PICKS, source=PATHS, to=PATHS)
    def copy_file(self, pick, source, to):
        branch, client = self.pick(pick)
        if isinstance(data := (nodes := branch.view()).get(find(nodes, source)), bytes):
            step = self.creation(nodes, to, data)
            self.attempt(branch, lambda: client.copy(spell(source), spell(to)), step)

    @precondition(lambda self: len(self.branches) < 5)
    @rule(pick=PICKS)
    def begin(self, pick):
        parent, client = self.pick(pick)
        self.branches.append(Branch(client.cypress.begin(timeout_s=3600).id, parent))

    @precondition(lambda self: len(self.branches) > 1)
    @rule(pick=PICKS, commit=st.sampled_from([True, True, False]))
    def end(self, pick, commit):
        branch = self.branches[1 + pick % (len(self.branches) - 1)]
        self.clients[pick % 2].cypress.ask(p.End(branch.id, commit))
        branch.parent.steps += branch.steps * commit
        self.branches = [other for other in self.branches if not other.is_within(branch)]

    @precondition(lambda self: len(self.snapshots) < 2)
    @rule(pick=PICKS)
    def hold_snapshot(self, pick):
        branch, client = self.pick(pick)
        held = client.snapshot()
        self.snapshots.append((held.__enter__(), unfold(branch.view()), held))

    @rule()
    def one_step_of_upkeep(self):
        self.cluster.upkeep.step()

    @rule()
    def collect_garbage(self):
        self.cluster.pass_time(45)

    @rule()
    def restart(self):
        self.cluster.restart()

    @invariant()
    def every_view_matches(self):
        for number, branch in enumerate(self.branches):
            assert listing(self.pick(number)[1]) == unfold(branch.view())
        for snapshot, expected, _ in self.snapshots:
            assert listing(snapshot) == expected


@pytest.mark.parametrize("step_keys", [2, 512])
def test_transactions_behave_as_steps_replayed_at_commit(monkeypatch, step_keys):
    """With tiny steps, committed transactions stay half folded while others work."""
    for module in state, upkeep:
        monkeypatch.setattr(module, "STEP_KEYS", step_keys)
    chosen = settings(
        max_examples=60,
        stateful_step_count=60,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Namespace, settings=chosen)


@pytest.mark.parametrize("seed", range(12))
def test_long_random_histories_behave_so_too(monkeypatch, seed):
    """Hypothesis favours short, simple runs, and folding goes wrong in crowded ones."""
    for module in state, upkeep:
        monkeypatch.setattr(module, "STEP_KEYS", 2)
    machine, rng = Namespace(), random.Random(seed)

    def path():
        return tuple(rng.choices("abc", k=rng.choice([1, 1, 2, 2, 3])))

    actions = [
        *[lambda n: machine.mkdir(n, path())] * 4,
        *[lambda n: machine.write(n, path(), rng.randbytes(rng.choice([1, 40_000])), n > 5)] * 3,
        *[lambda n: machine.move(n, path(), path())] * 5,
        lambda n: machine.patch(n, path(), rng.randrange(50_000)),
        lambda n: machine.remove(n, path()),
        lambda n: machine.copy_file(n, path(), path()),
        *[lambda n: len(machine.branches) < 5 and machine.begin(n)] * 2,
        *[lambda n: len(machine.branches) > 1 and machine.end(n, rng.random() < 0.8)] * 2,
        lambda n: [machine.one_step_of_upkeep, machine.restart, machine.collect_garbage][n // 5](),
    ]
    for _ in range(250):
        rng.choice(actions)(rng.randrange(12))
        machine.every_view_matches()
    machine.teardown()
