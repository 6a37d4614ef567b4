"""The client's methods that read and write files and tables. They take rich paths."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Any, BinaryIO, Literal, TextIO, overload

from yfs.api import file_objects, rich
from yfs.api.base import Located
from yfs.client import subtrees
from yfs.client.cypress import Cypress
from yfs.client.files import CHUNK_BYTES, read_blocks
from yfs.client.locate import PathLike
from yfs.cypress import mutations as m
from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.cypress.paths import Path
from yfs.disk import Bytes
from yfs.errors import AlreadyExists, InvalidRequest, IsADirectory
from yfs.tables import kinds

if TYPE_CHECKING:
    import pyarrow as pa


class ContentMethods(Located):
    @overload
    def open(
        self, path: PathLike, mode: Literal["rb", "wb", "ab", "xb"], *, recursive: bool = ...
    ) -> BinaryIO: ...

    @overload
    def open(
        self,
        path: PathLike,
        mode: Literal["r", "w", "a", "x"] = ...,
        *,
        encoding: str = ...,
        recursive: bool = ...,
    ) -> TextIO: ...

    def open(
        self, path: PathLike, mode: str = "r", *, encoding: str = "utf-8", recursive: bool = False
    ) -> IO[Any]:
        """Open a file. A reader can seek in one snapshot; what a writer wrote appears at close."""
        if (action := mode.removesuffix("b")) not in ("r", "w", "a", "x"):
            raise InvalidRequest(f"{mode!r} is not a mode; use r, w, a or x, with or without b")
        text_encoding = None if mode.endswith("b") else encoding
        cypress, where, append = self._locate_whole(path, action == "a")
        if action == "r":
            with ExitStack() as stack:
                snapshot = stack.enter_context(cypress.snapshot())
                node = _file(snapshot.node_at(where), where)
                return file_objects.reader(snapshot, node, stack.pop_all().close, text_encoding)

        def plan() -> tuple[list[m.Mutation], int]:
            if not (place := cypress.resolve(where)).node:
                creations, node = cypress.creation(where, place, NodeType.FILE, recursive)
                return creations, node.id
            if action == "x":
                raise AlreadyExists(f"{where} already exists")
            node = _file(place.node, where)
            return [] if append else [m.Truncate(node.id, 0)], node.id

        plan()  # So that a mistake shows before anything is uploaded.
        return file_objects.writer(cypress, plan, text_encoding)

    def read_file(self, path: PathLike) -> bytes:
        return b"".join(self.stream_file(path))

    def stream_file(self, path: PathLike) -> Iterator[Bytes]:
        """Yield a file's bytes in blocks, from one snapshot."""
        wanted = rich.parse(path)
        cypress, where = self.locate(wanted.path)
        with cypress.snapshot() as snapshot:
            node = _file(snapshot.node_at(where), where)
            if wanted.columns is not None:
                raise InvalidRequest(f"{where} is a file, which has no columns")
            for each in wanted.ranges or [kinds.Range(None, None)]:
                start, stop = each.indexes(node.size, f"{where} is a file")
                yield from read_blocks(snapshot, node, start, stop=stop)

    def write_file(
        self,
        path: PathLike,
        data: Bytes | BinaryIO,
        *,
        append: bool = False,
        recursive: bool = False,
    ) -> None:
        """Create or replace a file, or append to it. Readers see all of `data` or none."""
        with self.open(path, "ab" if append else "wb", recursive=recursive) as file:
            if isinstance(data, bytes | bytearray | memoryview):
                file.write(data)
            else:
                shutil.copyfileobj(data, file, CHUNK_BYTES)

    def concatenate(
        self, sources: Sequence[PathLike], destination: PathLike, *, append: bool = False
    ) -> None:
        """Join files, or static tables of one schema, sharing their chunks."""
        wanted = rich.parse(destination)
        if not sources or wanted.columns or wanted.ranges:
            raise InvalidRequest("concatenate needs at least one source, and a whole destination")
        cypress, (target, *origins) = self._locate_together(wanted.path, *sources)
        with (
            cypress.snapshot() as snapshot,
            subtrees.atomically(cypress, f"concatenate {target}") as changes,
        ):
            nodes = [snapshot.node_at(origin) for origin in origins]
            like = nodes[0]
            if not (node := (place := snapshot.resolve(target)).node):
                fields = {"kind": like.kind, "schema": like.schema}
                creations, node = cypress.creation(target, place, like.type, False, **fields)
                changes.add(creations)
            elif not (append or wanted.append):
                emptied = m.WriteRows(node.id, like.schema, [], append=False)
                changes.add([emptied if like.kind else m.Truncate(node.id, 0)])
            changes.add(m.Concatenate(node.id, each.id, snapshot.scope.commit) for each in nodes)

    def read_table(self, path: PathLike) -> "pa.RecordBatchReader":
        """Return one snapshot of a table as an Arrow stream, which pandas and DuckDB accept."""
        import pyarrow as pa

        return pa.RecordBatchReader.from_batches(*self._rows(path))

    def export_table(self, path: PathLike, sink: BinaryIO, format: str = "text") -> None:
        from yfs.tables import transfer

        transfer.export(*self._rows(path), sink, format)

    def write_table(
        self, path: PathLike, rows: Any, *, append: bool = False, recursive: bool = False
    ) -> None:
        """Write anything that offers an Arrow stream. A table that exists keeps its schema."""
        import pyarrow as pa

        from yfs.tables import transfer
        from yfs.tables.schema import parse_schema, table_schema

        stream = pa.RecordBatchReader.from_stream(rows)
        cypress, node, first, append = self._table_to_write(path, append, recursive)
        schema = parse_schema(node.schema) if node.schema else table_schema(stream.schema)
        transfer.store(cypress, node, schema, stream, append=append, first=first)

    def import_table(
        self,
        path: PathLike,
        source: BinaryIO,
        format: str = "text",
        *,
        schema: str | None = None,
        append: bool = False,
        recursive: bool = False,
    ) -> None:
        """Write rows that are in a format. With no `schema`, use the table's, or else infer one."""
        from yfs.tables import transfer
        from yfs.tables.schema import parse_schema

        cypress, node, first, append = self._table_to_write(path, append, recursive)
        schema = schema or node.schema
        with transfer.parse(source, format, parse_schema(schema) if schema else None) as rows:
            transfer.store(cypress, node, *rows, append=append, first=first)

    def _rows(self, path: PathLike) -> tuple["pa.Schema", Iterator["pa.RecordBatch"]]:
        from yfs.tables import transfer

        wanted = rich.parse(path)
        cypress, where = self.locate(wanted.path)
        return transfer.select(cypress, where, wanted.columns, wanted.ranges)

    def _table_to_write(
        self, path: PathLike, append: bool, recursive: bool
    ) -> tuple[Cypress, Node, list[m.Mutation], bool]:
        """Return a table, the mutations that make it if it is new, and whether to append."""
        cypress, where, append = self._locate_whole(path, append)
        if node := (place := cypress.resolve(where)).node:
            kinds.kind_of(node)
            return cypress, node, [], append
        first, node = cypress.creation(where, place, NodeType.TABLE, recursive, kind=STATIC)
        return cypress, node, first, False

    def _locate_whole(self, path: PathLike, append: bool) -> tuple[Cypress, Path, bool]:
        wanted = rich.parse(path)
        if wanted.columns is not None or wanted.ranges is not None:
            raise InvalidRequest(
                f"{path}: columns and ranges are for reading; in a name, write \\[ and \\{{"
            )
        return *self.locate(wanted.path), append or wanted.append


def _file(node: Node, where: Path) -> Node:
    if node.type is NodeType.DIRECTORY:
        raise IsADirectory(f"{where} is a directory")
    if node.type not in (NodeType.FILE, NodeType.DOCUMENT):
        raise InvalidRequest(f"{where} is a {node.type}, not a file")
    return node
