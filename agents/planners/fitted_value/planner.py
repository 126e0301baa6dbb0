"""The planner for a learned `StateSpaceModel`: a rollout algorithm on a fitted value function.

A plan holds one action for a few steps, then follows the value function's own policy, and is
valued by the network where it ends. Holding an action shows an effect that a single step would
hide in the network's errors.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ....models.errors import UnsuitableError
from ....models.gaussian.learned import Regression, StateSpaceModel
from ....models.numerics.arrays import Array, Floats
from ....models.numerics.checks import require_count
from ....models.numerics.network import single
from ....models.simulator import Simulator
from ..planner import Planner, Situation
from .mean_mdp import MeanMDP, NoveltyMDP, Transitions
from .regulator import regulator
from .value_iteration import ValueFunction, fit_values

_CHANGES = (0.1, 0.4, 2.0)
"""Each dimension of the actor's real action is moved up and down by these. Its range is 2."""
_DEPTH = 8
"""The default number of steps in a plan."""
_MAX_ACTIONS_FOR_DEPTH = 8
"""A deeper plan costs the square of the numbered actions, so with more it has one step."""
_EXACT_SENSOR_SHARE = 0.01
"""A sensor is exact if its variance is under this share of what the transition's noise adds."""
_HOLDS = (1, 3, 8)
"""For how many steps a plan holds its first action."""
_TRIAL_EPISODES = 256
"""Two actors are compared on so many simulated episodes."""
_TRIAL_HORIZONS = 3
"""Those last for so many effective horizons, 1 / (1 - discount)."""
_MAX_ROWS = 2**14
"""A batch is limited so that about this many steps are simulated at once."""


class FittedValue(Planner):
    """Acts on the filter's mean, by a short look-ahead on a value function that it learns first.

    Args:
        model, discount, horizon: as for any planner.
        iterations: the iterations of fitted value iteration.
        depth: the steps in a plan. By default 8, or 1 for noisy sensors or over 8 numbered actions.
        seed: fixes the value function.
        seeks_novelty: whether to go where the model has little data, and ignore the reward.
        function: a value function that was already learned.
    """

    def __init__(
        self,
        model: Simulator,
        discount: float,
        horizon: int | None,
        function: ValueFunction | None = None,
        *,
        iterations: int = 120,
        depth: int | None = None,
        seed: int = 0,
        seeks_novelty: bool = False,
    ) -> None:
        super().__init__(model, discount, horizon)
        if not (isinstance(model, StateSpaceModel) and model.outcomes and model.coverage):
            raise UnsuitableError("This planner needs a StateSpaceModel that bayes-net learned.")
        self._coding = model.actions
        self._seeks_novelty = seeks_novelty
        self._mdp = NoveltyMDP(model) if seeks_novelty else MeanMDP(model, discount)
        if depth is None:
            # A plan assumes that each reading is the expected one, which suits only exact sensors.
            moves = np.diag(model.sensor @ model.transition_noise @ model.sensor.T)
            is_exact = (np.diag(model.sensor_noise) <= _EXACT_SENSOR_SHARE * moves).all()
            depth = _DEPTH if is_exact and len(model.action_names) <= _MAX_ACTIONS_FOR_DEPTH else 1
        self.depth = require_count("depth", depth)
        axes = np.eye(self._mdp.n_features)
        changes = [sign * size * axes for size in _CHANGES for sign in (1, -1)]
        self._changes = single(np.vstack([np.zeros(len(axes)), *changes]))
        width = len(model.action_names) ** 2 or len(self._changes)
        self.batch_limit = max(_MAX_ROWS // (width * len(_HOLDS)), 1)
        self.function = function or self._solve(
            model, require_count("iterations", iterations), seed
        )

    def action_values(self, situation: Situation) -> Floats:
        states = self._mdp.standardised(situation.beliefs.mean())
        return self._plan_values(states, self._first_actions(states)).astype(float)

    def best_actions(self, situation: Situation) -> Floats:
        return self.choose(situation.beliefs.mean())

    def choose(self, means: Floats) -> Array:
        """Return the (B,) numbered or (B, U) real actions for the filter's (B, D) `means`."""
        states = self._mdp.standardised(means)
        if isinstance(self.function.actor, Regression):
            # The regulator is already optimal. Unlike a look-ahead, it holds far from the data too.
            return self._coding.real_actions(self.function.proposed(states))
        candidates = self._first_actions(states)
        best = self._plan_values(states, candidates).argmax(axis=1)
        if self._mdp.choices is not None:
            return np.asarray(best)
        return self._coding.real_actions(candidates[np.arange(len(states)), best])

    def to_content(self) -> dict[str, Any]:
        return {
            "function": self.function,
            "depth": self.depth,
            "seeks_novelty": self._seeks_novelty,
        }

    @classmethod
    def from_content(
        cls, model: Simulator, discount: float, horizon: int | None, content: Mapping[str, Any]
    ) -> Self:
        function = ValueFunction.from_content(content["function"])
        return cls(model, discount, horizon, **{**content, "function": function})

    def _solve(self, model: StateSpaceModel, iterations: int, seed: int) -> ValueFunction:
        """Fit a value function, and keep the exact regulator in its place if that does as well."""
        fitted = fit_values(self._mdp, iterations, np.random.default_rng(seed))
        exact = None if self._seeks_novelty else regulator(model, self._mdp)
        if exact is None:
            return fitted
        start = self._mdp.standardised(model.start_mean)
        return max(exact, fitted, key=lambda each: self._actor_return(each, start))

    def _actor_return(self, function: ValueFunction, start: Array) -> float:
        """Return an actor's mean return from a (D,) state. Every actor meets the same draws."""
        rng = np.random.default_rng(0)
        states = np.tile(start, (_TRIAL_EPISODES, 1))
        weights = np.ones(_TRIAL_EPISODES)
        total = 0.0
        for _ in range(round(_TRIAL_HORIZONS / (1 - self._mdp.discount))):
            noise = rng.standard_normal(states.shape, np.float32)
            states, rewards, discounts = self._mdp.step(states, function.proposed(states), noise)
            total += float(weights @ rewards) / _TRIAL_EPISODES
            weights *= discounts
        return total

    def _first_actions(self, states: Array) -> Array:
        """Return the (B, C, F) features with which a plan may begin."""
        if (choices := self._mdp.choices) is not None:
            return np.broadcast_to(choices, (len(states), *choices.shape))
        return np.asarray(np.clip(self.function.proposed(states)[:, None] + self._changes, -1, 1))

    def _plan_values(self, states: Array, candidates: Array) -> Array:
        """Return the (B, C) value of the best plan that begins with each of (B, C, F) features."""
        count, width, n_features = candidates.shape
        holds = np.unique(np.minimum(_HOLDS, self.depth))
        # Plans are sorted by their holds, so those that have let go of their action come first.
        held = np.tile(candidates.reshape(count * width, n_features), (len(holds), 1))
        states = np.tile(states.repeat(width, axis=0), (len(holds), 1))
        so_far = self._mdp.step(states, held)
        for time in range(1, self.depth):
            n_free = count * width * int(np.count_nonzero(holds <= time))
            steps = self._continued(so_far.reached, held, n_free)
            so_far = Transitions(
                steps.reached,
                so_far.rewards + so_far.discounts * steps.rewards,
                so_far.discounts * steps.discounts,
            )
        values = self.function.of(so_far)
        return np.asarray(values.reshape(len(holds), count, width).max(axis=0))

    def _continued(self, states: Array, held: Array, n_free: int) -> Transitions:
        """Step with the `held` features, except that the first `n_free` plans follow the policy."""
        free = states[:n_free]
        if self._mdp.choices is None:
            features = self.function.proposed(free)
        else:
            features, _ = self.function.best_of(self._mdp, free, self._first_actions(free))
        return self._mdp.step(states, np.concatenate([features, held[n_free:]]))
