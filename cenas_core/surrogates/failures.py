"""A result with a penalty value, such as 1e9 for a diverged run, is a failure to every model."""

import attrs
import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.numerics.penalties import penalties
from cenas_core.problem.definition import Problem


def penalties_as_failures(evidence: Evidence, problem: Problem) -> Evidence:
    """A penalty in one outcome discredits the others too: a diverged run is not really quick."""
    objectives = np.where(problem.is_target, abs(evidence.Y + problem.targets), evidence.Y)[:, ~problem.known_F]
    penalised = penalties(np.hstack([objectives, evidence.G[:, ~problem.known_G]])).any(axis=1)
    return attrs.evolve(evidence, failed=evidence.failed | penalised, complete=evidence.complete & ~penalised)
