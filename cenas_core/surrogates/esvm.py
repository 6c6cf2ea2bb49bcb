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
            bootstrap = np.concatenate([rng.choice(members, len(members)) for members in classes])
            rows, draws = np.unique(bootstrap, return_counts=True)
            class_sizes = np.where(good[rows], good.sum(), (~good).sum())
            sample_weights = draws * (len(X) / 2 / class_sizes)  # both classes weigh the same
            svm = SVC(C=10, kernel="precomputed", random_state=0)
            svm.fit(K[np.ix_(rows, rows)], good[rows], sample_weights)
            weights[rows[svm.support_], member] = svm.dual_coef_[0]
            offsets[member] = svm.intercept_[0]

    def votes(rows: Array) -> Array:
        kernel = np.exp(-gamma * scipy.spatial.distance.cdist(rows, X, "sqeuclidean"))
        return (kernel @ weights + offsets > 0).mean(axis=1)

    return votes
