"""What the unlisted directories, `.txn`, `.tables` and `.snap`, have in common."""

import stat

from pyfuse3 import EntryAttributes

from yfs.mount import xattrs
from yfs.mount.inodes import Inode, derived_number
from yfs.mount.nodes import NodeInode, set_size


class Unlisted(Inode):
    """Something that belongs to a directory without being in it, and has its owner and mode."""

    def __init__(self, owner: NodeInode, *names: bytes) -> None:
        """One name is the unlisted directory itself, and two are a file in it."""
        super().__init__(derived_number(owner.view, owner.node_id, *names), len(names) == 1)
        self.owner = owner
        self.context = owner.context
        self.cluster = owner.cluster

    async def attributes(self) -> EntryAttributes:
        attributes = await self.owner.attributes()
        attributes.st_ino = self.number
        attributes.attr_timeout = attributes.entry_timeout = 0
        attributes.st_nlink = 1
        set_size(attributes, 0)
        if not self.is_directory:
            attributes.st_mode = stat.S_IFREG | attributes.st_mode & 0o666
        return attributes

    async def parent_number(self) -> int:
        return self.owner.number

    async def get_xattr(self, name: bytes) -> bytes | None:
        return xattrs.last_error(self.context, self.owner.node_id) if name == xattrs.ERROR else None
