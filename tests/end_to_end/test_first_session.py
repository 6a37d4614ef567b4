"""What a newcomer types first, on a real mount, from `up` to `down` and back."""

ORDERS = "id,customer,total\n1,ann,250\n2,bob,40\n3,ann,120\n4,cy,99\n"


def test_the_introductory_script_works_and_its_data_outlives_down(new_cluster):
    local = new_cluster.root
    (local / "orders.csv").write_text(ORDERS)
    (local / "day2").mkdir()
    (local / "day2/monday").write_text("rain\n")
    (local / "day2/tuesday").write_text("sun\n")
    (local / "rebuild.sh").write_text("#!/bin/sh\ncat monday tuesday > week\n")
    (local / "rebuild.sh").chmod(0o755)
    new_cluster.outside("yfs up --mount ~/mount", HOME=local)
    sh = new_cluster.sh.exporting(HOME=local)

    sh("mkdir shop && cp ~/orders.csv shop/.tables/")
    assert sh(r"awk -F'\t' '$3 > 100' shop/orders | head") == "1\tann\t250\n3\tann\t120\n"

    sh("mkdir shop/.txn/load; cp ~/day2/* shop/.txn/load/")
    assert sh("ls shop") == "orders\n"
    sh("echo load > shop/.txn/commit")
    assert sh("ls shop") == "monday\norders\ntuesday\n"
    sh("cp ~/rebuild.sh .; yfs atomic shop -- ./rebuild.sh")
    assert sh("cat shop/week") == "rain\nsun\n"

    sh("yfs map-reduce --src shop/orders --dst shop/top --mapper 'cut -f2' --reducer 'uniq -c'")
    assert sh("sort -k2 shop/top") == "      2 ann\n      1 bob\n      1 cy\n"
    sh("yfs kv create shop/users && yfs kv put shop/users ann 42")
    assert sh("yfs kv scan shop/users --prefix a") == "ann\t42\n"

    sh("yfs down")
    assert list(new_cluster.mount_point.iterdir()) == []
    new_cluster.up()
    assert sh("ls -A shop") == "monday\norders\ntop\ntuesday\nusers\nweek\n"
    assert sh("cat shop/.tables/orders.csv") == ORDERS
    assert sh("cat shop/users shop/week") == "ann\t42\nrain\nsun\n"


def test_commands_given_no_cluster_say_how_to_start_one(new_cluster):
    for command in "list //", "kv get //t k", "map cat --src //a --dst //b", "mount m", "env":
        assert "yfs up" in new_cluster.outside.refused(f"yfs {command}")


def test_a_mistyped_command_gets_the_usage(sh):
    for words in "", "frobnicate", "kv", "txn", "copy one", "map cat", "kv scan t --limit many":
        assert "usage: yfs" in sh.refused(f"yfs {words}")
