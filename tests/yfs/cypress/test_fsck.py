"""Each kind of damage that is planted in the store is reported."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from support.local import LocalCluster

from yfs.cypress import fsck, keys
from yfs.cypress.extents import encode_extent, inline
from yfs.cypress.nodes import decode_node, encode_node
from yfs.errors import Damaged
from yfs.store.view import pack


@pytest.fixture
def victim(tmp_path):
    cluster = LocalCluster(tmp_path)
    client = cluster.connect()
    client.write_file("//d/sub/f", b"x" * 100_000, recursive=True)
    assert cluster.faults() == []
    paths = {"d": "//d", "sub": "//d/sub", "f": "//d/sub/f"}
    ids = {name: int(client.get(f"{path}/@id"), 16) for name, path in paths.items()}
    store, chunk = cluster.store, int(cluster.chunk_files()[0][:16], 16)

    def put(key, value):
        store.run(lambda: store.versions.put(key, value))

    def edit(node, **fields):
        old = decode_node(store.run(lambda: store.versions.get(record(node))))
        put(record(node), encode_node(replace(old, **fields)))

    return SimpleNamespace(cluster=cluster, put=put, edit=edit, chunk=chunk, **ids)


def record(node):
    return keys.of_node(node, keys.RECORD)


def entry(node, name):
    return keys.of_node(node, keys.ENTRY, name)


def extent(node, end):
    return keys.of_node(node, keys.EXTENT, pack(end))


DAMAGE = {
    "has 1 links, but counts 2": lambda v: v.edit(v.f, links=2),
    "has 1 entries, but counts 5": lambda v: v.edit(v.sub, size=5),
    "do not fit its size": lambda v: v.edit(v.f, size=5),
    "rows and attributes, but counts": lambda v: v.edit(v.f, attribute_count=1),
    "is not in the parent that it names": lambda v: v.edit(v.sub, parent=1 << 40),
    "is in a loop": lambda v: v.edit(v.d, parent=v.sub),
    "account 'root' has": lambda v: v.edit(v.f, account="other"),
    "has no name": lambda v: v.put(entry(v.sub, b"f"), None),
    "has a name, but does not exist": lambda v: v.put(entry(v.d, b"ghost"), pack(1 << 40)),
    "has keys, but no record": lambda v: v.put(record(v.sub), None),
    "is marked as removed": lambda v: v.put(keys.ORPHANS + pack(v.f), pack(1)),
    "overlap": lambda v: v.put(extent(v.f, 3), encode_extent(inline(0, b"abc"))),
    "has 0 references, but counts 1": lambda v: v.put(extent(v.f, 100_000), None),
    "not in the ledger": lambda v: v.put(keys.BLOBS + pack(v.chunk), None),
}


@pytest.mark.parametrize("report", DAMAGE)
def test_damage_is_reported(victim, report):
    DAMAGE[report](victim)
    assert report in "\n".join(faults_in_store(victim.cluster))


def faults_in_store(cluster):
    accounts = cluster.store.run(cluster.state.accounts.all)
    with cluster.upkeep.pins.pin() as snapshot:
        return list(fsck.check(snapshot, accounts))


def test_a_record_that_cannot_be_decoded_is_reported(victim):
    victim.put(record(victim.f), b"\xc1")
    assert f"{victim.f:016x}" in "\n".join(faults_in_store(victim.cluster))


def test_a_chunk_that_is_in_use_and_missing_is_found(victim):
    victim.cluster.chunks.delete(victim.chunk)
    with pytest.raises(Damaged):
        victim.cluster.faults()
