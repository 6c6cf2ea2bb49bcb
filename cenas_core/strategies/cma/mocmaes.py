"""MO-CMA-ES (Igel, Hansen and Roth, 2007), where a child succeeds if it survives (Voss, Hansen and Igel, 2010)."""

from collections.abc import Mapping

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.numerics.elitist_cma import Mutation
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies import notes, options
from cenas_core.strategies.cma.box import Box, read_start, require_ordered
from cenas_core.strategies.first_generation import first_generation, is_first
from cenas_core.strategies.nsga2 import require_few_objectives
from cenas_core.strategies.screening import Payoff, Screening
from cenas_core.strategy import History, Points, Proposal, Results

OUTSIDE = 4  # deviations by which an individual may lie outside the box: its children mostly stay on the bound
FIRST_REACH = 0.5  # of the first step size, for the children of added results; random points do the exploring


@attrs.frozen(eq=False)
class Lineage:
    """The note of a generation."""

    samples: Array  # the children as they were bred, which may be outside the box
    parents: Array  # for each child, its parent's id
    passed: Array | None = None  # the ids of parents whose pre-children were all passed over, and so have failed


@attrs.frozen(eq=False)
class Population:
    box: Box
    first: Mutation  # of an individual that has no parent
    points: Points  # best first. X may lie outside the box, and F is that of the nearest point inside
    mutations: tuple[Mutation, ...] = ()
    ids: tuple[int, ...] = ()
    births: int = 0
    payoff: Payoff = attrs.field(factory=Payoff)


@attrs.frozen(kw_only=True)
class MOCMAES(Screening):
    """Several objectives on ordered variables. Each individual adapts its own step size and covariance.

    In a generation every individual has a child. With `steady_state`, one from the first front has, and selection
    follows at once. `step_size` is a number or maps names to numbers, in the user's units.
    """

    population_size: int = options.whole(20, low=2)
    step_size: float | Mapping[str, float] | None = options.sizes()
    steady_state: bool = options.one_of(False, True)

    def start(self, problem: Problem) -> Population:
        if problem.n_objectives == 1:
            raise ValueError("MOCMAES takes several objectives, not one; use 'saacmes' or 'cmaes'")
        require_few_objectives(problem)
        require_ordered(problem.space, "MOCMAES")
        box = Box(problem)
        steps = read_start(problem.space, None, self.step_size)[1][box.free]
        return Population(box, Mutation(1.0, np.diag(steps), np.zeros(box.n)), Points.none(problem))

    def propose(
        self, state: Population, history: History, pending: Array, n: int, rng: np.random.Generator
    ) -> Proposal:
        points = state.points
        if is_first(points, self.population_size):

            def breed_first(parents: Array, count: int) -> Array:
                return _children(state, rng.integers(len(parents), size=count), FIRST_REACH, rng)

            return Proposal(first_generation(points, self.population_size, breed_first, history, rng))
        if self.steady_state:
            parents = rng.choice(np.flatnonzero(dominance.ranks(points.F, points.violation) == 0), n)
        else:
            parents = np.resize(np.flatnonzero(~points.failed), len(points))

        def breed(places: Array, attempt: int) -> Array:
            return _children(state, parents[places], 1.5**attempt, rng)  # where near points are taken, reach further

        brood = self._brood(breed, len(parents), points, state.payoff, history, rng)
        ids, fertile = np.array(state.ids), parents[brood.places]
        lineage = Lineage(brood.X, ids[fertile], ids[np.setdiff1d(parents, fertile)] if self.screen else None)
        return Proposal(brood.X, brood.note | notes.write(lineage), brood.stats)

    def update(self, state: Population, results: Results) -> Population:
        lineage = notes.read(Lineage, results.note)
        children, parents = _with_parents(state, results, lineage)
        everyone = state.points + children
        kept = everyone.best(self.population_size, "hypervolume").tolist()

        mutations, survivors = dict(enumerate(state.mutations)), set(kept)
        if lineage and lineage.passed is not None:
            for row in np.flatnonzero(np.isin(state.ids, lineage.passed)).tolist():
                mutations[row] = mutations[row].rewarded(False)
        for row, parent in enumerate(parents, len(state.points)):
            if parent >= 0:
                mutations[parent] = mutations[parent].rewarded(row in survivors)
            if row in survivors:
                mutations[row] = _mutation(state, everyone.X[row], parent, orphan=bool(lineage and state.ids))

        box, points = state.box, everyone[kept]
        reach = OUTSIDE * np.array([mutations[row].deviations for row in kept]).reshape(-1, box.n)
        X = box.embed(points.X[:, box.free].clip(box.low - reach, box.high + reach))
        ids = [*state.ids, *range(state.births, state.births + len(results))]
        return attrs.evolve(
            state,
            points=Points(X, points.F, points.G),
            mutations=tuple(mutations[row] for row in kept),
            ids=tuple(ids[row] for row in kept),
            births=state.births + len(results),
            payoff=state.payoff.after(state.points, results, np.array(kept)),
        )


def _children(state: Population, parents: Array, reach: float, rng: np.random.Generator) -> Array:
    """A child of each of these rows of the population, with its parent's step times `reach`."""
    box = state.box
    starts = state.points.X[parents][:, box.free]
    normals = rng.standard_normal(starts.shape)
    steps = np.array([state.mutations[row].step(z) for row, z in zip(parents, normals, strict=True)])
    if box.discrete.any():  # so that integers go on changing
        steps += box.floor(starts.clip(box.low, box.high)) * rng.standard_normal(starts.shape)
    return box.embed(starts + steps * reach)


def _with_parents(state: Population, results: Results, lineage: Lineage | None) -> tuple[Points, list[int]]:
    """The results as they were bred, and their parents' rows: -1 for a point from elsewhere, or a parent that died."""
    if lineage is None or -1 in results.slots:
        return results, [-1] * len(results)
    rows = {id: row for row, id in enumerate(state.ids)}
    parents = [rows.get(id, -1) for id in lineage.parents[results.slots].tolist()]
    return Points(lineage.samples[results.slots], results.F, results.G), parents


def _mutation(state: Population, x: Array, parent: int, orphan: bool) -> Mutation:
    """A survivor's own. A child whose parent has died takes that of the nearest individual."""
    if parent >= 0:
        return state.mutations[parent].inherited((x - state.points.X[parent])[state.box.free])
    if not orphan:
        return state.first
    distances = np.linalg.norm((state.points.X - x) / state.box.space.width, axis=1)
    return state.mutations[int(distances.argmin())]
