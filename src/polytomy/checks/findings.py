"""Every check of a fit, with each finding as a plain sentence and a next step."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from polytomy.checks import calibration
from polytomy.checks.held_out import held_out
from polytomy.checks.sensitivity import sensitivity
from polytomy.data.labels import spelt
from polytomy.errors import listing, plural
from polytomy.fitting.result import Fitted
from polytomy.model.model import Model
from polytomy.parallel import single_threaded_blas
from polytomy.rows.counting import crosstab
from polytomy.rows.sample import Sample

if TYPE_CHECKING:
    from polytomy.checks.score_tests import ScoreTest

_MOST_FINDINGS = 6
FALSE_ALARM = 0.01  # the chance that one family of tests flags a true model


@dataclass(frozen=True)
class Checked:
    findings: list[str]  # faults, each with a next step; empty if none was found
    remarks: list[str]  # how the model does, and what was checked
    shares: pd.DataFrame
    calibration: pd.DataFrame
    confusion: pd.DataFrame  # observed categories down, the most likely one out of sample across
    accuracy: float
    log_score: float  # mean log probability of the observed category, out of sample
    sensitivity: pd.DataFrame | None  # None for a survey fit
    proportional_odds: pd.DataFrame  # a test of each slope that an ordered scale's cuts share: scale, term, df and p


def check(fitted: Fitted) -> Checked:
    if "check" not in fitted.remembered:
        fitted.remembered["check"] = _checked(fitted)
    return deepcopy(fitted.remembered["check"])  # as users may change its tables


def _checked(fitted: Fitted) -> Checked:
    from polytomy.checks.score_tests import MOST_COPIES, score_tests

    sample = calibration.checked_rows(fitted)
    with single_threaded_blas():
        tests, untested = score_tests(fitted.posterior, sample)
        calibrated, shares = calibration.calibration(fitted), calibration.shares(fitted, sample)
        confusion, log_score, method = _out_of_sample(fitted, sample)
    driven = None if sample.design.adjusts else sensitivity(fitted)
    odds = _proportional_odds(fitted.model, tests)
    findings = [
        *fitted.warnings,
        *_test_findings(fitted.model, tests),
        *_calibration_findings(fitted, calibrated),
        *_prior_findings(driven),
    ]

    observed = confusion.sum(axis=1) / confusion.sum()
    accuracy, baseline = float(confusion.trace() / confusion.sum()), observed @ np.log(np.maximum(observed, 1e-300))
    remarks = [
        f"Out of sample, the most likely category is right {accuracy:.1%} of the time; always guessing the commonest "
        f"gives {observed.max():.1%}. The log score is {log_score:.3f}, against {baseline:.3f} for the overall shares.",
        *method,
        _what_was_tested(tests, len(untested)),
    ]
    if driven is None:
        remarks.append("Prior sensitivity is not checked, as power scaling is not valid on design-adjusted draws.")
    if (copies := fitted.posterior.copies) > 1:
        remarks.append(
            f"Each test's p is the median over {min(copies, MOST_COPIES)} imputed copies. Shares and calibration are "
            "those of the first. Imputation that left out a curve or an interaction hides it from these tests too."
        )
    if len(sample.table) < len(fitted.rows("Checking").table):
        remarks.append(f"The checks use a random {len(sample.table):,} of the fitted rows.")
    labels = list(fitted.model.categories)
    table = pd.DataFrame(confusion, pd.Index(labels, name="observed"), pd.Index(labels, name="predicted"))
    return Checked(findings, remarks, shares, calibrated, table, accuracy, log_score, driven, odds)


def _test_findings(model: Model, tests: list[ScoreTest]) -> list[str]:
    """The tests of proportional odds are one family, and those of curves and interactions another."""
    sizes = Counter(test.node is None for test in tests)
    failed = [test for test in tests if test.p_value < FALSE_ALARM / sizes[test.node is None]]
    return [_finding(model, test) for test in sorted(failed, key=lambda test: test.p_value)[:_MOST_FINDINGS]]


def _finding(model: Model, test: ScoreTest) -> str:
    chance = f"p = {test.p_value:.1g}" if test.p_value > 1e-12 else "p < 1e-12"
    if test.node is not None:
        term, where = (
            test.candidate.names[0],
            f" on the scale {model.tree.ends(model.tree.forks[test.node])}" * (len(model.nodes) > 1),
        )
        return (
            f"The odds are not proportional in {term}: its effect differs from cut to cut{where} ({chance}). "
            f"Try each({term})."
        )
    names = list(map(spelt, test.candidate.names))
    if test.candidate.kind == "curve":
        return (
            f"The observed shares bend away from the predictions along {names[0]} ({chance}). "
            f"Try a spline, such as cr({names[0]}, df=4), or a more flexible one if it has one."
        )
    return (
        f"The effect of {names[0]} differs with {names[1]} in a way that the model misses ({chance}). "
        f"Try the interaction {names[0]} * {names[1]}."
    )


def _what_was_tested(tests: list[ScoreTest], untested: int) -> str:
    counts = Counter(test.candidate.kind for test in tests)
    curves, interactions = (plural(counts[kind], f"missing {kind}") for kind in ("curve", "interaction"))
    tested = f"Tested for {curves} and {interactions}"
    if counts["by cut"]:
        tested += f", and for proportional odds in {plural(counts['by cut'], 'term')}"
    return f"{tested}; {untested:,} more were past the limit." if untested else f"{tested}."


def _proportional_odds(model: Model, tests: list[ScoreTest]) -> pd.DataFrame:
    rows = [
        (model.tree.ends(model.tree.forks[test.node]), test.candidate.names[0], test.degrees_of_freedom, test.p_value)
        for test in tests
        if test.node is not None
    ]
    return pd.DataFrame(rows, columns=["scale", "term", "df", "p"])


def _calibration_findings(fitted: Fitted, table: pd.DataFrame) -> list[str]:
    from scipy.special import chdtrc

    size = table["count"] / fitted.record.design_effect
    variance = size * table["predicted"] * (1 - table["predicted"])
    # One more in the variance tames bins where next to nothing is expected.
    squares = (size * (table["observed"] - table["predicted"])) ** 2 / (variance + 1)
    off = [
        category
        for category, own in squares.groupby(table["outcome"], sort=False)
        if chdtrc(len(own), own.sum()) < FALSE_ALARM / len(fitted.model.categories)
    ]
    if not off:
        return []
    remedy = ", each() or a softmax" if fitted.model.tree.scales else " or another tree (search_trees)"
    remedy = ", each() or a group term" if fitted.model.options else remedy
    return [
        f"The predicted probabilities of {listing(off)} are not calibrated: such rows choose them more or less often "
        f"than predicted. See fit.plot.calibration(), then try more flexible terms{remedy}."
    ]


def _prior_findings(table: pd.DataFrame | None) -> list[str]:
    if table is None or not table["prior_driven"].any():
        return []
    return [
        f"The prior drives the estimates of {listing(table['term'][table['prior_driven']].unique().tolist())}. "
        "Refit with a wider Prior to see how far they move, and report probabilities, which move far less."
    ]


def _out_of_sample(fitted: Fitted, sample: Sample) -> tuple[np.ndarray, float, list[str]]:
    size, found = len(fitted.model.categories), held_out(fitted, sample, guess=True)
    confusion = crosstab(fitted.model.outcomes(sample.table), found.guesses, sample.weights, (size, size))
    return confusion, float(np.average(found.scores, weights=sample.weights)), found.notes
