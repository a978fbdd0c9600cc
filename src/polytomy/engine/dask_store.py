"""Blocks that live with Dask's workers. Dask's own scheduler rebuilds them if a worker is lost."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask

from polytomy.engine.blocks import Block
from polytomy.engine.devices import Array
from polytomy.engine.stores import Kernel, add_up, for_each_share
from polytomy.parallel import single_threaded_blas

_FAN_IN = 32


class DaskStore:
    def __init__(self, partitions: Sequence[Any], node: int) -> None:
        """Each partition is a persisted list, by node, of lists of blocks."""
        self._partitions, self._node = partitions, node

    def total(self, kernel: Kernel, work: float, *arguments: Any) -> tuple[Array, ...]:
        # Wrapped in a partial, so that Dask does not search the arrays for tasks.
        calls = [partial(_run, kernel, self._node, own) for own in for_each_share(arguments, len(self._partitions))]
        parts = [dask.delayed(call)(partition) for call, partition in zip(calls, self._partitions)]
        while len(parts) > _FAN_IN:
            parts = [dask.delayed(add_up)(parts[start : start + _FAN_IN]) for start in range(0, len(parts), _FAN_IN)]
        return add_up(dask.compute(*parts, optimize_graph=False))


def _run(kernel: Kernel, node: int, arguments: tuple[Any, ...], blocks: list[list[Block]]) -> tuple[Array, ...]:
    with single_threaded_blas():
        return kernel(blocks[node], *arguments)
