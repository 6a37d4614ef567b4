"""The layout of the Cypress store. Numbers are 8 bytes, big-endian.

Versioned, and seen through transactions:

    n <node> .                    the node
    n <node> a <name>             a user attribute, as MessagePack
    n <node> e <name>             a directory entry: the child's id
    n <node> l <parent> <name>    a hard link, beside the name in the record
    n <node> r                    the id of a dynamic table's row set
    n <node> x <end offset>       an extent; keyed by its end, so a forward scan finds any offset
    o <node>                      a node with no name left: since when, in nanoseconds
    e <node>                      a node that expires
    g <node>                      a file that is worth compacting

Versioned:

    t <transaction>               a transaction; the trunk's record is number 0
    w <transaction> <key>         what the transaction wrote at one of the keys above
    b <blob>                      a chunk or row set, with its count of references

Unversioned:

    c <parent> <directory> <transaction>    an open transaction, by where it was begun
    f <transaction>                         an ended one that is not yet cleared away
    k <node> <mode> <transaction>           a lock on a whole node
    j <node> <key> 00 <transaction>         a lock on one child or attribute
    p <node> <commit> <claim> <transaction> a place in the queue for a lock
    q <transaction> <lock>                  the same three, by holder
    z <commit> <blob>                       a blob that lost its last reference then
    Z                                       the bytes of all such blobs
    d <kind> <id>                           a tombstone: its keeper may now delete this
    y <number>                              a recent change, kept while anyone watches
    s <session>                             a client session
    S <name>                                a user or a group
    T <SHA-256>                             a token's user
    A <name>                                an account, with its limits and usage
    C <transaction> <account>               what an open transaction has added or freed
    i                                       the last id block given out
    u                                       the cluster's id
    G                                       the key that signs grants to read chunks
"""

from yfs.store.view import pack

LAYOUT = "cypress 1"

NODES = b"n"
ORPHANS = b"o"
EXPIRING = b"e"
FRAGMENTED = b"g"
TRANSACTIONS = b"t"
OVERLAYS = b"w"
BLOBS = b"b"
OPEN_TRANSACTIONS = b"c"
ENDED_TRANSACTIONS = b"f"
NODE_LOCKS = b"k"
KEY_LOCKS = b"j"
LOCK_QUEUES = b"p"
LOCKS_BY_HOLDER = b"q"
UNREFERENCED = b"z"
UNREFERENCED_BYTES = b"Z"
TOMBSTONES = b"d"
FEED = b"y"
SESSIONS = b"s"
SUBJECTS = b"S"
TOKENS = b"T"
ACCOUNTS = b"A"
CHARGES = b"C"
LAST_ID_BLOCK = b"i"
CLUSTER_ID = b"u"
GRANT_SECRET = b"G"

RECORD = b"."
ATTRIBUTE = b"a"
ENTRY = b"e"
OTHER_NAME = b"l"
ROW_SET = b"r"
EXTENT = b"x"

NODE_PREFIX_BYTES = 10
"""How much of a key is `n <node> <section>`."""


def of_node(node: int, section: bytes, rest: bytes = b"") -> bytes:
    return NODES + pack(node) + section + rest


def section_of(key: bytes) -> bytes:
    """Which part of a node a key holds. Empty for a mark: `o`, `e` or `g`."""
    return key[9:10]
