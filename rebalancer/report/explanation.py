"""The view of an explanation."""

from rebalancer.audit.explanation import Explanation, Placement, PodExplanation
from rebalancer.report.audit import fix_group
from rebalancer.report.plan import grouped, move_section, refusal_section
from rebalancer.report.view import Group, Tone, View, notes_section, section
from rebalancer.words import count, moment, some


def explanation_view(result: Explanation) -> View:
    fixes = dict.fromkeys([*result.fixes, *(fix for pod in result.pods for fix in pod.fixes)])
    facts = [f"{fact.name}: {fact.value}" for fact in result.facts]
    # Replicas mostly share one placement.
    placed = grouped((pod for pod in result.pods if pod.placement), lambda p: repr(p.placement))
    blocks = [
        *section("Facts", [Group(result.subject, lines=facts)]),
        *section("Pods", [_pods(result.pods)] if result.pods else []),
        *section(
            "Where the scheduler would put it",
            [
                group
                for pods in placed.values()
                if pods[0].placement
                for group in _placement(some([pod.name for pod in pods], 2), pods[0].placement)
            ],
        ),
        *move_section(result.moves),
        *refusal_section(result.refusals),
        *section("What would change the answer", [*map(fix_group, fixes)]),
        *notes_section(result.notes),
    ]
    return View(
        "Explanation", result.answer, Tone.PLAIN, blocks, f"As of {moment(result.created)}."
    )


def _pods(pods: list[PodExplanation]) -> Group:
    rows = [(f"{p.namespace}/{p.name}", p.node or "-", p.reason or "-", p.answer) for p in pods]
    return Group(columns=("Pod", "Node", "Held by", "Answer"), rows=rows)


def _placement(pods: str, placement: Placement) -> list[Group]:
    fits = Group(
        f"{pods}: fits {placement.feasible:,} of {count(placement.nodes, 'node')}",
        columns=("Nodes", "Turned down by", "Such as"),
        rows=[(f"{r.nodes:,}", r.filter, ", ".join(r.examples)) for r in placement.rejections],
    )
    scores = Group(
        "The best nodes",
        columns=("Node", "Score", "", "Made up of"),
        rows=[
            (
                best.node,
                str(best.score),
                ", ".join(["likely"] * best.likely + ["here now"] * best.current),
                ", ".join(f"{plugin} {score}" for plugin, score in best.scores.items() if score),
            )
            for best in placement.best
        ],
    )
    return [fits, scores] if placement.best else [fits]
