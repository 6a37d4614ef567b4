"""Carries calls to the KV service on one open stream, merging those of concurrent threads."""

import os
from collections.abc import Iterator

from kv import kv_pb2 as pb
from kv.names import SERVICE
from yfs.errors import Unavailable, from_failure
from yfs.rpc.link import Link, RoundTrips
from yfs.rpc.merger import Merger


class Stub:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._stream = RoundTrips(link, f"{SERVICE}/Pipeline")
        self._merger = Merger(self._exchange)
        self._id = pb.RequestId(client=os.urandom(16))

    def call(self, call: pb.Call) -> pb.Result:
        while True:
            (result,) = self._merger.call([call], call.ByteSize())
            if not result.HasField("error"):
                return result
            error = from_failure((result.error.kind, result.error.message))
            # That one is how the cell puts off a lookup whose batch has grown too large.
            if not (isinstance(error, Unavailable) and call.HasField("lookup")):
                raise error

    def scan(self, request: pb.ScanRequest) -> Iterator[pb.ScanResponse]:
        """Yield pages. If the stream breaks, go on from the last key, in the same snapshot."""
        while True:
            pages = self._link.stream(f"{SERVICE}/Scan", request.SerializeToString())
            page = None
            try:
                for data in pages:
                    page = pb.ScanResponse.FromString(data)
                    request.start, request.timestamp = page.keys[-1] + b"\0", page.timestamp
                    if request.HasField("limit"):
                        request.limit -= len(page.keys)
                    yield page
                return
            except Unavailable:
                if page is None:
                    raise

    def close(self) -> None:
        self._stream.close()

    def _exchange(self, calls: list[pb.Call]) -> list[pb.Result]:
        self._id.sequence += 1
        batch = pb.Batch(calls=calls, id=self._id).SerializeToString()
        is_write = any(call.HasField("write") for call in calls)
        return list(
            pb.BatchResult.FromString(self._stream.exchange(batch, is_write=is_write)).results
        )
