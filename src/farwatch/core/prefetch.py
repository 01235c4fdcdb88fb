"""Making the next item on another thread while this one is used."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat


def prefetch[Item](items: Iterator[Item]) -> Iterator[Item]:
    with ThreadPoolExecutor(1) as maker:
        for item in maker.map(lambda _: next(items, None), repeat(None), buffersize=1):
            if item is None:
                return
            yield item
