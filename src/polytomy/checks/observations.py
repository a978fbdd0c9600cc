"""The fitted observations, each distinct pair of predictors and outcome once."""

from collections.abc import Callable
from dataclasses import dataclass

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

    def map[Result](self, function: Callable[[slice], Result], categories: int = 1) -> list[Result]:
        """Apply a function to spans small enough to hold all their draws for this many categories."""
        return parallel_map(function, spans(len(self), BLOCK_ELEMENTS // (self.predictor.count * categories)))

    def likelihoods(self, span: slice) -> np.ndarray:
        """(observations, draws): the probability of what was observed."""
        found = self.predictor.of_outcomes(span, self.outcomes[span])
        return np.maximum(found, LEAST_LIKELIHOOD, out=found)

    def means(self) -> np.ndarray:
        """(observations, categories)."""
        return np.concatenate(self.map(self.predictor.means))
