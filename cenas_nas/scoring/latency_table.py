"""The latency of cells as a sum over their operations, which is quick enough for a formula."""

from collections.abc import Mapping

from cenas_nas.data.prepared import Description
from cenas_nas.scoring.costs import latencies
from cenas_nas.spaces.architecture import Cells
from cenas_nas.spaces.cells.cell import OPERATIONS, TARGETS, Genotype
from cenas_nas.spaces.cells.plan import Plan


def measure_table(plan: Plan, data: Description, device: str) -> dict[str, float]:
    """What each operation adds to a network without any, in each place that it can have.

    It is measured once, before any worker starts. The search adds up entries, and so times nothing on a busy device.
    """
    empty = Genotype.uniform("none")
    probes = {"base": (empty, 1)}
    for operation in OPERATIONS[1:]:
        outer = Genotype.uniform(operation).normal
        inner = [(0, "none") if target == 2 else (2, operation) for target in TARGETS]
        probes[_entry("normal", 0, operation)] = Genotype(outer, empty.reduce), len(outer)
        probes[_entry("reduce", 0, operation)] = Genotype(empty.normal, outer), len(outer)
        probes[_entry("reduce", 2, operation)] = Genotype(empty.normal, inner), len(inner) - 2
    networks = [Cells(genotype, plan) for genotype, _ in probes.values()]
    times = dict(zip(probes, latencies(networks, data, device, seconds=0.03), strict=True))
    added = {name: (times[name] - times["base"]) / edges for name, (_, edges) in probes.items()}
    return added | {"base": times["base"]}


def estimate(genotype: Genotype, table: Mapping[str, float]) -> float:
    edges = [
        (kind, *edge) for kind in ("normal", "reduce") for edge in genotype.edges(kind) if edge.operation != "none"
    ]
    return round(table["base"] + sum(table[_entry(*edge)] for edge in edges), 4)


def _entry(kind: str, source: int, operation: str) -> str:
    return f"{kind} {operation}" + " strided" * (kind == "reduce" and source < 2)
