"""The client that `mapreduce.connect()` returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Self, TypedDict, Unpack

import msgspec

from mapreduce import protocol
from mapreduce.protocol import JobFile, Place, Progress, Spec
from yfs.api.client import Client as CypressClient
from yfs.client.locate import PathLike
from yfs.errors import InvalidRequest, OperationFailed, OutcomeUnknown, TooLarge, Unavailable
from yfs.rpc import wire

Sources = PathLike | Sequence[PathLike]


class Options(TypedDict, total=False):
    jobs: int | None
    """How many jobs each stage has at most. By default it follows the input's size."""
    schema: str | None
    """Makes the output a table. One that exists keeps its own schema unless this is given."""
    raw: bool
    """Take the output's fields literally, with no escapes."""
    overwrite: bool
    """Allow the output to replace a directory or a dynamic table."""
    ok_exits: Sequence[int]
    """Exit statuses that count as success, beside 0."""
    files: Sequence[PathLike]
    """Local files to put in each job's directory."""
    environment: Mapping[str, str]
    on_progress: Callable[[Progress], None]


class Client:
    """Each method returns once the output is committed, or raises and leaves it as it was."""

    def __init__(self, cypress_client: CypressClient) -> None:
        self._cypress_client = cypress_client

    def map(self, command: str, src: Sources, dst: PathLike, **options: Unpack[Options]) -> None:
        """Run a shell command over slices of the input. The output keeps the slices' order."""
        self._run(command, None, src, dst, options)

    def map_reduce(
        self,
        mapper: str | None,
        reducer: str,
        src: Sources,
        dst: PathLike,
        **options: Unpack[Options],
    ) -> None:
        """Map, then give each reducer all the lines of its keys, in byte order."""
        self._run(mapper, reducer, src, dst, options)

    def close(self) -> None:
        self._cypress_client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(
        self, mapper: str | None, reducer: str | None, src: Sources, dst: PathLike, options: Options
    ) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
        if "YFS_JOB_INDEX" in os.environ:
            raise InvalidRequest("a job cannot run an operation: it would wait for its own slot")
        jobs = options.get("jobs")
        if jobs is not None and not 1 <= jobs <= protocol.MAX_JOBS:
            raise InvalidRequest(f"the number of jobs must be from 1 to {protocol.MAX_JOBS}")
        sources = [src] if isinstance(src, str | os.PathLike) else src
        if not sources:
            raise InvalidRequest("an operation needs at least one source")
        spec = Spec(
            [self._place(source) for source in sources],
            self._place(dst),
            _command(mapper),
            _command(reducer),
            jobs,
            options.get("schema"),
            options.get("raw", False),
            options.get("overwrite", False),
            list(options.get("ok_exits", ())),
            _read_files(options.get("files", ())),
            _environment(options.get("environment", {})),
            self._cypress_client.cypress.scope.prerequisites,
        )
        self._follow(spec, options.get("on_progress"))

    def _follow(self, spec: Spec, on_progress: Callable[[Progress], None] | None) -> None:
        link = self._cypress_client.cypress.connection.link
        progress = None
        try:
            with closing(link.stream(protocol.RUN, wire.encode(spec))) as replies:
                for reply in replies:
                    progress = msgspec.msgpack.decode(reply, type=Progress)
                    if on_progress:
                        on_progress(progress)
                    if progress.failure:
                        raise OperationFailed(progress.failure)
        except Unavailable as error:
            if progress is None:
                raise
            raise OutcomeUnknown(f"{error}; the output is either untouched or complete") from None

    def _place(self, path: PathLike) -> Place:
        cypress, where = self._cypress_client.locate(path)
        return Place(cypress.scope.transaction, where)


def _command(text: str | None) -> bytes | None:
    if text is not None and (not text.strip() or "\0" in text):
        raise InvalidRequest(f"{text!r} is not a command")
    return None if text is None else os.fsencode(text)


def _read_files(paths: Sequence[PathLike]) -> list[JobFile]:
    files: dict[bytes, JobFile] = {}
    room = protocol.MAX_FILES_BYTES
    for path in paths:
        name = os.path.basename(os.fsencode(path))
        if name in files:
            raise InvalidRequest(f"two of the job's files are named {os.fsdecode(name)!r}")
        with open(path, "rb") as file:
            files[name] = JobFile(name, os.fstat(file.fileno()).st_mode, file.read(room + 1))
        if (room := room - len(files[name].data)) < 0:
            raise TooLarge(
                f"a job's files hold at most {protocol.MAX_FILES_BYTES >> 20} MiB; "
                "keep larger ones in the cluster, and read them under $YFS_ROOT"
            )
    return list(files.values())


def _environment(chosen: Mapping[str, str]) -> dict[bytes, bytes]:
    """Jobs get the caller's programs and character set, but collate as the shuffle does."""
    here = os.environ
    inherited = {
        "PATH": here.get("PATH"),
        "LANG": here.get("LC_ALL") or here.get("LC_CTYPE") or here.get("LANG"),
        "LC_COLLATE": "C",
        "LC_NUMERIC": "C",
    }
    for name, value in chosen.items():
        if not name or "=" in name or "\0" in name + value:
            raise InvalidRequest(f"{name!r} cannot be set in a job's environment")
    merged = {name: value for name, value in inherited.items() if value} | dict(chosen)
    return {os.fsencode(name): os.fsencode(value) for name, value in merged.items()}
