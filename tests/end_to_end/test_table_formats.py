"""`.tables/NAME.EXT`, and the same conversions through `yfs read` and `yfs write`."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import yfs

FORMATS = ["csv", "tsv", "jsonl", "parquet", "arrow"]
COLUMNS = {"name": ['a,"b"', "tab\tline\nslash\\", "é"], "n": [1, None, -3], "x": [1.5, 2.25, None]}
TEXT = 'a,"b"\t1\t1.5\ntab\\tline\\nslash\\\\\t\\N\t2.25\né\t-3\t\\N\n'


@pytest.fixture
def client(cluster):
    with cluster.connect(yfs) as client:
        yield client


@pytest.fixture
def table(client, here):
    client.write_table(here / "t", pa.table(COLUMNS))
    return here / "t"


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_copied_back_is_the_same_table(sh, client, table, here, there, format):
    sh("cp .tables/t.$1 $LOCAL/u.$1; cp $LOCAL/u.$1 .tables/", format)
    assert (there / "u").read_text() == table.read_text() == TEXT
    assert client.read_table(here / "u").read_all().to_pydict() == COLUMNS
    assert sh("stat -c %s .tables/t.$1", format) == sh("wc -c < $LOCAL/u.$1", format)


@pytest.mark.parametrize("format", FORMATS)
def test_read_piped_into_write_is_the_same_table(sh, table, format):
    assert sh("yfs read t --format $1 | yfs write u --format $1; cat u", format) == TEXT


def test_other_programs_read_the_exports(sh, table, here):
    assert pq.read_table(here / ".tables/t.parquet").to_pydict() == COLUMNS
    with pa.OSFile(str(here / ".tables/t.arrow")) as file:
        assert pa.ipc.open_file(file).read_all().to_pydict() == COLUMNS
    assert sh("cat .tables/t.tsv") == "name\tn\tx\n" + TEXT
    assert sh("cat .tables/t.csv") == (
        'name,n,x\n"a,""b""",1,1.5\n"tab\tline\nslash\\",,2.25\né,-3,\n'
    )
    assert json.loads(sh("tail -1 .tables/t.jsonl")) == {"name": "é", "n": -3, "x": None}


def test_an_export_follows_its_table(sh, there):
    sh(r"printf 'n\n1\n' > .tables/t.csv")
    assert sh("cat .tables/t.csv") == "n\n1\n"
    assert sh('echo 2 >> "$1/t"; cat .tables/t.csv', there) == "n\n1\n2\n"
    assert "No such file" in sh.fails("rm t; cat .tables/t.csv")


@pytest.mark.parametrize(
    "script",
    [
        "cp $LOCAL/t.csv .tables/",
        "rsync $LOCAL/t.csv .tables/",
        "install -m 644 $LOCAL/t.csv .tables/",
        "mv $LOCAL/t.csv .tables/",
        "cat $LOCAL/t.csv > .tables/t.csv",
        "{ head -1 $LOCAL/t.csv; tail -n +2 $LOCAL/t.csv; } > .tables/t.csv",
    ],
)
def test_any_way_of_copying_replaces_the_table(sh, table, script):
    sh(r"printf 'city,people\nOslo,700000\n' > $LOCAL/t.csv")
    sh(script)
    assert sh("ls -A; cat .tables/t.jsonl") == 't\n{"city":"Oslo","people":700000}\n'


def test_pyarrow_writes_a_table_straight_in(here):
    pq.write_table(pa.table(COLUMNS), here / ".tables/t.parquet")
    assert (here / "t").read_text() == TEXT


def test_a_row_too_long_is_an_error_naming_the_line(sh, table):
    sh(r"printf 'a,b\n1,2\n3,4,5\n6,7\n' > $LOCAL/bad.csv")
    assert "Invalid argument" in sh.fails("cp $LOCAL/bad.csv .tables/")
    assert "line 3" in sh("yfs status")
    assert "Invalid argument" in sh.fails("cp $LOCAL/bad.csv .tables/t.csv")
    assert "line 3" in sh.refused("yfs write bad --format csv < $LOCAL/bad.csv")
    assert sh("ls -A; cat t") == "t\n" + TEXT


@pytest.mark.parametrize("format", ["jsonl", "parquet", "arrow"])
def test_a_file_that_is_not_in_its_format_makes_no_table(sh, format):
    sh("echo rubbish > $LOCAL/t.$1", format)
    sh.fails("cp $LOCAL/t.$1 .tables/", format)
    sh.refused("yfs write t --format $1 < $LOCAL/t.$1", format)
    assert sh("ls -A") == ""


def test_a_file_of_an_unknown_format_is_refused_rather_than_dropped(sh):
    sh(r"printf 'a,b\n1,2\n' > $LOCAL/orders.xlsx")
    sh.fails("cp $LOCAL/orders.xlsx .tables/")


def test_a_23_digit_id_stays_exact(sh):
    sh(r"printf 'id,n\n12345678901234567890123,1\n' > .tables/t.csv")
    assert sh("cat t") == "12345678901234567890123\t1\n"


def test_an_import_never_replaces_a_plain_file_or_a_directory(sh):
    sh(r"echo mine > f; mkdir d; printf 'n\n1\n' > $LOCAL/x.csv")
    sh.fails("cp $LOCAL/x.csv .tables/f.csv")
    sh.fails("cp $LOCAL/x.csv .tables/d.csv")
    assert sh("cat f; test -d d") == "mine\n"


def test_an_import_in_a_transaction_appears_at_its_commit(sh):
    sh(r"mkdir .txn/x; printf 'n\n1\n' > .txn/x/.tables/t.csv")
    assert sh("ls; echo x > .txn/commit; cat t") == "1\n"
