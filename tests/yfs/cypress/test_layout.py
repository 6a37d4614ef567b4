"""Records are stored as arrays, so the order of their fields is part of the store's layout."""

import pytest

from yfs.cypress import keys
from yfs.cypress.accounts import Account
from yfs.cypress.ledger import Blob
from yfs.cypress.nodes import Node
from yfs.cypress.transactions import Transaction
from yfs.master.sessions import Process, Session

FIELDS_IN_LAYOUT_1 = {
    Node: """
        id type parent name mode uid gid links size filled_bytes created_ns accessed_ns
        modified_ns changed_ns revision waste_bytes overwritten_by last_writer layout
        attribute_count attribute_bytes owner account is_hard_linked was_scratch is_frozen
        snapshots target device kind schema row_count row_set row_set_bytes acl
        inherit_acl expires_ns idle_timeout_ns
    """,
    Transaction: """
        id parent timeout_s title directory name session prerequisites user spoiled_by
        started_ns state unfolded dependents pins
    """,
    Blob: """
        kind size_bytes references released_at
    """,
    Account: """
        name parent disk_limit_bytes node_limit committed reserved
    """,
    Session: """
        process user blocks
    """,
    Process: """
        pid machine started roles mount_point
    """,
}


@pytest.mark.parametrize("record", FIELDS_IN_LAYOUT_1)
def test_fields_are_added_only_at_the_end_unless_the_layout_changes(record):
    fields = tuple(FIELDS_IN_LAYOUT_1[record].split())
    assert keys.LAYOUT == "cypress 1"
    assert record.__struct_fields__[: len(fields)] == fields
