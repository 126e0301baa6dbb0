"""Takes the noise that the model can account for out of each episode's return.

`evaluation/advantages` finds parts of a return whose mean is zero. Any multiple of them can be
subtracted without changing the mean score. For an agent near the optimum the best multiple is 1,
and for a poor one it may be 0, so these weights are fitted by least squares. Each episode gets
weights that were fitted on other episodes (cross-fitting), which keeps the estimate unbiased.

What is left of a good agent's return is the cost of its mistakes, and those may be too rare for the
sample to hold one. So an adjustment also says how large such an event can be, and the intervals of
`statistics.py` make room for it.
"""

from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.optimize import lsq_linear

from ...envs.inspection import model_of
from ...models.discrete import DiscreteModel
from ...models.gaussian.linear import LinearGaussian
from ...models.numerics.arrays import Floats
from ..evaluation.advantages.belief_values import TrueStateValues
from ..evaluation.advantages.choice import value_function_of
from ..evaluation.advantages.decomposition import Noise, NoiseMeter, ReturnDecomposition
from ..evaluation.advantages.linear_quadratic import LinearQuadraticNoise
from ..evaluation.advantages.mistakes import MistakeTally
from ..evaluation.decision_log import DecisionLog, LoggedDecisions
from ..evaluation.explain import MAX_EXPLAINED_EPISODES
from ..evaluation.model_access import Alteration, alteration_of
from ..evaluation.scores import Evaluation
from .rare_events import RareStates, ReturnRisks, return_risks
from .statistics import EventSizes, mean_interval

MIN_ADJUSTED_EPISODES = 20
"""Fewer episodes than this are too few to fit weights on, and are left as they are."""

KEPT_MISTAKES = 5
"""How many rows of its table of mistakes a run keeps."""

_FINAL_WORK = 6e4
_CHECKPOINT_WORK = 1e4
"""The multiplications for valuing one decision: in a run's score, and earlier on its curve.

Twice the first removed no more noise in the built-in worlds. On a curve, the differences between
seeds drown the noise that more work would remove.
"""

_MAX_CHECKPOINT_ENTRIES = 10_000
"""With more states times observations, following the belief would take longer than training.

The earlier points of a curve are then plain means.
"""

_FOLDS = 5
"""The episodes are dealt into so many folds, and each fold's weights are fitted on the others."""

_RELATIVE_ROUND_OFF = 1e-9
"""Noise that varies by less than this share of the returns' size is floating-point error."""

_WEIGHT_DECIMALS = 6
"""Weights are rounded to these, so that a return that never varies is left exactly as it is."""

_MISMATCH_MARGINS = 3
"""Noise whose mean is this many 95% margins from zero shows that the model is not the env's."""

MISMATCH_NOTE = "Its episodes do not fit the env's model, so its scores are plain means."
"""The note of such a run."""


class Adjustment(NamedTuple):
    """The returns of E episodes with noise taken out, and the rare events that may be left in.

    Attributes:
        returns, discounted_returns: (E,) each, with the same means as the real ones.
        event_size: how much one chance event can change one of `returns`.
        discounted_event_sizes: how much one can lower and raise one of `discounted_returns`.
    """

    returns: Floats
    discounted_returns: Floats
    event_size: float
    discounted_event_sizes: EventSizes


def cross_fitted_weights(returns: Floats, noise: Floats) -> Floats:
    """Fit the multiples of the control variates that leave the returns the least variance.

    Weights stay between 0 and 2, so that no event is larger for the adjustment. A control variate
    that does not vary gets a weight of 1: whatever rare event it stands for is then removed.

    Args:
        returns: (E,).
        noise: (E, K), the control variates.

    Returns:
        (E, K): for each episode, weights that do not depend on that episode.
    """
    folds = np.arange(len(returns)) % _FOLDS
    weights = np.empty(noise.shape)
    for fold in range(_FOLDS):
        others = noise[folds != fold]
        residuals = returns[folds != fold] - others.sum(axis=1)
        scale = max(np.abs(returns[folds != fold]).max(), np.abs(others).max()) or 1.0
        varies = np.ptp(others, axis=0) > _RELATIVE_ROUND_OFF * scale
        centred = (others - others.mean(axis=0)) * varies
        spread = centred.std() or 1.0  # The solver's tolerance is absolute.
        targets = (residuals - residuals.mean()) / spread
        excess = lsq_linear(centred / spread, targets, (-1, 1), method="bvls").x
        weights[folds == fold] = np.round(1 + excess, _WEIGHT_DECIMALS)
    return weights


def _without_noise(returns: Floats, noise: Floats) -> tuple[Floats, float]:
    """The adjusted returns, and the greatest share of a control variate that they may retain."""
    noise = np.where(np.abs(noise) > _RELATIVE_ROUND_OFF * np.abs(returns)[:, None], noise, 0)
    weights = cross_fitted_weights(returns, noise)
    # A weight's rounding counts too, so that no interval is so narrow as to miss by round-off.
    retained = float(np.abs(1 - weights).max()) + 10.0**-_WEIGHT_DECIMALS
    return returns - (weights * noise).sum(axis=1), retained


def adjust(
    evaluation: Evaluation,
    noise: Noise,
    event_sizes: tuple[float | None, float | None],
    mistake_sizes: EventSizes,
) -> Adjustment | None:
    """Take the noise out of an evaluation's returns.

    Args:
        evaluation: the real returns.
        noise: their control variates.
        event_sizes: the most that one chance event can change the return and the discounted return.
            Where one is not known, the returns' standard deviation stands in.
        mistake_sizes: the most that one decision can lose and gain, by the solver's values.

    Returns:
        The adjustment, or None if the noise is far from having a mean of zero.
    """
    real = evaluation.returns, evaluation.discounted_returns
    plain_size, size = (
        float(returns.std()) if known is None else known
        for returns, known in zip(real, event_sizes, strict=True)
    )
    total = mean_interval(noise.discounted.sum(axis=1), size)
    round_off = _RELATIVE_ROUND_OFF * np.abs(real[1]).max()
    if not abs(total.mean) <= _MISMATCH_MARGINS * (total.high - total.mean) + round_off:
        return None
    returns, _ = _without_noise(real[0], noise.undiscounted)
    discounted, retained = _without_noise(real[1], noise.discounted)
    sizes = EventSizes(*(min(each + retained * size, size) for each in mistake_sizes))
    return Adjustment(returns, discounted, plain_size, sizes)


def _has_large_belief(env: Any) -> bool:
    """Whether an env's model is too large to follow at every checkpoint."""
    model = model_of(env)
    if not isinstance(model, DiscreteModel) or model.shows_state:
        return False
    return model.n_states * model.n_symbols > _MAX_CHECKPOINT_ENTRIES


class ScoreAdjuster:
    """Follows one evaluation in an env with a model, and then adjusts its returns.

    Args:
        env: an env like those that will be played.
        discount, horizon, episodes: those of the evaluation.
        is_final: whether it gives a run's score, and not an earlier point of its curve. Only then
            are the mistakes tallied.

    Raises:
        UnsuitableError: if the env has no model that the solver can take.
    """

    def __init__(
        self, env: Any, discount: float, horizon: int, episodes: int, is_final: bool
    ) -> None:
        self._episodes = episodes
        self._tally = None
        self._meter: NoiseMeter
        self._rare_states = None
        self._undiscounted_risks: ReturnRisks | None = None
        self._risks: ReturnRisks | None = None
        model = model_of(env)
        if isinstance(model, LinearGaussian) and alteration_of(env) <= Alteration.OBSERVATIONS:
            self._meter = LinearQuadraticNoise(model, discount, horizon, episodes)
            self._mistake_sizes = EventSizes(np.inf, 0.0)
            return
        work = _FINAL_WORK if is_final else _CHECKPOINT_WORK
        values = value_function_of(env, discount, horizon, work)
        model = cast(DiscreteModel, model)
        if is_final and episodes <= MAX_EXPLAINED_EPISODES:
            self._tally = MistakeTally(model, values, episodes)
        self._meter = ReturnDecomposition(values, episodes, self._tally)
        if model.shows_state:
            self._rare_states = RareStates(values.model, episodes)
        self._undiscounted_risks = return_risks(model, 1.0, horizon)
        self._risks = return_risks(model, discount, horizon)
        mistake = float(self._risks.mistake_costs.max()) if self._risks else np.inf
        least, greatest = values.cost_range
        # At the true state, a decision may turn out as much better than the solver's as worse.
        gain = np.inf if isinstance(values, TrueStateValues) else max(-least, 0.0)
        self._mistake_sizes = EventSizes(max(mistake, greatest), gain)

    @classmethod
    def if_possible(
        cls, env: Any, discount: float, horizon: int, episodes: int, is_final: bool
    ) -> "ScoreAdjuster | None":
        """Make an adjuster, unless the scores must stay plain.

        Args:
            env, discount, horizon, episodes, is_final: as for the class.

        Returns:
            The adjuster, or None.
        """
        # The world's reference values report a model that cannot be read or solved.
        with suppress(ValueError, MemoryError):
            if episodes >= MIN_ADJUSTED_EPISODES and (is_final or not _has_large_belief(env)):
                return cls(env, discount, horizon, episodes, is_final)
        return None

    def log(self) -> DecisionLog:
        """Return the `log` to give to `evaluate`."""
        return DecisionLog(self._episodes, self._add)

    def _add(self, decisions: LoggedDecisions) -> None:
        self._meter.add(decisions)
        if self._rare_states:
            self._rare_states.add(decisions)

    def _event_size(self, risks: ReturnRisks | None) -> float | None:
        """The size of an event in this evaluation, if the model's `risks` are known."""
        if risks is None:
            return None
        return self._rare_states.event_size(risks) if self._rare_states else risks.event_size

    def adjust(self, evaluation: Evaluation) -> Adjustment | None:
        """Take the noise out of the `evaluation`'s returns. None if they do not fit the model."""
        noise = self._meter.noise(evaluation)
        sizes = self._event_size(self._undiscounted_risks), self._event_size(self._risks)
        return adjust(evaluation, noise, sizes, self._mistake_sizes)

    def mistakes(self) -> list[dict[Any, Any]]:
        """Return the costliest rows of the table of mistakes, if they were tallied."""
        return self._tally.table(KEPT_MISTAKES).to_dict("records") if self._tally else []
