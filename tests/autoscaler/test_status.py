from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rebalancer.autoscaler.status import GroupStatus, Status, read_status
from rebalancer.cluster.meta import Meta
from rebalancer.cluster.objects import ConfigMap

TEXT = """\
Cluster-autoscaler status at 2026-03-01 10:00:00.123456789 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=5 unready=0 notStarted=0 longNotStarted=0 registered=5)
               LastProbeTime:      2026-03-01 09:59:59.1 +0000 UTC m=+9000.1
  ScaleUp:     InProgress (ready=5 registered=5)
  ScaleDown:   NoCandidates (candidates=0)

NodeGroups:
  Name:        web
  Health:      Healthy (ready=3 unready=0 (resourceUnready=0) notStarted=0 longNotStarted=0 \
registered=3 longUnregistered=0 cloudProviderTarget=3 (minSize=2, maxSize=9))
               LastProbeTime:      2026-03-01 09:59:59.1 +0000 UTC m=+9000.1
  ScaleUp:     NoActivity (ready=3 cloudProviderTarget=3)
  ScaleDown:   NoCandidates (candidates=0)

  Name:        batch
  Health:      Healthy (ready=2 unready=0 notStarted=0 longNotStarted=0 registered=2 \
longUnregistered=0 cloudProviderTarget=4 (minSize=0, maxSize=9))
  ScaleUp:     InProgress (ready=2 cloudProviderTarget=4)
  ScaleDown:   NoCandidates (candidates=0)
"""
YAML = """\
time: 2026-03-01 11:00:00.123456789 +0100 CET
autoscalerStatus: Running
clusterWide:
  health: {status: Healthy, lastProbeTime: "2026-03-01T09:59:59Z"}
  scaleUp: {status: InProgress}
nodeGroups:
- name: web
  health:
    status: Healthy
    nodeCounts:
      registered: {total: 3, ready: 3}
    cloudProviderTarget: 3
    minSize: 2
    maxSize: 9
  scaleUp: {status: NoActivity, lastTransitionTime: null}
- name: batch
  health:
    {status: Healthy, cloudProviderTarget: 4, maxSize: 9, nodeCounts: {registered: {total: 2}}}
  scaleUp: {status: InProgress}
"""
WRITTEN = datetime(2026, 3, 1, 10, tzinfo=UTC)


def read(text, **annotations):
    return read_status([ConfigMap(Meta(annotations=annotations), {"status": text})])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", [TEXT, YAML], ids=["text", "yaml"])
def test_both_formats_say_the_same(text, newline):
    groups = (
        GroupStatus("web", 2, 3, False, target=3, registered=3, written=WRITTEN),
        GroupStatus("batch", 0, 4, True, target=4, registered=2, written=WRITTEN),
    )
    assert read(text.replace("\n", newline)) == Status(WRITTEN, groups, scaling_up=True)


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace(
            "Target=4)\n", "Target=4)\n  LastTransitionTime: 2026-03-01 10:00:00 +0000 UTC\n"
        ),
        YAML.replace("{status: InProgress}", "{lastTransitionTime: 2026-03-01T10:00:00Z}"),
    ],
    ids=["text", "yaml"],
)
def test_the_time_of_a_scale_up_is_read(text):
    assert [group.scale_up_changed for group in read(text).groups] == [None, WRITTEN]


def test_the_annotation_dates_a_status_that_has_no_time():
    stamp = {"cluster-autoscaler.kubernetes.io/last-updated": "2026-03-01 10:00:00.5 +0000 UTC"}
    assert read(YAML.partition("\n")[2], **stamp).written == WRITTEN


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("autoscalerStatus: Initializing\n", "starting"),
        (TEXT.partition("\n")[0] + "\nInitializing", "starting"),
        ("", "no known format"),
        ("[" * 100_000, "no known format"),
        (YAML.replace("minSize: 2", "minSize: two"), "no known format"),
        (TEXT.replace("minSize=2", ""), "no known format"),
    ],
    ids=["yaml-starting", "text-starting", "empty", "deep", "yaml-minimum", "text-minimum"],
)
def test_a_status_that_says_nothing_has_a_problem_and_no_groups(text, problem):
    status = read(text)
    assert problem in status.problem
    assert not status.groups


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([TEXT, YAML]),
    st.lists(
        st.tuples(
            st.integers(0, len(TEXT)),
            st.integers(0, 40),
            st.text(max_size=8) | st.text(":-[]{}&*!\n 09", max_size=8),
        ),
        min_size=1,
        max_size=4,
    ),
)
def test_a_damaged_status_never_raises(text, edits):
    for start, length, inserted in edits:
        text = text[:start] + inserted + text[start + length :]
    status = read(text)
    assert not (status.problem and status.groups)
    assert all(group.minimum >= 0 for group in status.groups)
    assert status.written is None or status.written.tzinfo
