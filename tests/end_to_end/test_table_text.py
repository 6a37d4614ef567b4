"""A static table as a text file in the mount."""

import os
import random

import pytest
from support.processes import wait_until

ROWS = "ann\t3\nbob\t1\ncy\t2\n"


@pytest.fixture
def table(sh, here):
    sh('printf %s "$1" | yfs write t --schema name:string,n:int64', ROWS)
    return here / "t"


def test_redirection_replaces_or_appends_and_it_stays_a_table(sh, table, there):
    assert sh(r"printf 'di\t4\n' >> t; cat t") == ROWS + "di\t4\n"
    sh(r"{ printf 'ed\t5\n'; /bin/echo -ne 'flo\t'; /bin/echo 6; } > t")
    assert (there / "t").read_text() == "ed\t5\nflo\t6\n"
    assert sh("yfs get t/@type; yfs get t/@row_count") == "table\n2\n"


def test_sort_rewrites_a_table_in_place(sh, table):
    assert sh("sort -k2n -o t t; cat t; yfs get t/@type") == "bob\t1\ncy\t2\nann\t3\ntable\n"


def test_a_bare_truncation_and_an_unterminated_line_land_after_the_last_close(sh, table):
    sh(": > t")
    wait_until(lambda: table.read_text() == "", "the table is empty")
    sh(r"printf 'di\t4' >> t")
    wait_until(lambda: table.read_text() == "di\t4\n", "the row lands")


def test_a_truncation_never_takes_later_rows_with_it(sh, table):
    assert sh(r"for n in $(seq 40); do : > t; printf 'x\t%d\n' $n >> t; cat t; done") == "".join(
        f"x\t{number}\n" for number in range(1, 41)
    )


@pytest.mark.parametrize(
    "script",
    [
        "echo not-a-number > t",
        r"printf 'di\tfour\n' > t",
        r"printf 'di\t4\textra\n' >> t",
        r"printf 'di\t99999999999999999999\n' >> t",
        r"printf '\xff\t4\n' >> t",
        r"printf 'di\t4\ned\tfive\n' | cat > t",
    ],
)
def test_a_bad_row_fails_the_write_and_the_old_rows_stay(sh, table, script):
    assert "Invalid argument" in sh.fails(script)
    assert table.read_text() == ROWS


def test_an_unknown_escape_is_named_and_raw_takes_it_as_typed(sh, table):
    row = "C:\\xyz\t4"
    sh.fails('echo "$1" >> t', row)
    for message in (
        os.getxattr(table, "user.yfs.error").decode(),
        sh.refused('echo "$1" | yfs write t --append', row),
    ):
        assert "row 1" in message
        assert "\\x" in message
    sh('echo "$1" | yfs write t --format raw', row)
    assert sh("yfs read t --format csv; cat t") == "name,n\nC:\\xyz,4\nC:\\\\xyz\t4\n"


@pytest.mark.parametrize(
    "script",
    [
        "sed -i s/ann/eve/ t",
        "cp t copy; mv copy t",
        "truncate -s 3 t",
        "echo x | dd of=t bs=1 seek=2 conv=notrunc",
    ],
)
def test_a_table_cannot_be_edited_as_bytes(sh, table, script):
    assert "Operation not permitted" in sh.fails(script)
    assert sh("cat t; yfs get t/@type") == ROWS + "table\n"


def test_cp_copies_the_text_and_yfs_copy_the_table(sh, table):
    sh(r"cp t text; yfs copy t twin; mv twin renamed; printf 'di\t4\n' >> t")
    assert sh("yfs get text/@type; yfs get renamed/@type") == "file\ntable\n"
    assert sh("cat text renamed") == ROWS + ROWS


def test_each_reader_keeps_its_snapshot(sh, table, there):
    with table.open() as first:
        (there / "t").write_text("di\t4\n")
        with table.open() as second:
            sh(r"printf 'ed\t5\n' >> t; rm t")
            assert (first.read(), second.read()) == (ROWS, "di\t4\n")


def test_rows_written_in_a_transaction_appear_at_its_commit(sh, table):
    sh(r"mkdir .txn/x; printf 'di\t4\n' > .txn/x/t; printf 'ed\t5\n' >> .txn/x/t")
    assert table.read_text() == ROWS
    assert sh("echo x > .txn/commit; cat t") == "di\t4\ned\t5\n"


def test_appenders_on_two_mounts_lose_no_row(sh, table, there):
    script = r"""
        add() { for n in $(seq 50); do printf '%s\t%d\n' $2 $n >> "$1"; done; }
        add t left & add "$1/t" right; wait $!
        cut -f1 t | sort | uniq -c
    """
    assert sh(script, there) == (
        "      1 ann\n      1 bob\n      1 cy\n     50 left\n     50 right\n"
    )


def test_a_table_of_many_chunks_has_its_exact_size_for_every_tool(sh, here, tmp_path):
    sh(r"""
        seq 900000 | sed 's/.*/&\tline\\nbreak and some padding/' > $LOCAL/text
        yfs create table t --schema n:int64,note:string
        head -800000 $LOCAL/text > t
        tail -n +800001 $LOCAL/text | split -l 25000 --filter 'cat >> t'
    """)
    assert sh("stat -c %s t; wc -c < t; wc -l < t") == "32288895\n32288895\n900000\n"
    assert sh("head -1 t; tail -1 t") == (
        "1\tline\\nbreak and some padding\n900000\tline\\nbreak and some padding\n"
    )
    sh("cp t $LOCAL/copy; cmp $LOCAL/copy $LOCAL/text; tar c t | tar xO | cmp - $LOCAL/text")
    text, chance = (tmp_path / "text").read_bytes(), random.Random(1)
    with (here / "t").open("rb") as file:
        for offset in chance.sample(range(len(text)), 12):
            assert os.pread(file.fileno(), 70_000, offset) == text[offset : offset + 70_000]
