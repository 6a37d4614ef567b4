"""One attempt at a job, inside a worker.

The input is written to a local file, which is both `$YFS_INPUT` and stdin. The output is consumed
as it comes: into a shuffle file, or into a nameless node in the attempt's transaction, which the
operation later joins to the others without copying.
"""

import os
import re
import shutil
import signal
from collections.abc import Iterator
from typing import BinaryIO

from mapreduce import shell, shuffle
from mapreduce.inputs import read_slice
from mapreduce.orders import Failed, Order, Outcome, Slice, Succeeded, ToCypress
from yfs.client.connection import Connection
from yfs.client.cypress import Cypress
from yfs.client.files import Upload
from yfs.cypress import mutations as m
from yfs.cypress.nodes import STATIC, NodeType
from yfs.disk import Bytes, sync_directory
from yfs.errors import InvalidRequest, InvalidRow, YfsError
from yfs.ids import format_id
from yfs.master.protocol import Scope
from yfs.tables import transfer
from yfs.tables.schema import parse_schema

# Nothing can be made under this, whereas an empty `$YFS_ROOT/x` would be a file in the host's root.
_NO_ROOT = b"/dev/null/YFS_ROOT-needs-FUSE"
_READ_BYTES = 1 << 20
_GREP = re.compile(rb"\b[efz]?grep\b")


def run(connection: Connection, order: Order) -> Outcome:
    attempt = _Attempt(Cypress(connection, Scope(order.transaction)), order)
    try:
        return attempt.run()
    except InvalidRow as error:
        return Failed(f"its output does not fit the table: {error}", attempt.stderr, is_final=True)
    except YfsError as error:
        return Failed(str(error), attempt.stderr, is_final=isinstance(error, InvalidRequest))
    except OSError as error:
        return Failed(str(error), attempt.stderr)
    finally:
        shutil.rmtree(attempt.sandbox, ignore_errors=True)


class _Attempt:
    def __init__(self, cypress: Cypress, order: Order) -> None:
        self._cypress = cypress
        self._order = order
        self._job = order.job
        self.sandbox = os.path.join(order.directory, b"sandbox")
        self._work = os.path.join(self.sandbox, b"work")
        self._input = os.path.join(self.sandbox, b"input")
        self.stderr = b""

    def run(self) -> Outcome:
        shutil.copytree(os.fsdecode(self._order.files), os.fsdecode(self._work))
        with open(self._input, "w+b") as stdin:
            stdin.writelines(self._read_input())
            if self._job.may_skip and not stdin.tell():
                return Succeeded()
            stdin.seek(0)
            if self._job.command is None:
                return self._store_output(stdin)
            return self._run_command(self._job.command, stdin)

    def _read_input(self) -> Iterator[Bytes]:
        if isinstance(self._job.input, Slice):
            return read_slice(self._cypress.connection, self._job.input)
        return shuffle.read_sorted(self._job.input.shares, self.sandbox)

    def _run_command(self, text: bytes, stdin: BinaryIO) -> Outcome:
        command = None
        try:
            with shell.running(text, stdin, self._work, self._environment()) as command:
                output = self._store_output(command.stdout)
                status = command.wait()
        finally:
            self.stderr = command.stderr() if command else b""
        if status not in (0, *self._order.ok_exits):
            hint = _hint(text, status, self.stderr)
            return Failed(f"it exited with status {status}{hint}", self.stderr)
        if self._order.root:
            sync_directory(self._order.root)  # Whatever the mount still holds of the job's writes.
        output.stderr = self.stderr
        return output

    def _environment(self) -> dict[bytes, bytes]:
        return self._order.environment | {
            b"TMPDIR": self._work,
            b"YFS_INPUT": self._input,
            b"YFS_ROOT": self._order.root or _NO_ROOT,
            b"YFS_TXN": format_id(self._order.transaction).encode(),
            b"YFS_JOB_INDEX": b"%d" % self._job.index,
        }

    def _store_output(self, source: BinaryIO) -> Succeeded:
        output, cypress = self._job.output, self._cypress
        if not isinstance(output, ToCypress):
            file = os.path.join(self._order.directory, b"shuffle")
            return Succeeded(shares=shuffle.write(source, file, output.partitions))
        if output.schema is None:
            node = cypress.new_node(NodeType.FILE, 0, b"")
            with Upload(cypress) as upload:
                shutil.copyfileobj(source, upload, _READ_BYTES)
                upload.attach(m.Create(node), m.Write(node.id, upload.finish()))
        else:
            node = cypress.new_node(NodeType.TABLE, 0, b"", kind=STATIC)
            format = transfer.RAW if output.is_raw else transfer.TEXT
            with transfer.parse(source, format, parse_schema(output.schema)) as (schema, batches):
                transfer.store(cypress, node, schema, batches, first=[m.Create(node)])
        return Succeeded(node=node.id)


def _hint(command: bytes, status: int, stderr: bytes) -> str:
    if status == 1 and _GREP.search(command):
        return "; grep exits 1 when nothing matches, and --ok-exit 1 accepts that"
    if status == 128 + signal.SIGPIPE:
        return "; a command such as head stopped reading, and --ok-exit 141 accepts that"
    if status == 127 or b"No such file" in stderr:
        return "; jobs start in an empty directory, and --file FILE puts a file there"
    return ""
