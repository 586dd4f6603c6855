"""What a move costs its pod's owner, where a protection was lifted to allow it."""

from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.eligibility.storage import lost_paths
from rebalancer.planner.plan import Method
from rebalancer.policy.schema import Protection
from rebalancer.words import some


def harm(candidate: Candidate, method: Method | None = None) -> str:
    """Such as "its /data is lost", or "". With no method, the likelier one is assumed."""
    if not (lifted := candidate.lifted) or candidate.pod.finished:
        return ""
    workload, found = candidate.workload, []
    if Protection.LOCAL_DATA in lifted and (paths := lost_paths(candidate)):
        found.append(f"its {some(paths)} {'are' if paths[1:] else 'is'} lost")
    evicted = method is Method.EVICT or (method is None and Protection.DOWNTIME in lifted)
    if evicted and not candidate.pod.owner:
        found.append("nothing replaces it")
    elif evicted and not workload.controller:
        found.append(f"its work is cut short, and is left to its {workload.kind} to start again")
    elif evicted and candidate.pod.ready and workload.ready < 2:
        found.append("it is down until its replacement is Ready")
    return ", and ".join(found)
