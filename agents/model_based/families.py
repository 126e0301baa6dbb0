"""What is particular to acting and exploring in each family of learned models.

The explorer counts visits to *situations*. A situation is a tuple of integers that stands in for
the state: the coded observation, followed by whatever else the family can tell about the state.
"""

from typing import Any, ClassVar

import numpy as np

from ...models.learning.columns import codes_of
from ...models.learning.episodes import Episodes
from ...models.learning.gaussian_hmm.family import GaussianHMMFamily
from ...models.learning.hmm.family import HMMFamily
from ...models.learning.memory.family import MemoryFamily
from ...models.learning.observed.family import ObservedFamily
from ...models.learning.selection import LearnedModel
from ...models.learning.state_space.family import StateSpaceFamily
from ..base import State
from ..belief_agent import BeliefAgent
from . import tuning


class FamilyBehaviour:
    """How an agent uses a model whose state is the observation. Other families override it.

    Attributes:
        planner: the default planner.
        needs_tables: whether that planner is only for a model that fits in tables.
        state_is_known: whether a situation determines the model's state. The explorer then plans
            its way to rare situations, and the agent has no belief worth showing.
        collection_options: the options of the planner that collects episodes.
        max_logged_rows: the most rows of a log to which the model is fitted, if there is a limit.
    """

    planner: ClassVar[str] = "qmdp"
    needs_tables: ClassVar[bool] = True
    state_is_known: ClassVar[bool] = True
    collection_options: ClassVar[dict[str, Any]] = {}
    max_logged_rows: ClassVar[int | None] = None

    def default_filter(self, learned: LearnedModel, has_tables: bool) -> str | None:
        """Name the filter for a `learned` model, or return None to leave it to the model."""
        # Where readings go missing, even a state that is observed needs a filter.
        if not learned.has_gaps:
            return None
        return "exact" if has_tables else "particle"

    def is_reactive(self, learned: LearnedModel) -> bool:
        """Return whether a plan in the `learned` model depends on the latest observation alone."""
        return not learned.has_gaps

    def past_situations(self, learned: LearnedModel, past: Episodes, has_plan: bool) -> Episodes:
        """Return the `past` episodes with situations, under the `learned` model, for readings.

        `has_plan` says whether an agent will filter the coming episodes.
        """
        return past._replace(readings=codes_of(learned.sensors, past.readings))

    def inferred_state(self, agent: BeliefAgent | None, state: State) -> tuple[int, ...]:
        """Return what follows the observation in the situation of an `agent` with this `state`."""
        return ()


class HMMBehaviour(FamilyBehaviour):
    """Under a hidden state, a situation ends with the most likely state."""

    planner = "point-based"
    state_is_known = False
    collection_options: ClassVar[dict[str, Any]] = {
        "iterations": tuning.COLLECTION_SOLVER_ITERATIONS
    }

    def default_filter(self, learned: LearnedModel, has_tables: bool) -> None:
        return None

    def is_reactive(self, learned: LearnedModel) -> bool:
        return False

    def past_situations(self, learned: LearnedModel, past: Episodes, has_plan: bool) -> Episodes:
        path = learned.warm_starts[learned.family.name]["path"]
        # Steps that were played and never fitted have no state yet.
        past = past.take(slice(len(path)))
        codes = codes_of(learned.sensors, past.readings)
        return past._replace(readings=np.column_stack([codes, path * has_plan]))

    def inferred_state(self, agent: BeliefAgent | None, state: State) -> tuple[int, ...]:
        if agent is None:
            return (0,)
        model: Any = agent.model
        return (int(agent.beliefs(state).most_likely_state(model.n_states)[0]),)


class MemoryBehaviour(FamilyBehaviour):
    """A memory network's state is known, but it has too many values to count visits to each.

    So a situation is the observation alone, and the explorer counts visits to those.
    """

    planner = "factored"
    needs_tables = False
    collection_options: ClassVar[dict[str, Any]] = {"simulations": tuning.COLLECTION_SIMULATIONS}

    def default_filter(self, learned: LearnedModel, has_tables: bool) -> None:
        return None

    def is_reactive(self, learned: LearnedModel) -> bool:
        return False


class StateSpaceBehaviour(FamilyBehaviour):
    """A continuous state has no situations to count. See `continuous_exploration.py` instead."""

    planner = "fitted-value"
    needs_tables = False
    state_is_known = False
    max_logged_rows = 64_000  # Its networks train for a fixed number of steps, and need no more.

    def default_filter(self, learned: LearnedModel, has_tables: bool) -> None:
        return None


_BEHAVIOURS = {
    StateSpaceFamily.name: StateSpaceBehaviour(),
    ObservedFamily.name: FamilyBehaviour(),
    MemoryFamily.name: MemoryBehaviour(),
    GaussianHMMFamily.name: HMMBehaviour(),
    HMMFamily.name: HMMBehaviour(),
}
"""The behaviour for each family in `selection.FAMILIES`, by its name."""


def behaviour_of(learned: LearnedModel) -> FamilyBehaviour:
    """Return how to act in a `learned` model."""
    return _BEHAVIOURS[learned.family.name]
