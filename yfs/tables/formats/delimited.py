"""CSV, and TSV, which is a table's text under a header.

A file is read twice, in blocks of whole rows: once to choose each column's spelling, and once to
convert it. Arrow only splits the cells. Its own inference looks at one block, and would turn 00123
into 123. What `write_csv` and `write_tsv` write reads back unchanged under the same schema.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from yfs.errors import InvalidRow
from yfs.tables.formats.cells import Block, DelimitedFile
from yfs.tables.formats.layout import SEPARATORS
from yfs.tables.formats.scalars import concat, found, is_text, join_lines
from yfs.tables.formats.spellings import DOUBTFUL_POINT, SPELLINGS, choose, spellings_of
from yfs.tables.formats.text import render
from yfs.tables.formats.values import to_cells
from yfs.tables.schema import check_columns, conform, convert_column, table_schema

_MISLEADING_NAME = re.compile(rb'[%s"\r\n]|^\s|\s$|^sep=|^\xef\xbb\xbf' % SEPARATORS)


def read_delimited(
    source: BinaryIO, schema: pa.Schema | None, *, quoted: bool
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """CSV if `quoted`, and otherwise TSV."""
    file = DelimitedFile(source, quoted=quoted)
    known = list(SPELLINGS)
    if not quoted or file.layout.dialect.separator == b",":
        known.remove(DOUBTFUL_POINT)
    if schema is None:
        if not quoted:
            _refuse_csv(file.names)
        candidates = [known] * len(file.names)
    else:
        check_columns(file.names, schema)
        candidates = [spellings_of(schema.field(name).type, known) for name in file.names]
    spellings = choose(candidates, lambda: file.scan(file.cells))
    columns = list(zip(file.names, spellings, strict=True))
    if schema is None:
        schema = table_schema(pa.schema([(name, s.inferred_type) for name, s in columns]))

    def convert(block: Block) -> pa.RecordBatch:
        place = partial(file.place, block)
        arrays = [
            convert_column(spelling.read, cells, schema.field(name), place)
            for (name, spelling), cells in zip(columns, file.cells(block), strict=True)
        ]
        return conform(pa.record_batch(arrays, names=file.names), schema)

    return schema, filter(len, file.scan(convert))


def write_csv(sink: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    names = [name.encode() for name in schema.names]
    if any(map(_MISLEADING_NAME.search, names)):
        names = [b'"%s"' % name.replace(b'"', b'""') for name in names]
    sink.write(b",".join(names) + b"\n")
    # With no comma on the line, a reader could take another separator for the file's own.
    separators = b"," if len(schema) > 1 else SEPARATORS
    for batch in batches:
        columns = [
            _quote(to_cells(column), separators)
            if is_text(column.type) or pa.types.is_nested(column.type)
            else to_cells(column)
            for column in batch.columns
        ]
        sink.write(join_lines(columns, b",", null=""))


def write_tsv(sink: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    header = pa.record_batch({name: [name] for name in schema.names})
    for batch in itertools.chain([header], batches):
        sink.write(render(batch))


def _refuse_csv(names: list[str]) -> None:
    """Read as TSV, these files would give one column, or keep all their quotes."""
    unsplit = len(names) == 1 and re.search("[,;]", names[0])
    if unsplit or all(re.fullmatch('".*"', name) for name in names):
        raise InvalidRow("the header is CSV, since TSV has tabs and no quotes; import it as csv")


def _quote(cells: pa.Array, separators: bytes) -> pa.Array:
    """An empty cell needs quotes too, since without them it is null."""
    needed = pc.invert(pc.binary_length(cells).cast(pa.bool_()))
    if specials := found(cells, separators + b'"\r\n'):
        needed = pc.or_(needed, pc.match_substring_regex(cells, f"[{specials.decode()}]"))
    if not needed.true_count:
        return cells
    doubled = pc.replace_substring(cells, '"', '""') if b'"' in specials else cells
    return pc.if_else(needed, concat(b'"', doubled, b'"'), cells)
