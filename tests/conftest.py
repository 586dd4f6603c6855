import pytest

from testbed.cluster import running_cluster


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "worker_cluster" in item.fixturenames:
            item.add_marker(pytest.mark.live)


@pytest.fixture(scope="session")
def worker_cluster():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(worker_cluster):
    """An empty cluster, for one test."""
    yield worker_cluster
    worker_cluster.reset()


@pytest.fixture(scope="module")
def module_cluster(worker_cluster):
    """An empty cluster that is kept for a whole module, which must not also use `cluster`."""
    yield worker_cluster
    worker_cluster.reset()
