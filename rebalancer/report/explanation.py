"""The view of an explanation."""

from rebalancer.audit.explanation import Explanation, Placement, PodExplanation
from rebalancer.report.plan import grouped, move_section, refusal_section
from rebalancer.report.view import Group, Tone, View, notes_section, section
from rebalancer.words import count, moment, some


def explanation_view(result: Explanation) -> View:
    remedies = [*result.remedies, *(remedy for pod in result.pods for remedy in pod.remedies)]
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
        *section("What would change the answer", _remedies(remedies)),
        *notes_section(result.notes),
    ]
    return View(
        "Explanation", result.answer, Tone.PLAIN, blocks, f"As of {moment(result.created)}."
    )


def _remedies(remedies: list[str]) -> list[Group]:
    """A command stays with the sentence before it, and in one piece."""
    steps: list[tuple[list[str], list[str]]] = []
    for remedy in dict.fromkeys(remedies):
        is_command = remedy.startswith("kubectl ")
        if not steps or (steps[-1][1] and not is_command):
            steps.append(([], []))
        steps[-1][is_command].append(remedy)
    return [Group(lines=lines, code=commands) for lines, commands in steps]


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
