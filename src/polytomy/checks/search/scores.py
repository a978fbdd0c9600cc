"""The evidence for each split: a set of categories divided into branches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from polytomy.engine.blocks import make_blocks
from polytomy.engine.evidence import Problems, importance_sample, laplace
from polytomy.engine.families.softmax import Softmax, SoftmaxLikelihood
from polytomy.engine.stores import LocalStore
from polytomy.model.model import Model
from polytomy.model.node_model import NodeModel
from polytomy.model.tree import Branch, Fork
from polytomy.parallel import parallel_map, spans
from polytomy.progress import Progress
from polytomy.rows.cells import Cells
from polytomy.rows.sample import Sample

Split = tuple[Branch, ...]  # each branch sorted, and the branches too

_BATCH_ELEMENTS = 400_000
_WORTH_THREADS = 200  # splits
_MATTERS = 0.05  # a scale's share of a split's evidence


def members(split: Split) -> Branch:
    return tuple(sorted(category for branch in split for category in branch))


class Scores:
    """Each split's evidence is averaged over the slopes' prior scales, on its own, so trees still factorise."""

    def __init__(self, model: Model, sample: Sample, slopes: Sequence[float], seed: int, progress: Progress) -> None:
        self.evidence: dict[Split, float] = {}
        self.corrected: set[Split] = set()
        self._model, self._slopes, self._seed, self._progress = model, slopes, seed, progress
        self._found: dict[Split, tuple[np.ndarray, np.ndarray]] = {}  # modes and log evidences, by scale
        cells, self.columns = Cells(model, sample), model.design.columns
        self._dtype = model.design.precision(cells.totals_squared())
        self._chunks = [(model.design.rows(table).widened(self.columns), counts) for table, counts in cells.chunks()]
        self.rows = len(cells)
        self.statistics = np.sum([counts @ rows.dense.astype(self._dtype).T for rows, counts in self._chunks], axis=0)
        self.counts = np.sum([counts.sum(axis=1) for _, counts in self._chunks], axis=0)
        self._node, self._precisions = cache(self._node_model), cache(self._prior_precisions)

    def gram(self) -> np.ndarray:
        return np.sum([(rows.dense * counts.sum(axis=0)) @ rows.dense.T for rows, counts in self._chunks], axis=0)

    def add(self, splits: Iterable[Split]) -> None:
        """Score the new ones by Laplace's approximation."""
        alike: dict[tuple[Branch, int], list[Split]] = defaultdict(list)
        for split in dict.fromkeys(splits):
            if split not in self.evidence:
                alike[members(split), len(split)].append(split)
        count = sum(map(len, alike.values()))
        self._progress.plan(count)
        if count * self.rows > _WORTH_THREADS * 1000:
            parallel_map(self._approximate, list(alike.values()))
        else:
            for own in alike.values():
                self._approximate(own)

    def correct(self, split: Split) -> None:
        """Replace the approximation by importance sampling; a minor scale takes the main one's correction."""
        (modes, rough), problems = self._found[split], self._problems([split], self._normaliser(split))
        rng = np.random.default_rng([self._seed, *(number for branch in split for number in (*branch, 999))])
        shares, change = np.exp(rough - np.logaddexp.reduce(rough)), np.empty(len(rough))
        for rank, scale in enumerate(np.argsort(-shares)):
            if shares[scale] > _MATTERS:
                change[scale] = (
                    importance_sample(problems.take(slice(scale, scale + 1)), modes[scale], rng) - rough[scale]
                )
                change[:] = change if rank else change[scale]
        self.evidence[split] = _log_mean(rough + change)
        self.corrected.add(split)

    def _approximate(self, splits: list[Split]) -> None:
        normaliser, scales = self._normaliser(splits[0]), len(self._slopes)
        size = max(min(normaliser.rows, 4096), normaliser.parameters.size) * normaliser.parameters.size * scales
        for span in spans(len(splits), _BATCH_ELEMENTS // size):
            modes, evidence = laplace(self._problems(splits[span], normaliser))
            for index, split in enumerate(splits[span]):
                own = slice(index * scales, (index + 1) * scales)
                self._found[split], self.evidence[split] = (
                    (modes[own], evidence[own]),
                    _log_mean(evidence[own]),
                )
            self._progress.advance(span.stop - span.start)

    def _normaliser(self, split: Split) -> SoftmaxLikelihood:
        blocks, chosen = [], list(members(split))
        for rows, counts in self._chunks:
            placed = np.zeros((len(split), len(rows)))
            placed[-1] = counts[chosen].sum(axis=0)
            blocks += make_blocks(rows, placed, self._dtype)
        return SoftmaxLikelihood(LocalStore(blocks), self._node((1,) * len(split)).parameters, self._dtype)

    def _problems(self, splits: list[Split], normaliser: SoftmaxLikelihood) -> Problems:
        observed = [np.column_stack([self.statistics[list(b)].sum(axis=0) for b in split[:-1]]) for split in splits]
        means = [self._node(tuple(map(len, split))).prior.mean for split in splits]
        count, scales = len(splits), len(self._slopes)
        return Problems(
            normaliser,
            np.reshape(observed, (count, -1)).repeat(scales, axis=0),
            np.repeat(means, scales, axis=0),
            np.tile(self._precisions(len(splits[0])), (count, 1, 1)),
        )

    def _node_model(self, sizes: tuple[int, ...], slopes: float | None = None) -> NodeModel:
        """Its parameters and prior depend only on how many categories each branch holds."""
        prior = self._model.specification.prior
        fork = Fork(Softmax(), tuple((0,) * size for size in sizes), len(sizes) - 1)
        return NodeModel(fork, self._model.design, prior if slopes is None else replace(prior, slopes=slopes))

    def _prior_precisions(self, branches: int) -> np.ndarray:
        nodes = [self._node_model((1,) * branches, sd) for sd in self._slopes]
        return np.array([node.prior.typical.leading_precision()[0] for node in nodes])


def _log_mean(values: np.ndarray) -> float:
    return float(np.logaddexp.reduce(values) - np.log(len(values)))
