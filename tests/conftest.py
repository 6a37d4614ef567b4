"""Real clusters for the tests that need one. Nothing starts unless a test asks for it."""

import os
import shutil
from contextlib import contextmanager
from itertools import count

import pytest

pytest.register_assert_rewrite("support")

from support.cluster import Cluster  # noqa: E402
from support.local import LocalCluster  # noqa: E402

_directory_numbers = count()


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("YFS_")]:
            patch.delenv(name)
        patch.setenv("YFS_HOME", str(tmp_path_factory.mktemp("no-cluster")))
        yield


@contextmanager
def _temporary_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
    # Kept only if a check failed, since clusters are large.
    shutil.rmtree(cluster.root)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The running, mounted cluster that tests share. Stay in `here`, and kill nothing."""
    with _temporary_cluster(tmp_path_factory) as cluster:
        yield cluster.up()


@pytest.fixture
def new_cluster(tmp_path_factory):
    """A cluster for this test alone, not yet started."""
    with _temporary_cluster(tmp_path_factory) as cluster:
        yield cluster


@pytest.fixture
def own_cluster(new_cluster):
    """A running, mounted cluster for this test alone."""
    return new_cluster.up()


@pytest.fixture
def here(cluster):
    """A fresh directory in the shared cluster's mount."""
    directory = cluster.mount_point / f"test{next(_directory_numbers)}"
    directory.mkdir()
    return directory


@pytest.fixture(scope="session")
def second_mount(cluster):
    return cluster.mount("second")


@pytest.fixture
def there(second_mount, here):
    """The same directory as `here`, through a second mount."""
    return second_mount / here.name


@pytest.fixture
def sh(cluster, here, tmp_path):
    """A shell in `here`. $HERE is its Cypress path, and $LOCAL an empty local directory."""
    return cluster.sh.at(here).exporting(HERE=f"//{here.name}", LOCAL=tmp_path)


@pytest.fixture
def local(tmp_path):
    """A master inside the test, whose time passes only when it is told to."""
    cluster = LocalCluster(tmp_path)
    yield cluster
    assert cluster.faults() == []
