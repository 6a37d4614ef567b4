"""Links and round trips, against a server of this file's own on loopback."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import msgspec
import pytest

from yfs import errors
from yfs.rpc import server, wire
from yfs.rpc.link import Link, RoundTrips

TOKEN = "the token"
ERRORS = [
    name
    for name, value in vars(errors).items()
    if isinstance(value, type) and issubclass(value, errors.YfsError) and name != "Unavailable"
]


class Peer:
    def __init__(self):
        self.seen = []
        self.protocol_version = wire.PROTOCOL_VERSION
        self.stalled, self.resumed, self.stream_closed = (threading.Event() for _ in range(3))
        self.start()

    def start(self):
        methods = {
            wire.HELLO: server.unary(self._hello),
            "/t/Call": server.unary(self._answer),
            "/t/Trips": server.round_trips(self._answer),
            "/t/Stream": server.streaming(self._stream),
        }
        self.server = server.Server({TOKEN: "root"}.get, methods)

    def _hello(self, user, _):
        return msgspec.msgpack.encode(wire.Hello(self.protocol_version, "ours", user, b""))

    def _answer(self, user, request):
        self.seen.append(request)
        name = request.decode()
        if name in ERRORS:
            raise getattr(errors, name)("naïve \udcff\n" + "é" * 9000)
        if name == "bug":
            raise ZeroDivisionError
        if name == "busy" and len(self.seen) < 3:
            raise errors.Unavailable("not yet")
        if name == "stall" and not self.stalled.is_set():
            self.stalled.set()
            self.resumed.wait()
        return request.upper()

    def _stream(self, user, request):
        try:
            yield from (self._answer(user, each) for each in request.split())
            while request == b"endless":
                yield bytes(1 << 16)
        finally:
            self.stream_closed.set()


@pytest.fixture(autouse=True)
def no_other_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("YFS_HOME", str(tmp_path))
    for name in "YFS_ADDRESS", "YFS_TOKEN", "YFS_DEADLINE":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def peer():
    peer = Peer()
    yield peer
    peer.resumed.set()
    peer.server.stop()


@pytest.fixture
def link(peer):
    with closing(Link(peer.server.address, TOKEN)) as link:
        yield link


@pytest.fixture
def trips(link):
    with closing(RoundTrips(link, "/t/Trips")) as trips:
        yield trips


@pytest.fixture(params=["call", "round trip", "stream"])
def ask(request, link, trips):
    return {
        "call": lambda data: link.call("/t/Call", data),
        "round trip": trips.exchange,
        "stream": lambda data: b"".join(link.stream("/t/Stream", data)),
    }[request.param]


def test_errors_keep_their_class_and_are_not_resent(peer, ask):
    for name in ERRORS:
        with pytest.raises(errors.YfsError, match=r"^naïve \\udcff\né+$") as caught:
            ask(name.encode())
        assert type(caught.value).__name__ == name
    assert len(peer.seen) == len(ERRORS)
    assert ask(b"fine") == b"FINE"


def test_a_bug_in_the_server_leaves_the_outcome_unknown(ask):
    with pytest.raises(errors.OutcomeUnknown, match="ZeroDivisionError"):
        ask(b"bug")


def test_a_call_is_resent_while_the_server_is_unavailable(peer, ask):
    assert (ask(b"busy"), len(peer.seen)) == (b"BUSY", 3)


@pytest.mark.parametrize("token", ["wrong", TOKEN[:-1], TOKEN + "x", "wröng"])
def test_a_wrong_token_is_refused(peer, token):
    with pytest.raises((errors.Unauthenticated, errors.InvalidRequest)):
        Link(peer.server.address, token)


@pytest.mark.parametrize("method", ["/t/Call", "/t/Trips", "/t/Stream"])
def test_no_method_runs_without_a_token(peer, method):
    with grpc.insecure_channel(peer.server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_stream(method)(b"x", timeout=30)
        assert (call.code(), peer.seen) == (grpc.StatusCode.UNAUTHENTICATED, [])


def test_another_protocol_version_is_refused(peer):
    peer.protocol_version += 1
    with pytest.raises(errors.UnknownFormat):
        Link(peer.server.address, TOKEN)


def test_a_silent_server_fails_the_call_and_its_late_reply_is_dropped(peer, link, ask):
    link.deadline_s = 0.3
    with pytest.raises(errors.Unavailable):
        ask(b"stall")
    peer.resumed.set()
    link.deadline_s = 30
    assert ask(b"next") == b"NEXT"


def test_a_write_that_meets_silence_may_have_landed(link, trips):
    link.deadline_s = 0.3
    with pytest.raises(errors.OutcomeUnknown):
        trips.exchange(b"stall", is_write=True)


def test_a_write_cut_off_by_closing_the_link_may_have_landed(peer, link, trips):
    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(trips.exchange, b"stall", is_write=True)
        assert peer.stalled.wait(30)
        link.close()
        assert type(write.exception()) is errors.OutcomeUnknown


def test_a_call_in_flight_is_resent_to_the_restarted_server(peer, tmp_path):
    old = peer.server
    (tmp_path / "address").write_text(old.address)
    (tmp_path / "token").write_text(TOKEN)
    with (
        closing(Link()) as link,
        closing(RoundTrips(link, "/t/Trips")) as trips,
        ThreadPoolExecutor(2) as pool,
    ):
        write = pool.submit(trips.exchange, b"stall", is_write=True)
        assert peer.stalled.wait(30)
        peer.start()
        (tmp_path / "address").write_text(peer.server.address)
        pool.submit(old.stop)
        try:
            assert (write.result(), peer.seen) == (b"STALL", [b"stall", b"stall"])
        finally:
            peer.resumed.set()


def test_a_stream_that_falls_silent_fails_and_is_not_resent(peer, link):
    replies = link.stream("/t/Stream", b"a stall")
    assert next(replies) == b"A"
    link.deadline_s = 0.3
    with pytest.raises(errors.Unavailable):
        next(replies)
    assert peer.seen.count(b"a") == 1


def test_closing_a_stream_stops_its_producer(peer, link):
    with closing(link.stream("/t/Stream", b"endless")) as replies:
        next(replies)
    assert peer.stream_closed.wait(30)


def test_connecting_to_a_port_where_nobody_listens_fails():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(errors.Unavailable, match="no yfs cluster answers"):
            Link(f"127.0.0.1:{reserved.getsockname()[1]}", TOKEN)


def test_an_empty_home_says_how_to_start_a_cluster():
    with pytest.raises(errors.Unavailable, match="yfs up"):
        Link()


@pytest.mark.parametrize(
    "address",
    ["192.0.2.1:1", "[2001:db8::1]:1", "localhost.invalid:1", "127.0.0.1.invalid:1", "127.0.0.1"],
)
def test_an_address_off_loopback_is_refused_before_any_connection(monkeypatch, address):
    monkeypatch.setattr(grpc, "insecure_channel", lambda *_: pytest.fail("a channel was opened"))
    with pytest.raises(errors.InvalidRequest, match="loopback"):
        Link(address, TOKEN)
