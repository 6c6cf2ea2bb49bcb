"""Algorithm 5 of the CENAS paper: a bagged ensemble of support vector machines."""

from collections.abc import Callable

import numpy as np
import scipy

from cenas_core.problem.variables import Array


def train_ensemble(X: Array, good: Array, rng: np.random.Generator, size: int = 11) -> Callable[[Array], Array]:
    """Fits `size` SVMs, each to a bootstrap of both classes. Returns a function from rows to their share of votes."""
    import sklearn
    from sklearn.svm import SVC

    squared = scipy.spatial.distance.cdist(X, X, "sqeuclidean")
    gamma = 2 / (squared.mean() or 1)
    K = np.exp(-gamma * squared)
    classes = [np.flatnonzero(good == value) for value in (True, False)]
    weights, offsets = np.zeros((len(X), size)), np.zeros(size)
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for member in range(size):
            rows, draws = np.unique(np.concatenate([rng.choice(c, len(c)) for c in classes]), return_counts=True)
            balance = len(X) / 2 / np.where(good[rows], *map(len, classes))
            svm = SVC(C=10, kernel="precomputed", random_state=0).fit(
                K[np.ix_(rows, rows)], good[rows], draws * balance
            )
            weights[rows[svm.support_], member], offsets[member] = svm.dual_coef_[0], svm.intercept_[0]

    def votes(rows: Array) -> Array:
        kernel = np.exp(-gamma * scipy.spatial.distance.cdist(rows, X, "sqeuclidean"))
        return (kernel @ weights + offsets > 0).mean(axis=1)

    return votes
