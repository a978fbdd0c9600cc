"""Clusters drawn within strata: Taylor linearisation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.table import Table, is_missing
from polytomy.errors import PolytomyError
from polytomy.parallel import spans
from polytomy.survey.base import Resampling, SampleDesign, ScoreTotals, dealt, summing

_CHUNK_ELEMENTS = 1 << 21
_MOST_RESAMPLES = 160


@dataclass(frozen=True, eq=False)
class Clustered(SampleDesign):
    """Without clusters every row is one. Clusters with no row in the fit still count in their stratum."""

    name, adjusts = "clustered", True

    cluster: np.ndarray  # (fitted rows,)
    stratum: np.ndarray  # (clusters,)
    unsampled: np.ndarray  # (strata,): the share of its clusters that were not drawn; one, if drawn with replacement
    freedom: np.ndarray  # (1,)

    @classmethod
    def find(
        cls, table: Table, used: np.ndarray, strata: str | None, clusters: str | None, population: str | None
    ) -> Clustered:
        placed = np.ones(len(table), bool)
        for role, name in (("strata", strata), ("clusters", clusters), ("population", population)):
            if name is not None:
                missing = is_missing(table[name])
                if (missing & used).any():
                    raise PolytomyError(
                        f"The {role} column {name!r} is missing in {table.locate(missing & used)}. "
                        "Every row needs its place in the design: mend or drop those rows."
                    )
                placed &= ~missing | (role == "population")
        ids = table.select(filter(None, [strata, clusters])).take(placed)
        first = cluster = np.arange(len(ids))
        if clusters is not None:
            first, cluster = ids.distinct(ids.columns)
        stratum_of_row, cluster = ids.distinct(filter(None, [strata]))[1], cluster[used[placed]]
        if clusters is None and len(cluster) == 1:
            raise PolytomyError("There is one usable row, so the design says nothing about sampling error.")
        if np.ptp(cluster) == 0:
            raise PolytomyError(
                f"All the fitted rows are in one cluster of {clusters!r}, so the design says nothing about "
                "sampling error. Check that it is the right column."
            )
        stratum = stratum_of_row[first]
        sizes, unsampled = np.bincount(stratum), np.ones(stratum.max() + 1)
        if population is not None:
            column = table.select([population]).take(used)
            unsampled = _unsampled(column, stratum[cluster], sizes, "clusters" if clusters else "rows")
        # Clusters less strata, counting those that hold a fitted row; a lone cluster counts for one.
        held = np.bincount(stratum[np.flatnonzero(np.bincount(cluster))], minlength=len(sizes))
        return cls(cluster, stratum, unsampled, np.array([held.sum() - ((held > 0) & (sizes > 1)).sum()]))

    @classmethod
    def of_rows(cls, count: int) -> Clustered:
        """Of weights alone."""
        return cls(np.arange(count), np.zeros(count, int), np.ones(1), np.array([count - 1]))

    @property
    def sizes(self) -> np.ndarray:
        """Clusters in each stratum."""
        return np.bincount(self.stratum)

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.freedom[0])

    @property
    def units(self) -> np.ndarray | None:
        return None if (np.diff(self.cluster) > 0).all() else self.cluster

    def notes(self) -> list[str]:
        if not (lone := int(((self.sizes == 1) & (self.unsampled > 0)).sum())):
            return []
        strata = "1 stratum has" if lone == 1 else f"{lone:,} strata have"
        return [f"{strata} a single cluster, which is compared with the overall mean. That is conservative."]

    def take(self, rows: np.ndarray) -> Clustered:
        return replace(self, cluster=self.cluster[rows])

    def folds(self) -> np.ndarray:
        return dealt(self.cluster, self.stratum)

    def variances(self, deviations: np.ndarray, weights: np.ndarray, group: np.ndarray) -> np.ndarray:
        from scipy import sparse

        shape = (len(self.stratum), group.max() + 1)
        totals = sparse.csr_array((deviations * weights, (self.cluster, group)), shape)
        squares = self._factors[self.stratum] @ totals.power(2)
        return np.maximum(self._centred(squares, summing(self.stratum, len(self.unsampled)) @ totals), 0)

    def score_covariance(self, score_totals: ScoreTotals, weights: np.ndarray, size: int) -> np.ndarray:
        order, roots = np.argsort(self.cluster, kind="stable"), np.sqrt(self._factors)
        squares, sums = np.zeros((size, size)), np.zeros((len(roots), size))
        carried = np.zeros(size)  # of a cluster that goes on in the next chunk
        for span in spans(len(order), _CHUNK_ELEMENTS // size):
            rows = order[span]
            ids, local = np.unique(self.cluster[rows], return_inverse=True)
            totals = score_totals(rows, summing(local, len(ids), weights[rows]))
            totals[0] += carried
            goes_on = span.stop < len(order) and self.cluster[order[span.stop]] == ids[-1]
            carried, whole = totals[-1] * goes_on, len(ids) - int(goes_on)
            strata, totals = self.stratum[ids[:whole]], totals[:whole]
            held, place = np.unique(strata, return_inverse=True)
            sums[held] += summing(place, len(held)) @ totals
            totals *= roots[strata, None]
            squares += totals.T @ totals
        return self._centred(squares, sums)

    def resampling(self) -> Resampling:
        """One resample for each cluster or, if they are many, for each of some groups of pairs."""
        count, sizes = len(self.stratum), self.sizes[self.stratum]
        if count <= _MOST_RESAMPLES:
            means = np.where(sizes == 1, 1 / count, (self.stratum[:, None] == self.stratum) / sizes)
            return Resampling(
                summing(self.cluster, count).T.tocsr(), (np.eye(count) - means) * np.sqrt(self._factors[self.stratum])
            )
        # Shuffled by a fixed rule, since a saved fit must meet the same resamples again.
        order = np.lexsort([pd.util.hash_array(np.arange(count)), self.stratum])
        place = np.empty(count, int)
        place[order] = np.arange(count) - np.searchsorted(self.stratum[order], self.stratum[order])
        paired = np.maximum(sizes - sizes % 2, 1)  # an odd one sits out, and the others stand in for it
        signs = (1 - 2 * (place % 2)) * (place < paired) * np.sqrt(self.unsampled[self.stratum] * sizes / paired)
        pair = np.empty(count, int)
        pair[order] = np.cumsum(place[order] % 2 == 0)
        members = summing(pair[self.cluster] % _MOST_RESAMPLES, _MOST_RESAMPLES, signs[self.cluster])
        return Resampling(members.T.tocsr(), np.eye(_MOST_RESAMPLES))

    def resampled_scores(
        self, score_totals: ScoreTotals, weights: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        resampling = self.resampling()
        members, totals = resampling.members, np.zeros((len(resampling.shifts), size))
        for span in spans(len(weights), _CHUNK_ELEMENTS // size):
            totals += score_totals(np.arange(span.start, span.stop), members[span].T.multiply(weights[span]).tocsr())
        totals = resampling.shifts.T @ totals
        is_exact = len(self.stratum) <= _MOST_RESAMPLES
        return totals.T @ totals if is_exact else self.score_covariance(score_totals, weights, size), totals

    @property
    def _factors(self) -> np.ndarray:
        """What each stratum's sum of squares is multiplied by."""
        return self.unsampled * self.sizes / np.maximum(self.sizes - 1, 1)

    def _centred(self, squares: np.ndarray, sums: Any) -> np.ndarray:
        """From the clusters' squares about zero, to those about their stratum's mean. `sums` is (strata, totals).

        `squares` is a matrix of products, or only its diagonal.
        """
        lone, factors, sizes = self.sizes == 1, self._factors, self.sizes
        # A lone cluster has no stratum mean to be compared with, and is compared with the overall mean.
        mean, lone_sum, lone_count = sums.sum(axis=0) / sizes.sum(), (factors * lone) @ sums, factors @ lone
        shares = factors / sizes * ~lone
        if squares.ndim == 1:
            return squares - shares @ sums.power(2) - 2 * lone_sum * mean + lone_count * mean**2
        cross = np.outer(lone_sum, mean)
        return squares - (sums.T * shares) @ sums - cross - cross.T + lone_count * np.outer(mean, mean)


def _unsampled(column: Table, stratum: np.ndarray, sizes: np.ndarray, units: str) -> np.ndarray:
    """From each stratum's population size or, if no value is above one, its sampling fraction."""
    ((name, values),) = column.columns.items()
    values, stated = np.asarray(values, float), np.full(len(sizes), np.nan)
    stated[stratum] = values
    is_fraction = values.max() <= 1
    faults = {
        "is negative": values < 0,
        "varies within a stratum": ~np.isclose(values, stated[stratum]),
        f"is less than the number of {units} sampled": (values < sizes[stratum]) & ~is_fraction,
    }
    for fault, flagged in faults.items():
        if flagged.any():
            raise PolytomyError(
                f"The population column {name!r} {fault}: see {column.locate(flagged)}. It must say how many {units} "
                "each stratum has in the population, or else the fraction of them that was sampled."
            )
    unsampled = np.nan_to_num(1 - (stated if is_fraction else sizes / stated), nan=1)
    if not unsampled[stratum].any():
        raise PolytomyError(
            f"By the population column {name!r} all the {units} were sampled, which leaves no sampling error. "
            "Leave population out, for intervals about the process that gave rise to them."
        )
    return unsampled
