"""Where blocks live, and how a kernel is summed over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from polytomy.engine.devices import Array
from polytomy.machine import cores
from polytomy.parallel import parallel_map

_WORTH_A_THREAD = 100_000

Kernel = Callable[..., tuple[Array, ...]]


class Store(Protocol):
    """Whatever holds the blocks: this process, a GPU or other machines."""

    def total(self, kernel: Kernel, work: float, *arguments: Any) -> tuple[Array, ...]:
        """Sum `kernel(blocks, *arguments)` over all blocks. `work` estimates the elements touched.

        If an argument is a random generator, each share of the blocks gets an independent one.
        """


def for_each_share(arguments: tuple[Any, ...], shares: int) -> list[tuple[Any, ...]]:
    columns = [own.spawn(shares) if isinstance(own, np.random.Generator) else [own] * shares for own in arguments]
    return [tuple(column[share] for column in columns) for share in range(shares)]


def add_up(parts: Sequence[tuple[Array, ...]]) -> tuple[Array, ...]:
    return tuple(sum(terms[1:], terms[0]) for terms in zip(*parts))


@dataclass(frozen=True)
class OfKind:
    """Those of a store's blocks that have one class."""

    store: Store
    kind: type

    def total(self, kernel: Kernel, work: float, *arguments: Any) -> tuple[Array, ...]:
        return self.store.total(_of_kind, work, self.kind, kernel, *arguments)

    def gathered(self) -> list[Any]:
        return self.total(_listed, 0)[0]


def _of_kind(blocks: list[Any], kind: type, kernel: Kernel, *arguments: Any) -> tuple[Array, ...]:
    return kernel([block for block in blocks if type(block) is kind], *arguments)


def _listed(blocks: list[Any]) -> tuple[list[Any]]:
    return (blocks,)


class LocalStore:
    def __init__(self, blocks: list[Any], threaded: bool = True) -> None:
        self.blocks = blocks
        # By cores, not by threads: the order of the sum decides the draws, which a cap must not change.
        shares = min(cores(), len(blocks)) if threaded else 1
        self._shares = [blocks[first::shares] for first in range(shares)]

    def total(self, kernel: Kernel, work: float, *arguments: Any) -> tuple[Array, ...]:
        if work < _WORTH_A_THREAD * len(self._shares) or len(self._shares) < 2:
            return kernel(self.blocks, *arguments)
        calls = list(zip(self._shares, for_each_share(arguments, len(self._shares))))
        return add_up(parallel_map(lambda call: kernel(call[0], *call[1]), calls))
