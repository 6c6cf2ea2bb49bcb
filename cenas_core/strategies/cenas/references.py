"""Algorithm 2: the reference points, which draw the boundary between good and poor. Objectives are normalised."""

import numpy as np
import scipy

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array


def angles(F: Array) -> Array:
    """Eq. 3, as the acute angle between each pair of rows."""
    unit = F / np.maximum(np.linalg.norm(F, axis=1, keepdims=True), 1e-300)
    return np.arccos(np.minimum(np.abs(unit @ unit.T), 1))


def cluster_by_angle(F: Array) -> list[Array]:
    """The rows of each cluster: average linkage on angles, stopped after the closest 40% of its merges."""
    if len(F) <= 3:
        return [np.arange(len(F))]
    tree = scipy.cluster.hierarchy.linkage(angles(F)[np.triu_indices(len(F), 1)], "average")
    labels = scipy.cluster.hierarchy.fcluster(tree, np.quantile(tree[:, 2], 0.4), "distance")
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def select_references(F: Array, cluster_threshold: int = 3) -> Array:
    """Algorithm 2: the centre of each cluster of the first front, and both ends of a cluster of more than N_c."""
    front = F[dominance.nondominated(F)]
    references = []
    for rows in cluster_by_angle(front):
        cluster = front[rows]
        references.append(cluster.mean(axis=0))  # Eq. 4
        if len(cluster) > cluster_threshold:
            one_end, other_end = divmod(angles(cluster).argmax(), len(cluster))
            references += [cluster[one_end], cluster[other_end]]
    return np.array(references)


def random_references(F: Array, count: int, rng: np.random.Generator) -> Array:
    """Variants C and D of Table II: members of the population, at random."""
    return rng.permutation(F)[:count]


def knee_references(F: Array) -> Array:
    """The paper's future work: the knee of each cluster of the first front, and the front's extremes."""
    front = F[dominance.nondominated(F)]
    knees = [rows[dominance.knee(front[rows])] for rows in cluster_by_angle(front)]
    return front[np.union1d(knees, front.argmin(axis=0))]
