"""Making items on other threads while the ones before them are used."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    with ThreadPoolExecutor(1) as maker:
        upcoming = maker.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = maker.submit(next, items, None)
            yield item


def map_ahead[Item, Result](
    work: Callable[[Item], Result], items: Iterator[Item], threads: int
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in order. `Executor.map` would first read all the items."""
    begun: deque[Future[tuple[Item, Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            begun.append(pool.submit(lambda own: (own, work(own)), item))
            if len(begun) > threads:
                yield begun.popleft().result()
        yield from (future.result() for future in begun)
