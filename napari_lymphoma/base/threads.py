"""A thread pool behind a bounded queue."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
import threadpoolctl

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def core_count() -> int:
    """Cores that this process may use, which in a container or batch job is not all of them."""
    return int(joblib.cpu_count())


def map_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Generator[Result, None, None]:
    """`map` in order, with only a few items in hand at once, so that memory stays flat."""
    workers = workers or core_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="lymphoma")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class _OneBlasThread:
    """BLAS shares each small product among all cores, and so fights our own threads for them.

    Its limit is for the whole process, so it is put back when the last job that needs it has ended.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._libraries: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._libraries = self._libraries or threadpoolctl.ThreadpoolController()
            if not self._users:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
                self._let_go()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()
                    self._let_go()

    def _let_go(self) -> None:
        """threadpoolctl ignores all other threads until the one that last set a limit leaves a `with`."""
        with self._libraries.select(user_api="blas").limit():
            pass


one_blas_thread = _OneBlasThread()
