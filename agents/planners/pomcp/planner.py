"""The `pomcp` planner: a tree search from the current belief, at every step.

This module reads the options, and chooses between two searches. Discrete models and `StepModel`s
get a compiled tree of histories (`history_search.py`). Models made of NumPy functions, whose
observations may never repeat, get a tree of particle beliefs (`belief_search.py`). `tuning.py` has
the constants of both.
"""

from typing import Any

import numpy as np

from ....models.discrete import DiscreteModel
from ....models.numerics.arrays import Floats
from ....models.numerics.checks import require_count, require_positive
from ....models.simulator import Simulator
from ....models.step_model import StepModel
from ..planner import Planner, Situation
from . import tuning
from .belief_search import BeliefSearch
from .history_search import HistorySearch
from .options import MAX_SIMULATIONS, SearchOptions

MAX_SEARCH_DEPTH = 100_000
"""The deepest simulation. A round number, within the draws that each scenario has."""


class POMCP(Planner):
    """Monte Carlo tree search from the current belief.

    Args:
        model, discount, horizon: as for every `Planner`.
        simulations: the budget for a step. Unless `seconds` is given, it is 1,000 in a tree of
            histories, and 100 in a tree of beliefs, where each moves many particles.
        seconds: a budget in time, with which results no longer repeat. If both are given, the
            first that is spent ends the search.
        leaves: "mdp" values new nodes by the MDP solution, and "rollout" by playing on. For a model
            made of NumPy functions, the default is "pomdp", the solution of a tabular
            approximation. For others it is "mdp" wherever they can be tabulated and solved.
        depth: how far a simulation looks. By default, until the discount leaves 1%, at most 100.
        exploration: the weight of UCB's exploration bonus, relative to the spread of the returns.

    Attributes:
        simulations, seconds, leaves: those in use.
        why_interpreted: None if the search is compiled; otherwise, the reason that it is not.
    """

    def __init__(
        self,
        model: Simulator,
        discount: float,
        horizon: int | None,
        *,
        simulations: int | None = None,
        seconds: float | None = None,
        leaves: str | None = None,
        depth: int | None = None,
        exploration: float | None = None,
    ) -> None:
        super().__init__(model, discount, horizon)
        if simulations is not None:
            simulations = require_count("simulations", simulations, most=MAX_SIMULATIONS)
        if seconds is not None:
            seconds = require_positive("seconds", seconds)
        depth = _default_depth(discount) if depth is None else depth
        depth = require_count("depth", depth, most=MAX_SEARCH_DEPTH)
        if exploration is not None:
            exploration = require_positive("exploration", exploration)
        options = SearchOptions(simulations, seconds, leaves, depth, exploration)

        kind = HistorySearch if isinstance(model, DiscreteModel | StepModel) else BeliefSearch
        self._search = kind(model, discount, horizon, options)
        self.simulations = self._search.options.simulations
        self.seconds = seconds
        self.leaves = self._search.options.leaves
        self.why_interpreted = self._search.why_interpreted
        self.batch_limit = self._search.batch_limit

    def action_values(self, situation: Situation) -> Floats:
        return self._search.action_values(situation)

    def best_actions(self, situation: Situation) -> Floats:
        return self._search.best_actions(situation)

    def to_content(self) -> dict[str, Any]:
        return self._search.options._asdict()


def _default_depth(discount: float) -> int:
    factors = discount ** np.arange(1, tuning.MAX_DEFAULT_DEPTH)
    return 1 + int(np.sum(factors >= tuning.NEGLIGIBLE_DISCOUNT))
