"""The areas, in the order that they run."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from bench.areas import kv, mapreduce, mount, tables
from bench.cluster import Bench
from bench.measure import Result


class Area(NamedTuple):
    run: Callable[[Bench], Iterator[Result]]
    programs: Mapping[str, str] = {}
    """What it needs beyond the base system, each with its Debian package."""


AREAS = {
    "mapreduce": Area(mapreduce.run),
    "kv": Area(kv.run, {"etcd": "etcd-server"}),
    "tables": Area(tables.run),
    "mount": Area(mount.run, {"git": "git"}),
}
