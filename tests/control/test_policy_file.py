import pytest

from rebalancer.cli.files import read_policy
from rebalancer.control.policy_file import PolicyFile
from rebalancer.errors import InputError


@pytest.fixture
def path(tmp_path):
    (tmp_path / "policy.yaml").write_text("limits: {moves: 1}")
    return tmp_path / "policy.yaml"


def follow(path):
    return PolicyFile(path, lambda: read_policy(str(path)))


def refreshes(source):
    return [source.refresh() for _ in range(3)]


def test_a_file_is_read_only_once_it_has_stopped_changing(path):
    source = follow(path)
    assert refreshes(source) == [False, False, False]
    path.write_text("kind: Policy\n")
    assert not source.refresh()
    path.write_text("kind: Policy\nlimits: {moves: 22}")
    assert refreshes(source) == [False, True, False]
    assert source.policy.limits.moves == 22


def test_a_config_map_changes_by_the_swap_of_a_link(path, tmp_path):
    (mounted := tmp_path / "mounted").symlink_to(path)
    source = follow(mounted)
    (tmp_path / "next.yaml").write_text("limits: {moves: 2}")
    (tmp_path / "link").symlink_to(tmp_path / "next.yaml")
    (tmp_path / "link").replace(mounted)
    assert any(refreshes(source))
    assert source.policy.limits.moves == 2


@pytest.mark.parametrize("text", ["limits: {movs: 22}", "limits: [", "", None])
def test_a_broken_or_missing_file_leaves_the_policy_as_it_was(path, text):
    source = follow(path)
    path.unlink() if text is None else path.write_text(text)
    assert not any(refreshes(source))
    assert (source.valid, source.policy.limits.moves) == (False, 1)
    path.write_text("limits: {moves: 333}")
    assert any(refreshes(source))
    assert (source.valid, source.policy.limits.moves) == (True, 333)


def test_a_broken_file_does_not_start(path):
    path.write_text("limits: [")
    with pytest.raises(InputError):
        follow(path)
