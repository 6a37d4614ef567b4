import random
from contextlib import suppress
from itertools import combinations_with_replacement

import pytest
from xxhash import xxh3_64_digest

from yfs.chunks.frame import BLOCK_BYTES, Frame, encode
from yfs.errors import Damaged, UnknownFormat

NOISE = random.Random(0).randbytes(3 * BLOCK_BYTES)
TEXT = b"".join(b"line %d\n" % (number // 50) for number in range(40_000))[: 3 * BLOCK_BYTES]
CONTENTS = {
    "empty": b"",
    "one byte": b"x",
    "text": TEXT,
    "noise": NOISE,
    "a byte short of a block": TEXT[: BLOCK_BYTES - 1],
    "a byte past a block": TEXT[: BLOCK_BYTES + 1],
    "mixed": TEXT[:BLOCK_BYTES] + NOISE[:BLOCK_BYTES] + TEXT * 6 + NOISE[:99],
}
SMALL = {"raw": NOISE[:300], "compressed": TEXT[:3000], "blocks": bytes(2 * BLOCK_BYTES) + b"end"}


def stored(data, **options):
    return b"".join(encode(7, data, **options))


def opened(frame, chunk_id=7):
    return Frame(chunk_id, lambda offset, size: frame[offset : offset + size])


def flipped(frame, position, mask=1):
    return frame[:position] + bytes([frame[position] ^ mask]) + frame[position + 1 :]


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("name", CONTENTS)
def test_any_range_reads_back(name, compress):
    data, rng = CONTENTS[name], random.Random(name)
    frame = opened(stored(data, compress=compress))
    edges = [block * BLOCK_BYTES + step for block in (0, 1, 2, 17) for step in (-1, 0, 1)]
    edges += [len(data) - 1, len(data), *(rng.randint(0, len(data)) for _ in range(5))]
    points = sorted({edge for edge in edges if 0 <= edge <= len(data)})
    assert frame.size_bytes == len(data)
    for start, stop in combinations_with_replacement(points, 2):
        assert bytes(frame.read(start, stop)) == data[start:stop], (start, stop)


def test_text_shrinks_and_noise_grows_only_by_its_index():
    assert len(stored(TEXT)) < len(TEXT) // 10
    assert len(stored(NOISE)) == len(NOISE) + 32 + 3 * 12


@pytest.mark.parametrize("name", SMALL)
def test_every_flipped_bit_and_every_truncation_is_noticed(name):
    data, frame = SMALL[name], stored(SMALL[name])
    for position in range(len(frame)):
        for damaged in frame[:position], *(flipped(frame, position, 1 << n) for n in range(8)):
            with pytest.raises(Damaged):
                opened(damaged).read(0, len(data))
            with suppress(Damaged):
                assert bytes(opened(damaged).read(5, 50)) == data[5:50]


def test_a_damaged_block_leaves_the_others_readable():
    frame = opened(flipped(stored(NOISE), BLOCK_BYTES + 1000))
    assert bytes(frame.read(0, BLOCK_BYTES)) == NOISE[:BLOCK_BYTES]
    assert bytes(frame.read(2 * BLOCK_BYTES, len(NOISE))) == NOISE[2 * BLOCK_BYTES :]
    with pytest.raises(Damaged, match="block 1"):
        frame.read(BLOCK_BYTES, BLOCK_BYTES + 1)


def test_a_frame_under_the_wrong_name_is_damage():
    with pytest.raises(Damaged):
        opened(stored(b"data"), chunk_id=8)


def test_a_read_past_the_end_is_damage():
    with pytest.raises(Damaged):
        opened(stored(b"data")).read(0, 5)


def test_a_newer_format_is_told_apart_from_damage():
    header = b"yfsC" + (2).to_bytes(4) + (7).to_bytes(8) + bytes(8)
    with pytest.raises(UnknownFormat):
        opened(header + xxh3_64_digest(header))
