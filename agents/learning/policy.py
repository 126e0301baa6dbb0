"""A learned model, with the filter and planner that act on it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...models.arrays import Floats, Ints
from ...models.discrete import DiscreteModel
from ...models.errors import option_names, require_options
from ...models.markov.pomdp import POMDP
from ...models.sequences.columns import codes_of
from ...models.sequences.episodes import MISSING
from ...models.sequences.learn import Learned
from ...models.simulator import SKIPPED
from ..base import Task
from ..belief_agent import FILTER_OPTIONS, BeliefAgent
from ..evaluation import DEFAULT_HORIZON
from ..planners.planner import Planner
from ..registry import planner_class

PRACTICE_ITERATIONS, FINAL_ITERATIONS = 100, 600


class Symbols:
    """Numbers rows of readings as a learned model numbers its observations."""

    def __init__(self, learned: Learned) -> None:
        self.sensors = learned.sensors
        sizes = np.array(learned.model.observation_sizes)
        self._strides = (np.cumprod(sizes[::-1])[::-1] // sizes)[: len(self.sensors)]
        own = np.array([len(sensor.labels) for sensor in self.sensors])
        has_gap = (sizes[: len(own)] > own) & (not learned.observed)
        self._gaps = np.where(has_gap, own, MISSING)

    def of_codes(self, codes: Ints) -> Ints:
        """An observation with a gap that the model has no value for is skipped altogether."""
        if codes.min() != MISSING:
            return codes @ self._strides
        codes = np.where(codes == MISSING, self._gaps, codes)
        return np.where((codes == MISSING).any(axis=1), SKIPPED, codes @ self._strides)

    def of(self, rows: Floats) -> Ints:
        return self.of_codes(codes_of(self.sensors, rows))


def planning_task(task: Task) -> Task:
    """The task of the belief agent, which sees codes and no env, and always has a last step."""
    return replace(task, env=None, horizon=task.horizon or DEFAULT_HORIZON)


def has_tables(model: DiscreteModel) -> bool:
    try:
        model.tabulate()
    except ValueError:
        return False
    return True


def natural_planner(learned: Learned) -> str:
    if not has_tables(learned.model):
        return "pomcp"
    return "qmdp" if learned.observed else "point-based"


def check_options(
    task: Task, planner: str | type[Planner] | None, options: Mapping[str, Any]
) -> None:
    """Try the options on a toy, so that a bad one is refused before any step is spent."""
    kind = planner if planner is None or isinstance(planner, type) else planner_class(planner)
    user = f"bayes-net with {f'planner={planner}' if planner else 'no planner named'}"
    require_options(
        user, options, [*FILTER_OPTIONS, *(option_names(kind.__init__) if kind else ())]
    )
    if options:
        toy = POMDP([[[1.0]]], [[1.0]], [[0.0]])
        BeliefAgent(planning_task(task), kind or "qmdp", model=toy, **options)


def make_policy(
    task: Task,
    learned: Learned,
    planner: str | type[Planner] | None,
    options: Mapping[str, Any],
) -> BeliefAgent:
    """Where readings go missing, even a state that is observed needs a filter."""
    planner, model = planner or natural_planner(learned), learned.model
    if planner == "point-based" and "seconds" not in options:
        options = {"iterations": FINAL_ITERATIONS, **options}
    if learned.observed and learned.has_gaps and not options.keys() & {*FILTER_OPTIONS}:
        options = {"filter": "exact" if has_tables(model) else "particle", **options}
    return BeliefAgent(planning_task(task), planner, model=model, **options)


def practice_policy(task: Task, learned: Learned) -> BeliefAgent | None:
    """A quick plan, whichever planner the user chose. A model too large for tables gets none."""
    planner = natural_planner(learned)
    options = {} if learned.observed else {"iterations": PRACTICE_ITERATIONS}
    return None if planner == "pomcp" else make_policy(task, learned, planner, options)
