"""What `drain` refuses before it reads the cluster."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "name the nodes"),
        (["--dry-run=client"], "name the nodes"),
        (["a", "-l", "x=y"], "not both"),
        (["-l", " "], "is empty"),
        (["-l", "a in ("], "--selector"),
        ([""], "is not a node"),
        (["pod/a"], "is not a node"),
        (["a", "--pod-selector", "a in ("], "--pod-selector"),
        (["a", "--pod-selector", ""], "is empty"),
        (["a", "--timeout=soon"], "--timeout"),
        (["a", "--allow", "everything"], "not a protection"),
        (["a", "--disable-eviction"], "bypass PodDisruptionBudgets"),
        (["a"], "--yes"),
        (["a", "--dry-run=none"], "--yes"),
    ],
)
def test_bad_usage_gets_one_line(cli, arguments, says):
    assert says in cli("drain", *arguments).complaint
