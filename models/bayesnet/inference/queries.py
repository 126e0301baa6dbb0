"""Answer a Bayes net's queries: exactly by bucket elimination, or by likelihood weighting.

Variables and states are numbers here, and distributions are flat arrays. Throughout, `given` is the
user's evidence, and `samples` is how many to draw for an estimate, or None for an exact answer.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ...errors import ImpossibleEvidenceError
from ...numerics.arrays import Array, Floats
from ...numerics.checks import require_choice, require_count
from ...numerics.codes import MISSING
from ..factors import Factors, count_entries, forward_sample, lay_out
from ..states import States, is_gap, state_code
from . import buckets
from .elimination import Eliminator, InferenceResult, mark_irrelevant
from .schedule import IRRELEVANT

MAX_SAMPLED_CELLS = 10**9
"""The limit on rows times variables in one sample. They take 2 GB."""

Evidence: TypeAlias = Mapping[str, object] | None
Seed: TypeAlias = int | np.random.Generator | None


class Queries:
    """Inference in one network of V variables.

    Args:
        states: the names of each variable's states.
        families: for each variable, the numbers of its parents and then its own.
        order: the variables' numbers, parents first.
        factors, values: the layout of the tables, and their entries.
    """

    def __init__(
        self,
        states: States,
        families: Sequence[Sequence[int]],
        order: Sequence[int],
        factors: Factors,
        values: Floats,
    ) -> None:
        self._states = states
        self._numbers = {name: number for number, name in enumerate(states)}
        self._sizes = [len(own) for own in states.values()]
        self._families = families
        self._order = order
        self._children_first = [(variable, families[variable][:-1]) for variable in order[::-1]]
        self._factors = factors
        self._values = values

    @cached_property
    def _eliminator(self) -> Eliminator:
        """It is made on first use, since sampling needs no order of elimination."""
        return Eliminator(self._factors)

    def evidence(self, given: Evidence) -> Array:
        """Return (V,) codes: the number of each observed state, and `MISSING` elsewhere."""
        if given is not None and not hasattr(given, "items"):  # A DataFrame's row will do.
            raise ValueError(f"Evidence is a dict from variable to state; got {given!r}.")
        codes = np.full(len(self._states), MISSING, np.int16)
        for key, value in () if given is None else given.items():
            require_choice("variable", name := str(key), self._states)
            if not is_gap(value):
                codes[self._numbers[name]] = state_code(name, self._states[name], value)
        return codes

    def sample(self, given: Evidence, rows: int, seed: Seed) -> tuple[Array, Floats]:
        """Draw `rows` cases from `seed`, and return what `forward_sample` does."""
        evidence = self.evidence(given)
        rows = require_count("The number of samples", rows, 0, MAX_SAMPLED_CELLS // len(evidence))
        generator = np.random.default_rng(seed)
        return forward_sample(self._factors, self._values, self._order, evidence, rows, generator)

    def joint(self, targets: list[int], given: Evidence, samples: int | None, seed: Seed) -> Array:
        """Return the joint posterior of the `targets`, in C order. `seed` fixes any samples."""
        if samples is None:
            return self._exact_joint(targets, given)
        shape = [self._sizes[target] for target in targets]
        columns, weights = self._weighted_samples(given, samples, seed)
        cells = np.ravel_multi_index(tuple(columns[targets]), shape)
        return np.bincount(cells, weights, math.prod(shape))

    def marginals(self, given: Evidence, samples: int | None, seed: Seed) -> Array:
        """Return every variable's posterior, end to end. `seed` fixes any samples."""
        if samples is None:
            return self._infer(buckets.MARGINALS, self.evidence(given), given)
        columns, weights = self._weighted_samples(given, samples, seed)
        pairs = zip(columns, self._sizes, strict=True)
        return np.concatenate([np.bincount(column, weights, size) for column, size in pairs])

    def most_probable(self, given: Evidence) -> dict[str, str]:
        """Return, by name, the jointly most probable states of the unobserved variables."""
        evidence = self.evidence(given)
        codes = self._infer(buckets.EXPLANATION, evidence, given)
        states = zip(self._states.items(), codes, evidence, strict=True)
        return {name: own[code] for (name, own), code, seen in states if seen == MISSING}

    def posteriors(self, codes: Array) -> list[Floats]:
        """Return each variable's (rows, states) posteriors, for (rows, V) `codes` of evidence."""
        outcome = self._eliminator.run(buckets.MARGINALS, self._values, codes)
        for row in np.flatnonzero(np.isneginf(outcome.log_probabilities)):
            raise ImpossibleEvidenceError(
                f"Row {row} (counting from 0) is impossible: it has probability 0 in this network."
            )
        return np.split(outcome.out, np.cumsum(self._sizes)[:-1], axis=1)

    def log_probabilities(self, codes: Array) -> Floats:
        """Return the (rows,) log-probabilities of (rows, V) `codes` of evidence."""
        codes = mark_irrelevant(codes, self._children_first)
        return self._eliminator.run(buckets.LIKELIHOOD, self._values, codes).log_probabilities

    def log_likelihood(self, codes: Array, weights: Floats) -> float:
        """Sum the `log_probabilities` of (rows, V) `codes`, with (rows,) `weights`."""
        if codes.min(initial=0) >= 0:
            # Complete rows need no inference: each takes one entry from every table.
            tables = np.arange(len(self._sizes))
            weights = count_entries(self._factors, tables, codes.T, weights)
            with np.errstate(divide="ignore"):
                logs = np.log(self._values)
        else:
            logs = self.log_probabilities(codes)
        return float((logs[weights > 0] * weights[weights > 0]).sum())

    def _exact_joint(self, targets: list[int], given: Evidence) -> Array:
        """Only the targets, the evidence and their ancestors take part.

        For several targets we add a table of ones over them. Its expected counts are their
        posterior.
        """
        evidence = self.evidence(given)
        needed = {*targets, *np.flatnonzero(evidence >= 0).tolist()}
        for variable, parents in self._children_first:
            needed.update(parents if variable in needed else ())
        codes = np.where([v in needed for v in range(len(evidence))], evidence, IRRELEVANT)
        if len(targets) == 1:
            start = sum(self._sizes[: targets[0]])
            marginals = self._infer(buckets.MARGINALS, codes, given)
            return marginals[start : start + self._sizes[targets[0]]]
        factors = lay_out(self._sizes, [*self._families, targets])
        values = np.append(self._values, np.ones(factors.offsets[-1] - len(self._values)))
        outcome = Eliminator(factors, codes == MISSING).run(buckets.COUNTS, values, codes[None])
        _require_possible(outcome, given)
        return outcome.counts[len(self._values) :]

    def _infer(self, task: int, codes: Array, given: Evidence) -> Array:
        """Run a `task` of bucket elimination on (V,) `codes`, and return its one row of output."""
        outcome = self._eliminator.run(task, self._values, codes[None])
        _require_possible(outcome, given)
        row: Array = outcome.out[0]
        return row

    def _weighted_samples(self, given: Evidence, samples: int, seed: Seed) -> tuple[Array, Floats]:
        """Likelihood weighting: (V, samples) states from `seed`, and weights that sum to 1."""
        columns, logs = self.sample(given, require_count("samples", samples), seed)
        if np.isneginf(logs.max()):
            raise ImpossibleEvidenceError(
                f"None of the {samples:,} samples fits the evidence: it is impossible, or too rare."
            )
        weights = np.exp(logs - logs.max())
        return columns, weights / weights.sum()


def _require_possible(outcome: InferenceResult, given: Evidence) -> None:
    """Raise if the `outcome` of inference on one row shows that its evidence is impossible."""
    if outcome.log_probabilities[0] == -math.inf:
        pairs = () if given is None else given.items()
        findings = ", ".join(f"{name}={state}" for name, state in pairs if not is_gap(state))
        raise ImpossibleEvidenceError(
            f"The evidence is impossible: {findings} has probability 0 in this network."
        )
