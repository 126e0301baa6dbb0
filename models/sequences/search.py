"""The search for a hidden-state model, which also chooses the number of states.

EM alone sticks in poor optima. So the search proposes a larger model, lets EM settle it, merges the
states that do not earn their keep, and keeps the result if its score is higher.
"""

import math

import numpy as np
from numpy.random import Generator

from ..arrays import Floats
from . import proposals
from .evidence import Evidence
from .hidden import Fit

MOST_STATES = 64
MOST_ENTRIES = 5_000_000
_MOMENTUM = 0.8
_WORTHWHILE = 1.0
_UNTYING = 0.35
# How often each kind of proposal is drawn, once splitting has stopped paying.
_KINDS = {
    "split": 0.45,
    "double": 0.15,
    "retime": 0.1,
    "shake": 0.1,
    "observations": 0.12,
    "random": 0.08,
}


class Search:
    """One search, with its budget.

    Args:
        effort: the work allowed, in units of about a second. It is counted, never timed, so a seed
            gives the same model on any machine.
    """

    def __init__(self, evidence: Evidence, rng: Generator, effort: float) -> None:
        self.evidence, self.rng, self._effort = evidence, rng, effort
        self._most = min(MOST_STATES, math.isqrt(MOST_ENTRIES // evidence.n_moves))

    @property
    def exhausted(self) -> bool:
        return self._effort <= 0

    def run(self, start: Fit | None, patience: int) -> Fit:
        """Improve on `start` until the effort is spent, or `patience` proposals in a row fail."""
        planned = ["split"] if start else ["split", "observations"]
        start = start or Fit.of_path(self.evidence, np.zeros_like(self.evidence.outcomes), True)
        best, failures = self._simplified(self.settled(start)), 0
        while failures < patience and not self.exhausted:
            kinds, chances = list(_KINDS), list(_KINDS.values())
            kind = planned.pop(0) if planned else self.rng.choice(kinds, p=chances)
            proposal = self._proposal(best, kind)
            proposal = proposal.untied() if self.rng.random() < _UNTYING else proposal
            fit, failures = self._simplified(self.settled(proposal)), failures + 1
            if fit.score > best.score + _WORTHWHILE:
                failures, planned = 0, planned or ["split"]
            best = max(best, fit, key=lambda each: each.score)
        return best

    def refined(self, fit: Fit) -> Fit:
        """Add the distinctions that are clearly real, though too slight to pay for their tables.

        They hardly help to predict, but a plan that lacks one may go round in circles.
        """
        counts = proposals.split_where_sure(fit, max(self._most - fit.size, 0), self.rng)
        return self._iterated(fit.with_counts(counts), 40, False) if counts else fit

    def resized(self, fit: Fit, size: int) -> Fit:
        """Split or merge states until there are so many."""
        while fit.size != size:
            if fit.size < size:
                counts = proposals.split(fit, size - fit.size, self.rng)
            else:
                counts = proposals.merged(fit.counts, *_best_pair(proposals.merge_gains(fit)))
            fit = self.settled(fit.with_counts(counts))
        return fit

    def _proposal(self, fit: Fit, kind: str) -> Fit:
        rng, evidence, room = self.rng, self.evidence, max(self._most - fit.size, 0)
        if kind == "retime":
            return fit.retimed().with_counts(proposals.blurred(fit.counts, 0.1))
        if kind == "shake":
            return fit.with_counts(proposals.blurred(fit.counts, 0.3))
        if kind == "double" and fit.size <= min(room, 24):
            return fit.with_counts(proposals.doubled(fit, rng))
        if kind in ("split", "double"):
            self._effort -= 1e-6 * len(evidence.outcomes)
            counts = proposals.split(fit, min(int(rng.integers(1, fit.size // 2 + 3)), room), rng)
            return fit.with_counts(counts)
        if kind == "observations":
            path = proposals.observation_path(evidence, min(self._most, 32), rng)
            counts = proposals.blurred(evidence.path_counts(path, int(path.max()) + 1), 0.2)
        else:
            size = min(max(16, fit.size + 4), 32, self._most)
            counts = proposals.random_counts(evidence, size, rng)
        return Fit.of(evidence, counts, bool(rng.integers(2)))

    def _iterated(self, fit: Fit, iterations: int, variational: bool) -> Fit:
        """Run EM, and charge the effort with an estimate of what that costs."""
        evidence, sensors = self.evidence, len(self.evidence.sizes)
        cells = fit.size * -(-fit.size // 16) * 16
        nanoseconds = (
            len(evidence.outcomes) * (25 + 0.08 * cells)
            + evidence.n_moves * 20 * cells
            + sensors * (50_000 + 3 * evidence.n_symbols * fit.size)
            + 150_000
        )
        self._effort -= 1e-9 * (iterations * nanoseconds + (3 + sensors) * 250_000)
        return fit.iterated(iterations, variational, _MOMENTUM)

    def _converged(
        self, fit: Fit, variational: bool, batch: int, most: int, tolerance: float
    ) -> Fit:
        """Up to `most` batches of iterations, until one adds less than `tolerance` to the score."""
        for _ in range(most):
            before, fit = fit, self._iterated(fit, batch, variational).refitted()
            if fit.score < before.score + tolerance:
                break
        return fit

    def settled(self, fit: Fit) -> Fit:
        """The optimum near a starting point."""
        fit = self._converged(fit, False, 12, 5, 3.0).refitted(regroup=True)
        fit = max(fit, fit.retimed(), key=lambda each: each.score)
        return self._converged(fit, True, 8, 4, 2.0)

    def _simplified(self, fit: Fit) -> Fit:
        """Merge states for as long as that pays. Each merger is judged after a little EM."""
        start, failures = fit, 0
        gains = proposals.merge_gains(fit)
        while fit.size > 1 and failures < 4:
            if failures == 3 or gains.max() == -np.inf:
                counts = proposals.without(fit.counts, int(fit.visits.argmin()))
            else:
                pair = _best_pair(gains)
                counts, gains[pair] = proposals.merged(fit.counts, *pair), -np.inf
            trial = self._iterated(fit.with_counts(counts), 4, True)
            failures += 1
            if trial.score > fit.score:
                fit, failures, gains = trial, 0, proposals.merge_gains(trial)
        return fit if fit is start else self._converged(fit.refitted(regroup=True), True, 8, 3, 1.0)


def _best_pair(gains: Floats) -> tuple[int, int]:
    return divmod(int(gains.argmax()), len(gains))
