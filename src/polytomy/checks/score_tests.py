"""Score tests for candidate columns.

The residuals are projected on the candidates, after removing what the fitted columns could absorb. That needs one pass
over the rows and no refit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
from scipy.special import chdtrc

from polytomy.checks.candidates import Candidate, cut_candidates, form_candidates
from polytomy.data.choices.tasks import pairs
from polytomy.data.table import Table
from polytomy.engine.curvature import Curvature
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.option_rows import OptionRows
from polytomy.engine.stores import LocalStore
from polytomy.engine.whitening import Whitening
from polytomy.model.node_model import NodeModel
from polytomy.model.regression import Regression
from polytomy.parallel import parallel_map
from polytomy.posterior.posterior import Posterior
from polytomy.rows.cells import Cells
from polytomy.rows.sample import Sample

_MOST_PARAMETERS = 1200  # added for curves and interactions, and again for each scale
MOST_COPIES = 9
_AT_ONCE = 4  # chunks of rows, each with a whole matrix of information
_RIDGE = 2.0  # a direction that rests on an event or two is far from chi-squared, and is discounted


@dataclass(frozen=True)
class ScoreTest:
    candidate: Candidate
    node: int | None  # None for a test over the whole tree
    degrees_of_freedom: int
    p_value: float


def score_tests(posterior: Posterior, sample: Sample) -> tuple[list[ScoreTest], list[Candidate]]:
    """The tests, and the candidates that the limit on their size left out. Imputed copies give their median p."""
    logits = sum(node.logits for node in posterior.model.nodes)
    forms, untested = _affordable(form_candidates(posterior.model, sample), logits)
    copies = list(zip(posterior.by_copy(), sample.by_copy()))[:MOST_COPIES]
    found, beyond = zip(*(_one_copy(own, rows, forms) for own, rows in copies))
    tests = [replace(own[0], p_value=float(np.median([test.p_value for test in own]))) for own in zip(*found)]
    return tests, [*untested, *beyond[0]]


def _one_copy(posterior: Posterior, sample: Sample, forms: list[Candidate]) -> tuple[list[ScoreTest], list[Candidate]]:
    model, cells, tests, untested = posterior.model, Cells(posterior.model, sample), [], []
    totals = {candidate: np.zeros(4) for candidate in forms}
    for index, node in enumerate(model.nodes):
        # A variable that a node is told to do without is not missed there.
        own = [candidate for candidate in forms if set(candidate.names) <= set(node.design.formula.variables)]
        for candidate, found in zip(own, _statistics(posterior, index, sample, cells, own)):
            totals[candidate] += found
        own, beyond = _affordable(cut_candidates(node), node.logits)
        untested += beyond
        for candidate, found in zip(own, _statistics(posterior, index, sample, cells, own)):
            tests.append(ScoreTest(candidate, index, candidate.width * (node.logits - 1), _p_value(*found[1:])))
    tests += [ScoreTest(own, None, int(total[0]), _p_value(*total[1:])) for own, total in totals.items() if total[0]]
    return tests, untested


def _affordable(candidates: list[Candidate], logits: int) -> tuple[list[Candidate], list[Candidate]]:
    taken, left, count = [], [], 0
    for candidate in candidates:
        if count + candidate.width * logits <= _MOST_PARAMETERS:
            taken.append(candidate)
            count += candidate.width * logits
        else:
            left.append(candidate)
    return taken, left


def _statistics(
    posterior: Posterior, index: int, sample: Sample, cells: Cells, candidates: Sequence[Candidate]
) -> list[np.ndarray]:
    """For each candidate: its parameters, its statistic, and that statistic's mean and half its variance by chance."""
    if not candidates:
        return []
    node = posterior.model.nodes[index]
    regression = _extended(node, candidates)
    added, mean = regression.parameters.size - node.parameters.size, posterior.positions(index).mean(axis=0)
    position = np.concatenate([np.zeros(added), mean])
    dtype = node.design.precision(cells.totals_squared())
    gradient, whole = _score_and_information(regression, position, cells, dtype)

    prior = node.prior.given(np.median(posterior.scales(index), axis=0)[None])
    gradient[added:] += prior(mean[None], value=False)[1][0]
    whitening = Whitening.of(Curvature(whole.dense[added:, added:], whole.cross[:, added:], whole.diagonal), prior)
    overlap = np.hstack([whole.dense[:added, added:], whole.cross[:, :added].T])
    absorbed = whitening.colour(whitening.pull_back(overlap))
    projection = np.hstack([np.eye(added), -absorbed])
    score, information = projection @ gradient, whole.dense[:added, :added] - absorbed @ overlap.T
    by_design = sample.score_covariance(posterior.model, [regression], [position])
    variance = information if by_design is None else projection @ by_design @ projection.T

    found, start = [], 0
    for candidate in candidates:
        own = regression.parameters.span(slice(start, start + candidate.width))
        inverse = np.linalg.inv(information[own, own] + _RIDGE * np.eye(own.stop - own.start))
        spread, statistic = inverse @ variance[own, own], score[own] @ inverse @ score[own]
        found.append(np.array([len(inverse), statistic, np.trace(spread), (spread * spread.T).sum()]))
        start += candidate.width
    return found


def _extended(node: NodeModel, candidates: Sequence[Candidate]) -> Regression:
    """With the candidates' columns in front."""
    shared = [node.fork.family.is_scale and candidate.kind != "by cut" for candidate in candidates]
    parameters = node.parameters.preceded_by(np.repeat(shared, [candidate.width for candidate in candidates]))
    return replace(node.regression, parameters=parameters, design_rows=partial(_extended_rows, node, candidates))


def _extended_rows(node: NodeModel, candidates: Sequence[Candidate], table: Table) -> Any:
    rows = node.design.rows(table)
    if isinstance(rows, OptionRows):
        return replace(rows, pairs=_preceded(candidates, pairs(table), rows.pairs))
    return _preceded(candidates, table, rows)


def _preceded(candidates: Sequence[Candidate], table: Table, rows: DesignRows) -> DesignRows:
    dense = np.vstack([*(candidate.values(table, rows) for candidate in candidates), rows.dense])
    return DesignRows(dense, rows.slots + len(dense) - len(rows.dense), rows.values)


def _score_and_information(
    regression: Regression, position: np.ndarray, cells: Cells, dtype: type
) -> tuple[np.ndarray, Curvature]:
    """From counts halfway between those observed and those expected, whose score is half the observed one.

    A softmax has the same information at either. On a scale the observed information overstates the evidence of a cell
    that is empty, and the expected that of one which should have been.
    """

    def of_chunk(chunk: tuple[Table, np.ndarray]) -> tuple[np.ndarray, Curvature]:
        rows, observed = regression.design_rows(chunk[0]), regression.fork.counts(chunk[1])
        expected = regression.probabilities(position, rows) * observed.sum(axis=0)
        likelihood = regression.likelihood(LocalStore(regression.blocks(rows, (observed + expected) / 2, dtype)), dtype)
        return 2 * likelihood(position[None], value=False)[1][0], likelihood.curvature(position[None])

    parameters, score, information = regression.parameters, np.zeros(len(position)), None
    for chunks in batched(cells.chunks(parameters.leading_columns * parameters.logits), _AT_ONCE, strict=False):
        for own, curvature in parallel_map(of_chunk, chunks):
            score += own
            information = curvature if information is None else information + curvature
    assert information is not None
    return score, information


def _p_value(statistic: float, mean: float, half_variance: float) -> float:
    """Satterthwaite's match of a weighted sum of chi-squares to a scaled one."""
    if mean < 0.5:
        return 1.0
    return float(chdtrc(mean**2 / half_variance, statistic * mean / half_variance))
