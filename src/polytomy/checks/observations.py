"""The fitted observations, each distinct pair of predictors and outcome once."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from polytomy.answers.source import BLOCK_ELEMENTS
from polytomy.parallel import parallel_map, spans
from polytomy.posterior.posterior import Posterior
from polytomy.posterior.row_predictor import RowPredictor
from polytomy.rows.counting import collapse_copies
from polytomy.rows.sample import Sample

LEAST_LIKELIHOOD = 1e-30


@dataclass(frozen=True)
class Observations:
    outcomes: np.ndarray
    weights: np.ndarray
    first: np.ndarray  # one of the sample's rows for each
    place: np.ndarray  # for each of the sample's rows, its place here
    predictor: RowPredictor

    @classmethod
    def of(cls, posterior: Posterior, sample: Sample) -> Observations:
        copies = collapse_copies([own.table for own in sample.by_copy()])
        distinct, predictor = copies[0], RowPredictor.of(posterior, [own.table for own in copies])
        outcomes = posterior.model.outcomes(distinct.table)
        return cls(outcomes, distinct.totals(sample.weights), distinct.first, distinct.place, predictor)

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def categories(self) -> int:
        return len(self.predictor.predictors[0].model.categories)

    def take(self, chosen: np.ndarray) -> Observations:
        """Each as a sample's one row."""
        predictor = replace(self.predictor, tables=[own.take(chosen) for own in self.predictor.tables])
        return Observations(
            self.outcomes[chosen], self.weights[chosen], self.first[chosen], np.arange(len(chosen)), predictor
        )

    def thinned(self, draws: int) -> Observations:
        return replace(self, predictor=self.predictor.thinned(draws))

    def batch(self, first: int, batches: int) -> Observations:
        """One of several interleaved parts, with its own batch of the draws."""
        taken = self.take(np.arange(first, len(self), batches))
        return replace(taken, predictor=taken.predictor.batch(first, batches))

    def spans(self, categories: int) -> list[slice]:
        """Small enough to hold all their draws for this many categories."""
        return spans(len(self), BLOCK_ELEMENTS // (self.predictor.count * categories))

    def map[Result](self, function: Callable[[slice], Result], categories: int = 1) -> list[Result]:
        return parallel_map(function, self.spans(categories))

    def likelihoods(self, span: slice) -> np.ndarray:
        """(observations, draws): the probability of what was observed."""
        found = self.predictor.of_outcomes(span, self.outcomes[span])
        return np.maximum(found, LEAST_LIKELIHOOD, out=found)

    def means(self) -> np.ndarray:
        """(observations, categories)."""
        return np.concatenate(self.map(self.predictor.means))
