"""Locally weighted quadratic regression (Kern, Hansen and Koumoutsakos, 2006)."""

import numpy as np
import scipy

from cenas_core.problem.variables import Array


def neighbours(n: int) -> int:
    """The points that one fit uses: twice as many as a full quadratic has coefficients."""
    return n * (n + 3) + 2


def predict_locally(X: Array, y: Array, queries: Array) -> Array:
    """For each query, the value of a quadratic of its own, fitted to its nearest rows of X. A row keeps its own y."""
    n = X.shape[1]
    first, second = np.triu_indices(n + 1)
    predictions = np.empty(len(queries))
    for i, distances in enumerate(scipy.spatial.distance.cdist(queries, X)):
        near = np.argsort(distances, kind="stable")[: neighbours(n)]
        nearest, reach = near[0], distances[near[-1]]
        predictions[i] = y[nearest]
        if distances[nearest] <= 1e-9 * reach:
            continue
        Z = np.column_stack([np.ones(len(near)), (X[near] - queries[i]) / reach])
        root_weights = 1 - (distances[near] / reach) ** 2  # the weights are the biquadratic kernel
        design = Z[:, first] * Z[:, second] * root_weights[:, None]
        normal = design.T @ design
        normal[np.diag_indices_from(normal)] += 1e-13 * normal.diagonal() + 1e-30
        moments = design.T @ (root_weights * (y[near] - y[nearest]))
        _, coefficients, failed = scipy.linalg.lapack.dposv(normal, moments)
        predictions[i] += 0 if failed else coefficients[0]  # centred on the query, the constant is the value
    return predictions
