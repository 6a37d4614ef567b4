from functools import partial

import pytest

from yfs.errors import InvalidRequest, NotFound, OutcomeUnknown, YfsError
from yfs.store.receipts import RECEIPT_TTL_S, Receipt, ReceiptSweeper


def send(rig, sequence, letters, client=b"ann", refused="!"):
    """Append each letter to a log, in one group. A refused one fails after it has written."""

    def append(letter):
        log = rig.store.versions.get(b"log") or b""
        rig.store.versions.put(b"log", log + letter.encode())
        if letter == refused:
            raise NotFound(f"no {letter}")

    def request():
        receipt, outcomes = Receipt(rig.store, client, sequence), []
        for letter in letters:
            try:
                outcomes.append(receipt.apply(partial(append, letter)))
            except YfsError as error:
                outcomes.append(repr(error))
        receipt.save()
        return outcomes

    return rig.store.run(request)


@pytest.mark.parametrize("reopen", [False, True])
def test_a_resent_group_applies_once_and_ends_as_it_did(rig, reopen):
    assert send(rig, 1, "a!b") == [None, "NotFound('no !')", None]
    for _ in range(2):
        if reopen:
            rig.reopen()
        assert send(rig, 1, "a!b", refused="a") == [None, "NotFound('no !')", None]
    assert rig.get(b"log") == b"ab"


@pytest.mark.parametrize("hook", ["before_commit", "after_commit"])
def test_a_group_resent_after_an_uncertain_commit_applies_once(rig, hook):
    def fail():
        setattr(rig.engine, hook, lambda: None)
        raise OutcomeUnknown("I/O error")

    setattr(rig.engine, hook, fail)
    with pytest.raises(OutcomeUnknown):
        send(rig, 1, "ab")
    assert send(rig, 1, "ab") == [None, None]
    assert rig.get(b"log") == b"ab"


def test_an_overtaken_group_is_refused_and_clients_count_apart(rig):
    send(rig, 2, "a")
    with pytest.raises(InvalidRequest):
        send(rig, 1, "b")
    send(rig, 1, "c", client=b"bob")
    send(rig, 3, "d")
    assert rig.get(b"log") == b"acd"


def test_the_sweeper_drops_only_the_receipts_of_quiet_clients(rig):
    for number in range(9):
        send(rig, 1, "a", client=b"quiet %d" % number)
    rig.now_us += RECEIPT_TTL_S * 10**6
    for client in b"a", b"b", b"z":
        send(rig, 1, "a", client=client)
    rig.now_us += 1
    sweeper = ReceiptSweeper(rig.store)
    for _ in range(7):
        rig.store.run(lambda: sweeper.step(2))
    assert [key for key, _ in rig.engine.scan(b"r", b"s", 99)] == [b"ra", b"rb", b"rz"]
