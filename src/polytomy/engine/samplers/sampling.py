"""Run one sampler for each node until everything that the user will see has converged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from polytomy.engine.blocks import USUAL_CHAINS
from polytomy.engine.diagnostics import RHAT_LIMIT, Diagnostics
from polytomy.engine.priors.correlated import Correlated
from polytomy.engine.samplers.base import VAST, Run, Sampler, Tick
from polytomy.engine.samplers.fixed_scales import FixedScalesSampler
from polytomy.engine.samplers.interweaving import InterweavingSampler
from polytomy.engine.samplers.learned_scales import LearnedScalesSampler
from polytomy.engine.samplers.levelwise import LevelwiseSampler, suits
from polytomy.engine.tall.route import cheapest
from polytomy.engine.target import Target
from polytomy.progress import Progress

LEAST_LENGTH = 250  # shorter chains fail the R-hat limit by noise alone
_LEAST_POOLED_LENGTH = 160  # that noise shrinks as the chains grow in number
_BRIEF_LENGTH = 62
MOST_RUNS = 64  # the bound: a node runs at most this many times its first length
_MOST_KEPT = 4  # times the first length; longer runs are thinned
_WORTH_ADAPTING, _WORTH_RESTARTING = 1.8, 4.0  # how many times too few the effective draws are
_MOST_ADAPTATIONS = 4  # tuning must end, for the chains to keep their distribution
_MOST_ELEMENTS = 30_000_000


def chain_shape(draws: int, most_chains: int = USUAL_CHAINS, copies: int = 1) -> tuple[int, int]:
    """Chains for each copy of the data, and their length, for at least this many draws in all."""
    chains = min(max(draws * max(most_chains // USUAL_CHAINS, 1) // (LEAST_LENGTH * copies), 4), most_chains)
    length = max(-(-draws // (chains * copies)), LEAST_LENGTH if chains * copies < 32 else _LEAST_POOLED_LENGTH)
    return chains, length + length % 2


def brief_shape(draws: int, most_chains: int, copies: int) -> tuple[int, int]:
    """The same, with chains as short as an effective size can be judged from."""
    chains = min(max(draws // (_BRIEF_LENGTH * copies), 4), most_chains)
    return chains, max(-(-draws // (2 * chains * copies)) * 2, _BRIEF_LENGTH)


def start(target: Target, draws: int, seed: np.random.SeedSequence, tick: Tick) -> Sampler:
    rng = np.random.Generator(np.random.SFC64(seed))
    if any(isinstance(block, Correlated) for block in target.prior.blocks):
        return InterweavingSampler(target, rng, tick)
    target = cheapest(target, draws, rng)
    if not len(target.prior.typical_scales):
        return FixedScalesSampler(target, rng, tick)
    return (LevelwiseSampler if suits(target) else LearnedScalesSampler)(target, rng, tick)


@dataclass(frozen=True)
class Together:
    """One node's samplers, one for each copy of the data, as a single one that has all their chains."""

    samplers: Sequence[Sampler]

    def run(self, length: int) -> Run:
        draws, continued, divergences = zip(*(sampler.run(length) for sampler in self.samplers))
        return Run(np.concatenate(draws) if draws[1:] else draws[0], all(continued), sum(divergences))

    def adapt_again(self, draws: np.ndarray) -> None:
        """`draws` is (chains, count, width)."""
        for sampler, own in zip(self.samplers, np.split(draws, len(self.samplers))):
            sampler.adapt_again(own.transpose(1, 0, 2).reshape(-1, own.shape[2]))


@dataclass(frozen=True)
class Sampled:
    diagnostics: Diagnostics  # node after node
    converged: bool
    divergences: int  # on the way to these draws: not in tuning, nor in runs that were discarded


class _Trace:
    """One node's draws. Past `most` only every second one is kept, so memory does not grow with the run."""

    def __init__(self, sampler: Together, length: int) -> None:
        self._sampler, self._stride, self._length = sampler, 1, length
        self.draws, _, self.divergences = sampler.run(length)
        self.iterations, self._adaptations = length, 0
        self._most = length * min(max(_MOST_ELEMENTS // self.draws.size, 2), _MOST_KEPT)

    def extend(self, iterations: int, shortfall: float) -> None:
        if shortfall > _WORTH_ADAPTING and self._adaptations < _MOST_ADAPTATIONS:
            self._adaptations += 1
            recent = self.draws[:, -1 :: -max(self.draws.shape[1] // 64, 1)][:, ::-1]
            self._sampler.adapt_again(recent.astype(float))
            if shortfall > _WORTH_RESTARTING:
                self._restart()
                return
        if self.draws.size > VAST:
            self._extend_in_place(iterations)
            return
        end = self.iterations + iterations
        while self.iterations < end:
            kept = min(-(-(end - self.iterations) // (2 * self._stride)), self._length // 4) * 2
            more, continued, divergences = self._sampler.run(kept * self._stride)
            self.iterations += more.shape[1]
            self.divergences += divergences
            if not continued:
                self._restart()
                return
            self.draws = np.concatenate([self.draws, more[:, self._stride - 1 :: self._stride]], axis=1)
            if self.draws.shape[1] > self._most:
                self.draws, self._stride = self.draws[:, ::-2][:, ::-1].copy(), 2 * self._stride

    def _extend_in_place(self, iterations: int) -> None:
        """The new draws take the place of their share of the old, so that all stay about evenly spaced."""
        new = -(-self._length * iterations // (self.iterations + iterations))
        old = self._length - new
        for place in range(old):
            self.draws[:, place] = self.draws[:, place * self._length // old]
        for place, length in enumerate(np.diff(np.arange(new + 1) * iterations // new), old):
            more, continued, divergences = self._sampler.run(length)
            self.draws[:, place] = more[:, -1]
            self.iterations += length
            self.divergences += divergences
            if not continued:
                self._restart()
                return

    def _restart(self) -> None:
        self.draws, _, self.divergences = self._sampler.run(self._length)
        self._stride = 1
        self.iterations += self._length

    def evenly(self, length: int) -> np.ndarray:
        held = self.draws.shape[1]
        return self.draws if held == length else self.draws[:, np.arange(length) * held // length]


def sample(
    samplers: list[Together],
    length: int,
    least_ess: float,
    judge: Callable[[list[np.ndarray]], list[Diagnostics]],
    progress: Progress,
) -> Sampled:
    """`judge` diagnoses, node by node, what will be reported from draws (chains, draws, parameters + scales).

    The result describes the last draws that it was given.
    """
    traces = [_Trace(sampler, length) for sampler in samplers]
    while True:
        common = min(trace.draws.shape[1] for trace in traces) // 2 * 2
        found = judge([trace.evenly(common) for trace in traces])
        failing = [(trace, part) for trace, part in zip(traces, found) if not part.passes(least_ess)]
        hopeful = [(trace, part) for trace, part in failing if trace.iterations < MOST_RUNS * length]
        if not hopeful:
            return Sampled(Diagnostics.join(found), not failing, sum(trace.divergences for trace in traces))
        for trace, part in hopeful:
            # The largest of many R-hats is partly chance, which falls away faster than the run grows.
            excess = max(part.rhat.max() - 1, 0) / (RHAT_LIMIT - 1)
            shortfall = max(least_ess / part.least_ess, excess**0.75)
            more = trace.iterations * float(np.clip(np.nan_to_num(1.1 * shortfall - 1, nan=1), 0.2, 1))
            more = min(more, MOST_RUNS * length - trace.iterations)
            progress.plan(more * len(trace.draws))
            trace.extend(max(int(more), 1), shortfall)
