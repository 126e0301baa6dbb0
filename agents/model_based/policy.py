"""A learned model, with the filter and planner that act on it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeAlias

from gymnasium import spaces

from ...models.discrete import DiscreteModel, FiniteModel
from ...models.filters.choice import FILTER_OPTIONS
from ...models.gaussian.linear import LinearGaussian
from ...models.learning.family import Model
from ...models.learning.model_inputs import ModelInputs
from ...models.learning.penalties import penalised
from ...models.learning.selection import LearnedModel
from ...models.numerics.arrays import Array, Bools, Floats, Ints
from ...models.numerics.checks import option_names, require_options
from ...models.stored import pack_model, unpack_model
from ...models.tabular.pomdp import POMDP
from ..base import State
from ..belief_agent import BeliefAgent
from ..evaluation.evaluate import DEFAULT_HORIZON
from ..planners.lqg import LQG
from ..planners.planner import Planner
from ..registry import planner_class
from ..task import Task
from . import tuning
from .families import MemoryBehaviour, StateSpaceBehaviour, behaviour_of
from .offline.safe_planner import SafePlanner

PlannerChoice: TypeAlias = str | type[Planner] | None
"""A planner's name or class, or None for the family's default."""


class LearnedPolicy:
    """A belief agent for a learned model, which is shown the codes of that model's sensors.

    Args:
        learned: the model, and how it reads the observations.
        agent: the filter and the planner. Its model is a copy whose rewards are less the
            penalties of `learned`.

    Attributes:
        takes_gaps: whether it can act when a reading is missing.
        inputs: turns rows of readings into what the filter takes.
    """

    def __init__(self, learned: LearnedModel, agent: BeliefAgent) -> None:
        self.learned = learned
        self.agent = agent
        state_is_known = behaviour_of(learned).state_is_known
        is_numbered = isinstance(learned.model, DiscreteModel)
        self.takes_gaps = learned.has_gaps or not state_is_known or not is_numbered
        self.inputs = inputs_of(learned)

    @classmethod
    def planned(
        cls, task: Task, learned: LearnedModel, planner: PlannerChoice, options: Mapping[str, Any]
    ) -> Self:
        """Plan in a learned model.

        Args:
            task: the discount and the time limit.
            learned: the model.
            planner: the user's choice, if any.
            options: the user's options for the filter and the planner.

        Returns:
            The policy.
        """
        behaviour = behaviour_of(learned)
        is_tabular = has_tables(learned.model)
        planner = planner or (
            behaviour.planner if is_tabular or not behaviour.needs_tables else "pomcp"
        )
        if planner == "point-based":
            budget = {} if "seconds" in options else {"iterations": tuning.FINAL_SOLVER_ITERATIONS}
            # An upper bound on a learned model's optimum is not worth its compile time.
            options = {"policy_share": 1, **budget, **options}
        model = penalised(learned.model, learned.penalties)
        options = {**filter_options(learned, options), **options}
        return cls(learned, BeliefAgent(_planning_task(task), planner, model=model, **options))

    @classmethod
    def for_collection(cls, task: Task, learned: LearnedModel, **options: Any) -> Self | None:
        """Plan quickly, whichever planner the user chose.

        Args:
            task, learned: as for `planned`.
            options: those of the filter, if it is not to be the default.

        Returns:
            The policy, or None for a model that is too large for tables.
        """
        if behaviour_of(learned).needs_tables and not has_tables(learned.model):
            return None
        return cls.planned(task, learned, None, behaviour_of(learned).collection_options | options)

    def with_planner(self, planner: Planner) -> Self:
        """Return the policy with the same model and filter, and another `planner`."""
        agent = copy(self.agent)
        agent.planner = planner
        return type(self)(self.learned, agent)

    def act(self, codes: Ints, state: State, starts: Bools, rows: Floats) -> tuple[Array, State]:
        """Do what `Agent.act` does.

        Args:
            codes: (batch, sensors): the observations, as the model's sensors code them.
            state, starts: as for `Agent.act`.
            rows: (batch, columns): the same observations as numbers, for a model that reads those.
        """
        return self.agent.act_on_codes(self.inputs.observations(rows, codes), state, starts, codes)

    def to_content(self) -> dict[str, Any]:
        """Return the whole policy as JSON values and arrays."""
        planner = self.agent.planner
        if isinstance(planner, SafePlanner):
            return self.with_planner(planner.planner).to_content() | {"safe": planner.to_content()}
        agent = self.agent.to_content() | {"model": pack_model(self.learned.model)}
        return {"agent": agent, "learned": self.learned.to_content()}

    @classmethod
    def from_content(cls, task: Task, content: Mapping[str, Any]) -> Self:
        """Rebuild the policy for a `task` from the `content` that `to_content` gave."""
        model = unpack_model(content["agent"]["model"])
        assert isinstance(model, Model)
        learned = LearnedModel.from_content(model, content["learned"])
        planned_in = {"model": pack_model(penalised(model, learned.penalties))}
        agent = BeliefAgent.from_content(_planning_task(task), content["agent"] | planned_in)
        if "safe" in content:
            agent.planner = SafePlanner.around(agent.planner, content["safe"])
        return cls(learned, agent)


def inputs_of(learned: LearnedModel) -> ModelInputs:
    """Return what turns rows of readings into the observations of a `learned` model."""
    names_gaps = not behaviour_of(learned).state_is_known
    return ModelInputs(learned.model, learned.sensors, names_gaps)


def filter_options(learned: LearnedModel, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the user's `options` that are for the filter, or a `learned` model's own."""
    given = {name: options[name] for name in FILTER_OPTIONS if name in options}
    default = behaviour_of(learned).default_filter(learned, has_tables(learned.model))
    return {"filter": default} if default and not given else given


def has_tables(model: Model) -> bool:
    """Return whether a `model` is small enough to be held as tables."""
    if not isinstance(model, FiniteModel):
        return False
    try:
        model.tabulate()
    except ValueError:
        return False
    return True


def check_options(task: Task, planner: PlannerChoice, options: Mapping[str, Any]) -> None:
    """Refuse a bad `planner` or `options` for a `task` before any step is spent, on a toy model."""
    if planner in (MemoryBehaviour.planner, StateSpaceBehaviour.planner):
        raise ValueError(f"Leave out planner={planner}: bayes-net uses it wherever it applies.")
    kind = planner if planner is None or isinstance(planner, type) else planner_class(planner)
    user = f"bayes-net with {f'planner={planner}' if planner else 'no planner named'}"
    own = option_names(kind.__init__) if kind else []
    require_options(user, options, [*FILTER_OPTIONS, *own])
    if isinstance(task.action_space, spaces.Box) and (kind or options):
        if kind and issubclass(kind, LQG):
            raise ValueError(
                "Leave out planner=lqg: bayes-net solves a linear-quadratic model itself."
            )
        line = LinearGaussian(
            transition=0, control=1, sensor=1, transition_noise=1, sensor_noise=1, state_cost=1,
            action_cost=1, action_bounds=(-1, 1),
        )  # fmt: skip
        BeliefAgent(_planning_task(task), kind or "lqg", model=line, **options)
    elif options:
        toy = POMDP([[[1.0]]], [[1.0]], [[0.0]])
        BeliefAgent(_planning_task(task), kind or "qmdp", model=toy, **options)


def _planning_task(task: Task) -> Task:
    """The belief agent has no env to compare its model with, and always has a last step."""
    return replace(task, env=None, horizon=task.horizon or DEFAULT_HORIZON)
