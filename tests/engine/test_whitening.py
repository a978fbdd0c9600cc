import numpy as np
import pytest
from scipy.linalg import block_diag

from polytomy.engine.blocks import make_blocks
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.families.softmax import SoftmaxLikelihood
from polytomy.engine.matrices import block_information
from polytomy.engine.parameters import Parameters
from polytomy.engine.priors.base import UnitNormal
from polytomy.engine.priors.half_normal import HalfNormalScales
from polytomy.engine.priors.joint import JointPrior, Rotation
from polytomy.engine.priors.normal import Normal
from polytomy.engine.samplers.gaussian import refit
from polytomy.engine.samplers.hamiltonian import Hamiltonian, State
from polytomy.engine.samplers.roots import DenseRoot
from polytomy.engine.samplers.scale_proposal import Marginals
from polytomy.engine.spectrum import Spectrum
from polytomy.engine.stores import LocalStore
from polytomy.engine.whitening import Whitening


def problem(rows=300, levels=0, logits=3, dtype=np.float64, seed=0):
    """Three dense columns and, with levels, two indexed columns for each."""
    rng = np.random.default_rng(seed)
    slots = 3 + 2 * rng.integers(levels, size=rows) + np.arange(2)[:, None] if levels else np.empty((0, rows), int)
    design = DesignRows(rng.standard_normal((3, rows)), slots, rng.standard_normal(slots.shape))
    counts = rng.poisson(0.7, (logits + 1, rows)).astype(float)
    parameters = Parameters(logits, np.zeros(3 + 2 * levels, bool), levels, 2)
    return SoftmaxLikelihood(LocalStore(make_blocks(design, counts, dtype)), parameters, dtype)


def test_whitening_inverts_the_arrowhead_exactly():
    likelihood, unit = problem(levels=5, logits=2), UnitNormal(2, symmetric=True)
    blocks = [
        Normal(2, unit, 1.0),
        HalfNormalScales(1, [unit], np.zeros(1, int), 1),
        HalfNormalScales(5, [unit] * 2, np.arange(2), 1),
    ]
    size = likelihood.parameters.size
    prior = JointPrior(blocks, leading=6).given(np.tile([0.3, 2.0, 0.01], (size, 1)))
    curvature = likelihood.curvature(np.zeros((1, size)))
    precision = curvature.full() - prior(np.eye(size))[1]
    whitening = Whitening.of(curvature, prior)
    root = whitening.colour(np.eye(size))
    assert root @ precision @ root.T == pytest.approx(np.eye(size), abs=1e-9)
    assert whitening.pull_back(np.eye(size)) == pytest.approx(root.T)
    assert whitening.log_determinant()[0] == pytest.approx(-0.5 * np.linalg.slogdet(precision)[1])


@pytest.mark.parametrize("levels", [0, 5])
def test_a_spectrum_is_exact_in_the_leading_scales_and_invertible_in_all(levels):
    likelihood, unit = problem(levels=levels, logits=2), UnitNormal(2, symmetric=True)
    blocks = [Normal(1, unit, 1.0), *(HalfNormalScales(1, [unit], np.zeros(1, int), 1) for _ in range(2))]
    blocks += [HalfNormalScales(levels, [unit] * 2, np.arange(2), 1)] if levels else []
    joint, size = JointPrior(blocks, leading=6), likelihood.parameters.size
    curvature = likelihood.curvature(np.zeros((1, size)))
    spectrum, determinants = Spectrum(curvature, joint.typical), []
    for scales in ([0.01, 3, 0.5, 0.5], [2, 0.02, 0.5, 0.5], [2, 0.02, 0.1, 3]):
        prior = joint.given(np.tile(scales[: len(joint.typical_scales)], (size, 1)))
        precision, whitening = curvature.full() - prior(np.eye(size))[1], spectrum(prior)
        root = whitening.colour(np.eye(size))
        is_exact = np.allclose(root @ precision @ root.T, np.eye(size), atol=1e-8)
        assert is_exact == (not levels or scales[2] == 0.5)
        assert whitening.pull_back(np.eye(size)) == pytest.approx(root.T)
        assert whitening.whiten(root, root @ precision) == pytest.approx(np.eye(size), abs=1e-8)
        determinants.append(whitening.log_determinant()[0] - np.linalg.slogdet(root)[1])
    assert np.ptp(determinants) < 1e-8


def test_a_standard_normal_is_followed_without_error():
    def target(white, value=True):
        return State(white, -0.5 * (white**2).sum(axis=1), -white, white)

    rng = np.random.default_rng(0)
    _, chance = Hamiltonian(rng).move(target(rng.standard_normal((8, 500))), target)
    assert chance == pytest.approx(1)


def test_refit_takes_the_geometric_mean_in_a_wide_direction():
    draws = np.random.default_rng(0).standard_normal((20_000, 2)) * [9, 1] + [5, 0]
    gaussian, white, widest = refit(draws, DenseRoot(np.eye(2)))
    assert gaussian.colour(white) == pytest.approx(draws)
    assert (gaussian.root.matrix.diagonal(), widest) == (pytest.approx([3, 1], rel=0.02), pytest.approx(3, rel=0.02))


def test_among_many_directions_a_wide_one_is_widened_in_full():
    draws = np.random.default_rng(0).standard_normal((20_000, 500)) * np.r_[3, np.ones(499)]
    gaussian, _, widest = refit(draws, DenseRoot(np.eye(500)))
    assert (gaussian.root.matrix[0, 0], widest) == pytest.approx((3, 1), rel=0.03)


def test_a_scales_scores_are_one_to_one_far_past_its_approximation():
    marginals = Marginals.profile(lambda logs: -5000 * (logs**2).sum(axis=1), np.zeros(2), np.ones(2))
    log_scales = np.linspace([-3, 3], [3, -3], 101)
    assert marginals.covers(log_scales).all()
    assert marginals.log_scales(marginals.scores(log_scales))[0] == pytest.approx(log_scales)


@pytest.mark.parametrize("levels", [20, 200])
def test_a_rotation_is_its_kronecker_product(levels):
    rng = np.random.default_rng(0)
    matrix = np.diag(rng.lognormal(0, 3, levels + 2))
    matrix[0], matrix[2:, 2:] = rng.standard_normal(levels + 2), np.linalg.inv(np.eye(levels) + 0.1)
    rotation, vectors = Rotation(matrix, 3), rng.standard_normal((4, 3 * len(matrix) + 5))
    whole = block_diag(np.kron(matrix, np.eye(3)), np.eye(5))
    assert (rotation._steps is not None) == (levels == 200)
    assert rotation(vectors) == pytest.approx(vectors @ whole.T, abs=1e-9)
    assert rotation(vectors, transpose=True) == pytest.approx(vectors @ whole, abs=1e-9)


@pytest.mark.parametrize(("columns", "logits"), [(3, 2), (3, 6), (30, 6)])
def test_a_blocks_information_is_its_weighted_products(columns, logits):
    rng = np.random.default_rng(0)
    matrix, weights = rng.standard_normal((columns, 50)), rng.standard_normal((logits, logits, 50))
    weights += weights.swapaxes(0, 1)
    assert block_information(matrix, weights) == pytest.approx(np.einsum("ar,br,ijr->aibj", matrix, matrix, weights))
