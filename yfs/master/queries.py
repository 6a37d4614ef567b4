"""Answers the requests that only read a tree. Each answer is bounded in size.

Contents, listings and attributes need `read`. As in YT, passing through a directory needs nothing,
so a directory's own record is open to anyone who knows its name.
"""

from itertools import islice

from yfs.chunks import grants
from yfs.cypress import branches, history, locks, paths
from yfs.cypress.access import Identity, Permission
from yfs.cypress.nodes import Node, NodeType, check_name
from yfs.errors import InvalidRequest, NotFound, NotPermitted, SnapshotExpired
from yfs.ids import TRUNK
from yfs.master import protocol as p
from yfs.master.state import MasterState

_PAGE_ENTRIES = 1024
_PAGE_EXTENTS = 4096
_PAGE_INLINE_BYTES = 1 << 20


class Reader:
    def __init__(self, state: MasterState, identity: Identity, scope: p.Scope) -> None:
        self._state = state
        self._scope = scope
        self.tree = branches.read(state.transactions, scope.transaction, scope.commit, identity)

    def answer(self, query: p.Query[object]) -> object:
        tree = self.tree
        match query:
            case p.Lookup():
                check_name(query.name)
                child = tree.child(query.parent, query.name)
                return child and self._visible(child, query.parent)
            case p.GetNode():
                return self._visible(node := tree.node(query.node), node.parent)
            case p.ReadExtents():
                return self._window(self._use(query.node), query.start)
            case p.Resolve():
                place = paths.resolve(tree, query.path)
                if place.node:
                    self._visible(place.node, place.parent)
                return place
            case p.ListEntries():
                children = tree.children(self._use(query.directory).id, query.after)
                entries = list(islice(children, _PAGE_ENTRIES))
                return p.Listing(entries, is_last=len(entries) < _PAGE_ENTRIES)
            case p.Access():
                return self._access(query)
            case p.GetAttributes():
                return self._readable(query.node), tree.attributes(query.node)
            case p.GetPath():
                return tree.path(self._visible(node := tree.node(query.node), node.parent).id)
            case p.GetGrant():
                return self._grant(query)
            case p.ListLocks():
                return self._locks(self._readable(query.node).id)
            case p.ListRemoved():
                return self._removed(query)
            case p.FindOverwritten():
                return history.overwritten(self._state.store.versions, self._readable(query.node))
            case p.ReadFeed():
                return self._state.feed.read(tree, query.path, query.cursor)
        raise InvalidRequest(f"{type(query).__name__} is not a query")

    def _readable(self, node_id: int) -> Node:
        tree = self.tree
        if not self._scope.commit or tree.identity.is_root:
            return tree.require(Permission.READ, node_id)
        present = branches.read(self._state.transactions, TRUNK, identity=tree.identity)
        return tree.require_readable_still(node_id, present)

    def _visible(self, node: Node, parent: int) -> Node:
        if node.type is NodeType.DIRECTORY or self.tree.may(Permission.READ, parent):
            return node
        return node if self.tree.may(Permission.WRITE, node.id) else self._readable(node.id)

    def _use(self, node_id: int) -> Node:
        node = self._readable(node_id)
        self._state.expiry.note_use(node)
        return node

    def _window(self, node: Node, start: int) -> p.Window:
        window = p.Window(node, start, max(start, node.size), [])
        inline_bytes = 0
        for extent in self.tree.extents(node.id, start):
            window.extents.append(extent)
            inline_bytes += len(extent.data)
            if len(window.extents) == _PAGE_EXTENTS or inline_bytes >= _PAGE_INLINE_BYTES:
                window.stop = extent.end
                break
        return window

    def _access(self, query: p.Access) -> Node:
        place = paths.resolve(self.tree, query.path)
        if not (node := place.node) or place.rest:
            raise NotFound(f"{query.path} does not exist")
        if query.permission is Permission.READ:
            return self._use(node.id)
        state = self._state
        branch = branches.Branch(
            state.transactions, self._scope.transaction, self._scope.prerequisites
        )
        state.expiry.note_use(self.tree.require(query.permission, node.id))
        # What is kept outside Cypress cannot be taken back, but a new node's goes with it.
        if not self._scope.transaction:
            branch.edit(self.tree.identity).lock(node.id, locks.SHARED)
        elif not branch.is_new(node.id):
            raise NotPermitted(
                f"the rows of {node.label} cannot be written inside a transaction, "
                "which could not take them back"
            )
        if query.growth_bytes:
            state.disk.require_room_for_metadata()
        # A copy that is being filled was charged when it was made.
        if query.growth_bytes and not (self._scope.transaction and node.row_set_bytes):
            state.accounts.require_room(node.account, query.growth_bytes)
        return node

    def _grant(self, query: p.GetGrant) -> bytes:
        extent = next(self.tree.extents(self._readable(query.node).id, query.offset), None)
        if not extent or extent.chunk != query.chunk:
            raise SnapshotExpired("the file has changed")
        return grants.sign(self._state.grant_secret, self.tree.identity.user, query.chunk)

    def _locks(self, node_id: int) -> list[p.HeldLock]:
        transactions = self._state.transactions
        held = islice(transactions.locks.on(node_id), _PAGE_ENTRIES)
        pinning = (each for each in transactions.opened_in() if node_id in each.pins)
        return [
            *(p.HeldLock(*lock) for lock in held),
            *(p.HeldLock(each.id, None, is_queued=False) for each in pinning),
        ]

    def _removed(self, query: p.ListRemoved) -> p.Removed:
        found = history.removed(
            self._state.store.versions, self._readable(query.directory).id, query.start
        )
        page = list(islice(found, _PAGE_ENTRIES if query.is_range else 1))
        next_start = page[-1][0] + b"\0" if len(page) == _PAGE_ENTRIES else None
        wanted = [
            former for name, former in page if former and (query.is_range or name == query.start)
        ]
        return p.Removed(wanted, next_start)
