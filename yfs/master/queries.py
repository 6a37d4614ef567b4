"""Answers the requests that only read a tree. Each answer is bounded in size."""

from itertools import islice

from yfs.cypress import paths
from yfs.cypress.namespace import check_name
from yfs.cypress.tree import Tree
from yfs.master import protocol as p

_PAGE_ENTRIES = 1024
_PAGE_EXTENTS = 4096
_PAGE_INLINE_BYTES = 1 << 20

Query = (
    p.Resolve | p.GetNode | p.Lookup | p.ListEntries | p.ReadExtents | p.GetAttributes | p.GetPath
)


def answer(tree: Tree, query: Query) -> object:
    match query:
        case p.Lookup():
            check_name(query.name)
            return tree.child(query.parent, query.name)
        case p.GetNode():
            return tree.node(query.node)
        case p.ReadExtents():
            return _window(tree, query)
        case p.Resolve():
            return paths.resolve(tree, query.names, follow_last=query.follow_last)
        case p.ListEntries():
            entries = list(islice(tree.children(query.directory, query.after), _PAGE_ENTRIES))
            return p.Listing(entries, is_last=len(entries) < _PAGE_ENTRIES)
        case p.GetAttributes():
            return tree.node(query.node), tree.attributes(query.node)
        case p.GetPath():
            return tree.path(query.node)


def _window(tree: Tree, query: p.ReadExtents) -> p.Window:
    node = tree.node(query.node)
    window = p.Window(node, query.start, max(query.start, node.size), [])
    inline_bytes = 0
    for extent in tree.extents(node.id, query.start):
        window.extents.append(extent)
        inline_bytes += len(extent.data)
        if len(window.extents) == _PAGE_EXTENTS or inline_bytes >= _PAGE_INLINE_BYTES:
            window.stop = extent.end
            break
    return window
