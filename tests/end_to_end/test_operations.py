"""What `yfs map` and `yfs map-reduce` compute."""

import random

import pytest

import mapreduce
from yfs.errors import OperationFailed


def test_word_count_agrees_with_coreutils(sh, here):
    chance = random.Random(1)
    stems = ["", "é", "A", "a", "a\x01", "common-long-prefix-", "\udcff"]
    words = [f"{stem}{number or ''}" for stem in stems for number in range(3000)]
    text = "".join(" ".join(chance.choices(words, k=12)) + "\n" for _ in range(40_000))
    (here / "text").write_text(text, errors="surrogateescape")
    sh(r"""
        export LC_ALL=C
        tr ' ' '\n' < text | sort | uniq -c | sort > $LOCAL/expected
        for jobs in 1 5; do
            yfs map-reduce --src text --dst counts --jobs $jobs \
                --mapper "tr ' ' '\n'" --reducer 'uniq -c'
            sort counts | cmp - $LOCAL/expected
        done
    """)


def test_map_splits_at_line_ends_and_keeps_the_order(sh):
    sh("seq 100000 > in; yfs map cat --src in --dst out --jobs 7; cmp in out")
    counts = sh("yfs map 'wc -l' --src in --dst out --jobs 4; cat out").split()
    assert (len(counts), sum(map(int, counts))) == (4, 100_000)


def test_output_without_a_schema_is_byte_for_byte_what_jobs_wrote(sh, here):
    sh("""echo x > in; yfs map "$1" --src in --dst out""", r"printf 'a\\q\0\xff\r\n\nend'")
    assert (here / "out").read_bytes() == b"a\\q\0\xff\r\n\nend"


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_reducer_gets_lines_by_key_and_then_by_the_rest(sh, jobs):
    sh(r"printf 'A\tedge\nA\1\tz\n' > one; printf 'A B\tx\nA\tNODE\n' > two")
    sh("yfs map-reduce --src one --src two --dst out --mapper cat --reducer cat --jobs $1", jobs)
    assert "A\tNODE\nA\tedge\n" in sh("cat out")
    if jobs == 1:
        assert sh("cat out") == "A\tNODE\nA\tedge\nA\1\tz\nA B\tx\n"


def test_a_line_with_no_tab_gains_none(sh):
    sh("echo x > in; yfs map-reduce --src in --dst out --mapper cat --reducer cat")
    assert sh("cat out") == "x\n"


def test_a_value_with_a_newline_a_tab_and_a_backslash_stays_one_row(sh):
    row = r'{"v":"a\nb\tc\\d"}' + "\n"
    sh('printf %s "$1" > .tables/in.jsonl', row)
    sh("yfs map-reduce --src in --dst out --mapper cat --reducer cat --schema v:string")
    assert sh("cat .tables/out.jsonl") == row


def test_one_key_repeated_past_the_sorting_memory_is_counted_in_bounded_memory(sh):
    mapper = r"head -3000000 < <(yes $'hot\t'$(printf %0195d 0))"  # 600 MB.
    reducer = "wc -l; grep VmHWM /proc/$PPID/status"
    sh('echo > in; yfs map-reduce --src in --dst out --mapper "$1" --reducer "$2"', mapper, reducer)
    count, _, workers_peak_kib, _ = sh("cat out").split()
    assert count == "3000000"
    assert int(workers_peak_kib) < 1 << 20


def test_directories_files_and_tables_mix_as_sources(sh):
    sh("""
        mkdir -p d/deep; printf unterminated > d/a; echo nested > d/deep/b; : > d/empty
        echo row | yfs write d/table --schema v:string; echo single > f
        yfs map cat --src d --src $HERE/f --dst out --jobs 1
    """)
    assert sh("cat out") == "unterminated\nnested\nrow\nsingle\n"


def test_empty_input_gives_empty_output(sh):
    sh("mkdir d; echo old > out; yfs map-reduce --src d --dst out --mapper cat --reducer cat")
    assert sh("cat out") == ""


def test_a_schema_makes_a_table_which_later_output_must_fit(sh):
    sh("seq 3 > in; yfs map 'sed s/^/x\\\\t/' --src in --dst out --schema name:string,n:int64")
    assert sh("cat .tables/out.csv") == "name,n\nx,1\nx,2\nx,3\n"
    assert "row 1" in sh.refused("yfs map cat --src in --dst out")
    assert sh("yfs map 'tail -1' --src out --dst out; cat .tables/out.csv") == "name,n\nx,3\n"


def test_output_may_replace_its_own_input(sh):
    sh("seq 50000 > f; yfs map 'sed s/$/0/' --src f --dst f --jobs 3; seq 10 10 500000 | cmp - f")


def test_jobs_get_their_files_their_environment_and_their_slice_as_a_file(sh, tmp_path):
    (tmp_path / "job.sh").write_text('#!/bin/sh\necho "$GREETING"; tac "$YFS_INPUT"; echo hm >&2\n')
    (tmp_path / "job.sh").chmod(0o755)
    script = (
        "seq 3 > in; yfs map ./job.sh --src in --dst out --file $LOCAL/job.sh --env GREETING=hi"
    )
    assert sh.run(script) == (0, "", "hm\n")
    assert sh("cat out") == "hi\n3\n2\n1\n"


def test_a_job_may_stop_reading_early(sh):
    assert sh("seq 500000 > in; yfs map 'cat | head -1' --src in --dst o --jobs 1; cat o") == "1\n"


def test_the_python_client_runs_operations(cluster, here):
    (here / "in").write_text("b\na\nb\n")
    with cluster.connect(mapreduce) as client:
        client.map_reduce(None, "uniq", here / "in", here / "out")
        with pytest.raises(OperationFailed, match="status 3"):
            client.map("exit 3", [here / "in"], here / "out")
    assert (here / "out").read_text() == "a\nb\n"
