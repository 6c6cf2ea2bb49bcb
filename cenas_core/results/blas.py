"""One BLAS thread is faster on matrices this small, leaves the cores to evaluations, and repeats exactly."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import threadpoolctl

# The thread count is the process's, so limits on it must nest. A forked process needs a lock of its own.
_IN_USE: dict[int, threading.RLock] = {}


@functools.cache
def _libraries() -> list[threadpoolctl.LibController]:
    import scipy.linalg  # noqa: F401  loads SciPy's own BLAS, so that the controller finds it

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    with _IN_USE.setdefault(os.getpid(), threading.RLock()):
        before = [(blas, threads) for blas in _libraries() if (threads := blas.num_threads) != 1]
        try:
            for blas, _ in before:
                blas.set_num_threads(1)
            yield
        finally:
            for blas, threads in before:
                blas.set_num_threads(threads)
