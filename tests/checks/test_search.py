from itertools import combinations

import numpy as np
import pytest
from helpers import survey_frame
from scipy.special import log_expit, log_softmax, logsumexp
from tree_recovery import recovered, unordered

import polytomy
from polytomy import PolytomyError, Prior, Survey
from polytomy.checks.search.forest import Forest, splits_of

GRID = np.linspace(-40, 40, 1001)
A, B = np.meshgrid(GRID, GRID)


def log_integral(log_likelihood, log_prior):
    return logsumexp(log_likelihood + log_prior) - logsumexp(log_prior)


def test_evidence_of_a_separated_slope_against_quadrature():
    x, y = np.array([-2, -1, -0.4, 0.3, 1, 2.1]), np.array([0, 0, 0, 1, 1, 1])
    likelihood = log_expit((2 * y - 1) * (A[..., None] + B[..., None] * (x - x.mean()) / x.std(ddof=1))).sum(axis=-1)
    each = [log_integral(likelihood, -(A**2) / 50 - B**2 / (2 * sd**2)) for sd in (2.5, 5, 10)]
    data = {"x": x, "y": y}
    assert polytomy.search_trees("y ~ x", data)["log_evidence"][0] == pytest.approx(
        logsumexp(each) - np.log(3), abs=0.06
    )
    assert polytomy.search_trees("y ~ x", data, prior=Prior())["log_evidence"][0] == pytest.approx(each[1], abs=0.06)


def test_evidence_of_every_tree_against_quadrature():
    counts = {"a": 7, "b": 2, "c": 1}
    table = polytomy.search_trees("y ~ 1", {"y": list(counts), "n": list(counts.values())}, counts="n")

    def binary(first, second, mean):
        return log_integral(first * log_expit(GRID) + second * log_expit(-GRID), -((GRID - mean) ** 2) / 50)

    flat = log_softmax(np.stack([0 * A, A, B], axis=-1), axis=-1) @ [7, 2, 1]
    expected = {frozenset("abc"): log_integral(flat, -(A**2 - A * B + B**2) / 37.5)}
    for lone, count in counts.items():
        rest = {label: n for label, n in counts.items() if label != lone}
        expected[unordered([lone, list(rest)])] = binary(count, 10 - count, -np.log(2)) + binary(*rest.values(), 0)
    assert dict(zip(map(unordered, table["tree"]), table["log_evidence"])) == pytest.approx(expected, abs=0.06)


def test_dynamic_programming_agrees_with_listing_every_tree():
    rng, root = np.random.default_rng(0), tuple(range(5))
    subsets = [subset for size in range(2, 6) for subset in combinations(root, size)]
    evidence = {split: rng.normal() for subset in subsets for split in splits_of(subset)}
    forest = Forest(evidence, root)
    heights, trees = zip(*forest.best())
    assert len(set(map(frozenset, trees))) == len(trees) == 236  # Schröder's count for five leaves
    assert heights == pytest.approx(sorted((sum(evidence[split] for split in tree) for tree in trees), reverse=True))
    assert forest.log_total == pytest.approx(logsumexp(heights))
    holding = [any((1, 3) in split for split in tree) for tree in trees]
    assert forest.probabilities()[0][1, 3] == pytest.approx(np.exp(np.array(heights) - forest.log_total) @ holding)


def test_the_best_tree_goes_straight_into_fit():
    data = survey_frame(categories=4)
    table = polytomy.search_trees("y ~ x + g", data)
    assert (len(table), table["probability"].sum()) == (26, pytest.approx(1))
    assert polytomy.fit("y ~ x + g", data, tree=table["tree"][0]).converged


@pytest.mark.slow
def test_simulated_trees_are_recovered():
    assert sum(recovered(6, seed)[0] for seed in range(10)) >= 9


@pytest.mark.slow
def test_a_tree_of_many_categories_is_mostly_found():
    assert sum(recovered(8, seed)[0] for seed in range(3)) >= 2


def test_many_categories_are_searched_heuristically():
    table = polytomy.search_trees("y ~ x", survey_frame(categories=8))
    assert "heuristic" in table.attrs["notes"][-1]
    assert table["probability"].isna().all() and 0 < table["at_most"].sum() <= 1 + 1e-9
    assert "at most" in polytomy.plot_trees(table).axes[0].get_title("left")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [("y ~ (1 | g)", {}, "group terms"), ("y ~ x", {"survey": Survey("age")}, "survey design")],
)
def test_refusals_give_the_reason(formula, options, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.search_trees(formula, survey_frame(), **options)
