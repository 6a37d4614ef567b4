import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce.lines import Lines

ATOMS = [b"a", b"\t", b"\0", b"\x08", b"\x0b", b"\x80", b"\xff", b"7 bytes", b"8  bytes"]
LINES = st.lists(st.sampled_from(ATOMS), max_size=4).map(b"".join)
KEY_SHAPES = {
    "numbers": b"%d",
    "padded numbers": b"%016d",
    "round numbers": b"%d000000000",
    "urls": b"https://www.example.org/catalogue/item/%d/reviews/index.html",
    "urls with a long stem": b"https://example.org/" + b"x" * 300 + b"?id=%d",
    "urls with a long stem and an ending": b"https://example.org/"
    + b"x" * 300
    + b"/%05d/index.html",
}


def split(lines):
    return Lines.split(b"".join(line + b"\n" for line in lines))


def rendered(lines):
    return b"".join(lines.render()).split(b"\n")[:-1]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(LINES, min_size=2, max_size=30), st.integers(0, 1))
def test_lines_sort_by_key_and_then_by_the_rest(lines, skipped):
    expected = sorted(lines[skipped:], key=lambda line: (line.partition(b"\t")[0], line))
    assert rendered(split(lines)[skipped:].sorted()) == expected
    assert rendered(split(lines)[skipped:].collapsed().sorted()) == expected


def test_a_key_sorts_before_its_extensions_even_by_a_byte_below_tab():
    lines = [b"", b"\tz", b"\0", b"a", b"a\t", b"a\tz", b"a\0\ta", b"a\x08", b"a ", b"a\xff"]
    assert rendered(split(lines[::-1]).sorted()) == lines


def test_repeats_collapse_and_render_in_bounded_pieces():
    lines = Lines.concat(
        [split([b"x" * 999] * 1000).collapsed()] * 20 + [split([b"y"])]
    ).collapsed()
    assert (len(lines), lines.size_bytes) == (2, 20_000_002)
    assert max(map(len, lines.render())) < 5 << 20
    assert rendered(lines) == [b"x" * 999] * 20_000 + [b"y"]


def test_a_key_has_one_partition_whatever_surrounds_it():
    keys = [b"k" * length for length in (*range(20), 255, 256, 263, 264, 265, 999)]

    def placement(rest, order):
        parts = split([key + rest for key in order]).partitioned(1000)
        return {line.partition(b"\t")[0]: n for n, part in parts for line in rendered(part)}

    assert placement(b"", keys) == placement(b"\tsome\tvalue", keys[::-1])


@pytest.mark.parametrize("shape", KEY_SHAPES)
def test_distinct_keys_spread_evenly_over_partitions(shape):
    lines = split([KEY_SHAPES[shape] % number + b"\tv" for number in range(16_000)])
    for count in 2, 7, 16:
        largest = max(len(part) for _, part in lines.partitioned(count))
        assert largest < 1.15 * 16_000 / count
