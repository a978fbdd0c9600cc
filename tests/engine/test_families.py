"""Invariants of every family. A new one is found by its class, and needs only its formula in BY_HAND."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import polytomy.model.node  # noqa: F401  It imports every family.
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.families.base import Family
from polytomy.engine.parameters import Parameters
from polytomy.engine.priors.base import UnitNormal
from polytomy.engine.priors.joint import JointPrior
from polytomy.engine.priors.normal import Normal
from polytomy.engine.stores import LocalStore
from polytomy.engine.target import Target

BY_HAND = {
    "Softmax": lambda logits: softmax(np.concatenate([logits, 0 * logits[:1]]), axis=0),
    "Ordered": lambda logits: -np.diff(expit(logits), axis=0, prepend=1, append=0),
}
# Rows, levels of a factor, logits, and how many of the three dense columns have a slope for each logit on a scale.
SHAPES = [
    (300, 0, 1, 1),
    (300, 0, 6, 1),
    (300, 0, 3, 3),
    (300, 5, 2, 2),
    (900, 150, 3, 1),
    (9000, 0, 5, 2),
    (900, 7, 12, 3),
]


@pytest.fixture(params=Family.__subclasses__(), ids=lambda kind: kind.__name__)
def family(request):
    return request.param()


class Problem:
    def __init__(self, family, rows, levels, logits, unshared, dtype=np.float64):
        rng = self.rng = np.random.default_rng(0)
        slots = 3 + 2 * rng.integers(levels, size=rows) + np.arange(2)[:, None] if levels else np.empty((0, rows), int)
        dense = np.vstack([np.ones(rows), rng.standard_normal((2, rows))])
        self.family, self.dtype, self.rows = family, dtype, DesignRows(dense, slots, rng.standard_normal(slots.shape))
        self.counts = rng.poisson(0.5, (logits + 1, rows)) * rng.uniform(0.5, 2, rows)
        self.parameters = Parameters(logits, (np.arange(3 + 2 * levels) >= unshared) & family.is_scale, levels, 2)
        self.likelihood = self.likelihood_of(self.rows, self.counts)
        prior = JointPrior([Normal(self.parameters.size, UnitNormal(1, False), 2.0)], self.parameters.size)
        self.target = Target(self.likelihood, prior)

    def likelihood_of(self, rows, counts):
        store = LocalStore(self.family.blocks(rows, counts, self.parameters, self.dtype))
        return self.family.likelihood(store, self.parameters, self.dtype)

    def free(self, count, sd=0.3):
        return self.target.start + self.rng.normal(0, sd, (count, self.parameters.size))

    def inside(self, count):
        """Positions well clear of any constraint."""
        shared = self.parameters.table(self.free(count))[..., :1] * (np.arange(self.parameters.columns) > 0)[:, None]
        return self.free(count, 0.02) + self.parameters.vector(shared + np.zeros(self.parameters.logits))

    def logits(self, position):
        """(logits, chains, rows)."""
        matrix = self.rows.widened(self.parameters.columns).dense
        return np.einsum("ncl,cr->lnr", self.parameters.table(position), matrix)


def derivative(function, position, direction, step=1e-6):
    return (function(position + step * direction) - function(position - step * direction)) / (2 * step)


def shares_of(family, logits):
    return np.array(family.shares(logits.copy()).branches)


@pytest.mark.parametrize("shape", SHAPES)
def test_value_gradient_and_curvature(family, shape):
    problem = Problem(family, *shape)
    likelihood, position = problem.likelihood, problem.inside(3)
    direction, logits = problem.rng.standard_normal(position.shape[1]), problem.logits(position)
    shares = BY_HAND[type(family).__name__](logits)
    value, gradient = likelihood(position)
    assert shares_of(family, logits) == pytest.approx(shares)
    assert value == pytest.approx((problem.counts[:, None] * np.log(shares)).sum(axis=(0, 2)))
    assert gradient @ direction == pytest.approx(
        derivative(lambda at: likelihood(at)[0], position, direction), rel=1e-5
    )
    bend = -derivative(lambda at: likelihood(at)[1], position[:1], direction)
    assert likelihood.curvature(position[:1]).times(direction[None]) == pytest.approx(bend, rel=1e-4, abs=1e-4)
    assert likelihood(position, gradient=False)[0] == pytest.approx(value)
    assert likelihood(position, value=False)[1] == pytest.approx(gradient)


@pytest.mark.parametrize("shape", SHAPES[1:4])
def test_counts_equal_repeated_rows(family, shape):
    problem = Problem(family, *shape)
    counts = problem.counts.round()
    branch, row = (np.repeat(own, counts[counts > 0].astype(int)) for own in np.nonzero(counts))
    single = problem.likelihood_of(problem.rows.take(row), np.eye(len(counts))[:, branch])
    counted, position = problem.likelihood_of(problem.rows, counts), problem.inside(2)
    for one, other in zip(single(position), counted(position)):
        assert one == pytest.approx(other)
    assert single.curvature(position).full() == pytest.approx(counted.curvature(position).full())


def test_single_precision_hardly_moves_a_metropolis_ratio_on_a_million_rows(family):
    single, double = (Problem(family, 500_000, 0, 3, 1, dtype) for dtype in (np.float32, np.float64))
    position = single.free(40, 0.002)
    assert (
        single.likelihood(position, gradient=False)[0] - double.likelihood(position, gradient=False)[0]
    ).std() < 0.03


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log_odds_far_past_overflow(family, dtype):
    problem = Problem(family, 300, 0, 3, 1, dtype)
    position = problem.inside(2)
    position[:, 3:] *= 5000
    value, gradient = problem.likelihood(position)
    assert np.isfinite(gradient).all()
    # So far out the log likelihood is linear along the ray.
    assert value == pytest.approx(np.vecdot(gradient, position), rel=1e-2)
    shares = shares_of(family, problem.logits(position).astype(dtype))
    assert (shares.dtype, shares.min() > 0) == (dtype, True)
    assert shares.sum(axis=0) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("logits", [1, 2, 5])
def test_any_logits_give_probabilities_whose_scores_are_their_derivatives(family, logits):
    """On a scale, these cross."""
    rng = np.random.default_rng(0)
    values = rng.normal(0, 2, (logits, 4, 50))
    shares, branches = shares_of(family, values), np.arange(logits + 1)
    assert shares.min() > 0
    assert shares.sum(axis=0) == pytest.approx(1)
    weights = rng.random(50)
    expected = [
        derivative(lambda at: shares_of(family, at) @ weights, values, own[:, None, None]) for own in np.eye(logits)
    ]
    found = family.shares(values.copy()).summed_scores(branches, shares * weights, slice(None))
    assert found == pytest.approx(np.swapaxes(expected, 0, 1), abs=1e-7)


@pytest.mark.parametrize("shape", SHAPES[:4])
def test_the_rows_scores_add_up_to_the_gradient(family, shape):
    problem = Problem(family, *shape)
    position, parameters = problem.inside(1), problem.parameters
    logits, total = problem.logits(position), np.zeros(parameters.size)
    for branch, counts in enumerate(problem.counts):
        scores = family.shares(logits.copy()).scores(np.full(len(counts), branch))[:, 0]
        np.add.at(total, parameters.places, problem.rows.widened(parameters.columns).dense @ (scores * counts).T)
    assert total == pytest.approx(problem.likelihood(position)[1][0])


@pytest.mark.parametrize("shape", SHAPES)
def test_every_free_position_is_a_valid_model_with_the_right_density(family, shape):
    problem = Problem(family, *shape)
    target, prior = problem.target, problem.target.prior.typical
    widths = getattr(target.likelihood.constraint, "widths", [0.1])
    free, direction = problem.free(5, 0.15), problem.rng.standard_normal(target.size)
    if family.is_scale and shape[2] > 1:  # put each chain near a wall, where the map bends
        logits = problem.logits(free)[..., problem.counts.any(axis=0)]
        free[:, 0] -= (logits[0] - logits[1]).min(axis=1) + widths[0] * np.arange(-2, 3)
    position = target.constrained(free)
    reached = problem.logits(position)[..., problem.counts.any(axis=0)]
    assert BY_HAND[type(family).__name__](reached).min() > -1e-12

    for own in free[:, None] if shape[3] == 1 or shape[2] == 2 else ():  # elsewhere other gaps lie far past their walls
        density, gradient = target(own, prior)
        assert gradient @ direction == pytest.approx(
            derivative(lambda at: target(at, prior)[0], own, direction), rel=1e-4
        )
        jacobian = derivative(target.constrained, own, np.eye(target.size)).T
        mapped = target.constrained(own)
        expected = target.likelihood(mapped)[0] + prior(mapped)[0] + np.linalg.slogdet(jacobian)[1]
        assert density == pytest.approx(expected, abs=1e-4)
        if constraint := target.likelihood.constraint:
            leading = slice(problem.parameters.leading)
            assert constraint(own).jacobian() == pytest.approx(jacobian[leading, leading], abs=1e-5)
            assert constraint.inverse(mapped) == pytest.approx(own)


@pytest.mark.parametrize(("rows", "levels"), [(300, 5), (900, 150), (9000, 120)], ids=["runs", "stacked", "both"])
def test_each_levels_terms_are_all_that_its_effects_change(family, rows, levels):
    problem = Problem(family, rows, levels, 3, 1)
    parameters, position = problem.parameters, problem.inside(2)
    moved, is_moved = position.copy(), np.arange(levels) % 3 == 0
    parameters.by_side(moved)[..., is_moved] += 0.2
    before, after = np.empty((2, 2, levels))
    change = problem.likelihood(moved, by_level=after)[0] - problem.likelihood(position, by_level=before)[0]
    assert change == pytest.approx(problem.likelihood(moved)[0] - problem.likelihood(position)[0])
    assert (after - before)[:, is_moved].sum(axis=1) == pytest.approx(change)
    assert after[:, ~is_moved] == pytest.approx(before[:, ~is_moved])
