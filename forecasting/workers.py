"""The pool on which stations are retrained."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
from threadpoolctl import threadpool_limits


@contextmanager
def local_pool(workers: int | None = None) -> Iterator[Executor]:
    """A thread for each core. The compiled loops release the interpreter lock, and BLAS keeps to one thread."""
    with threadpool_limits(1), ThreadPoolExecutor(workers or os.cpu_count(), thread_name_prefix="retrain") as pool:
        yield pool
