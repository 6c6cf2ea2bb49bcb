"""An architecture as plain data: a normal and a reduction cell, and their place in a search space.

A cell has seven nodes. Nodes 0 and 1 are its inputs, nodes 2 to 5 each sum two operations on earlier nodes, and node 6
concatenates nodes 2 to 5.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from cenas_core import Choice

OPERATIONS = (
    "none",
    "max_pool_3x3",
    "avg_pool_3x3",
    "skip_connect",
    "sep_conv_3x3",
    "sep_conv_5x5",
    "dil_conv_3x3",
    "dil_conv_5x5",
)
KINDS = ("normal", "reduce")
NODES = (2, 3, 4, 5)
TARGETS = tuple(node for node in NODES for _ in range(2))  # the node that each of a cell's eight edges feeds
_EDGE_NAMES = tuple(f"{node}{side}" for node in NODES for side in "ab")


class Edge(NamedTuple):
    """One column of the encoding matrix: an operation and the node that it reads."""

    source: int
    operation: str


Edges = tuple[Edge, ...]


def _edges(pairs: Iterable[Iterable[Any]]) -> Edges:
    edges = tuple(Edge(*pair) for pair in pairs)
    if len(edges) != len(TARGETS):
        raise ValueError(f"A cell has {len(TARGETS)} edges, two for each of nodes 2 to 5, but got {len(edges)}.")
    for target, (source, operation) in zip(TARGETS, edges, strict=True):
        if source not in range(target):
            raise ValueError(f"Node {target} can only read nodes 0 to {target - 1}, but reads {source!r}.")
        if operation not in OPERATIONS:
            raise ValueError(f"Unknown operation {operation!r}. Choose from {', '.join(OPERATIONS)}.")
    return edges


@attrs.frozen
class Genotype:
    """The two cells, each as eight (source node, operation) pairs."""

    normal: Edges = attrs.field(converter=_edges)
    reduce: Edges = attrs.field(converter=_edges)

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """Draw every source and operation uniformly."""
        sources = rng.integers(TARGETS, size=(len(KINDS), len(TARGETS))).tolist()
        operations = rng.choice(OPERATIONS, size=(len(KINDS), len(TARGETS))).tolist()
        return cls(*map(zip, sources, operations, strict=True))

    @classmethod
    def uniform(cls, operation: str) -> Self:
        """Put one operation on every edge, reading the cell's two inputs."""
        edges = [(0, operation), (1, operation)] * len(NODES)
        return cls(edges, edges)

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        """Read a point of `search_space()`."""
        return cls(*([(params[f"{k}_{e}_input"], params[f"{k}_{e}_op"]) for e in _EDGE_NAMES] for k in KINDS))

    def to_params(self) -> dict[str, Any]:
        """Write a point of `search_space()`."""
        params: dict[str, Any] = {}
        for kind in KINDS:
            for name, edge in zip(_EDGE_NAMES, self.edges(kind), strict=True):
                params[f"{kind}_{name}_input"], params[f"{kind}_{name}_op"] = edge
        return params

    def edges(self, kind: str) -> Edges:
        return self.normal if kind == "normal" else self.reduce

    def matrix(self, kind: str) -> np.ndarray:
        """The paper's 2×8 encoding matrix of one cell: source nodes above, indices into `OPERATIONS` below."""
        return np.array([(source, OPERATIONS.index(operation)) for source, operation in self.edges(kind)]).T


def search_space() -> dict[str, Choice]:
    """The 32 entries of the two encoding matrices.

    Redrawing an `_input` variable is the paper's hidden-state mutation, and redrawing an `_op` its operation mutation.
    """
    space = {}
    for kind in KINDS:
        for name, target in zip(_EDGE_NAMES, TARGETS, strict=True):
            space[f"{kind}_{name}_input"] = Choice(list(range(target)))
            space[f"{kind}_{name}_op"] = Choice(list(OPERATIONS))
    return space


def canonical(params: Mapping[str, Any]) -> dict[str, Any]:
    """One canonical form for each design: a sum has no order, and `none` reads nothing."""

    def tidy(edges: Edges) -> list[Edge]:
        plain = [Edge(0, "none") if edge.operation == "none" else edge for edge in edges]
        return [edge for _, edge in sorted(zip(TARGETS, plain, strict=True))]

    genotype = Genotype.from_params(params)
    return Genotype(tidy(genotype.normal), tidy(genotype.reduce)).to_params()


_SEP, _DIL, _MAX, _SKIP = "sep_conv_3x3", "dil_conv_3x3", "max_pool_3x3", "skip_connect"
DARTS_V2 = Genotype(
    normal=[(0, _SEP), (1, _SEP), (0, _SEP), (1, _SEP), (1, _SEP), (0, _SKIP), (0, _SKIP), (2, _DIL)],
    reduce=[(0, _MAX), (1, _MAX), (2, _SKIP), (1, _MAX), (0, _MAX), (2, _SKIP), (2, _SKIP), (1, _MAX)],
)
