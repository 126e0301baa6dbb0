"""The interface of a family of models: fit, score, export."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.random import Generator

from ..decision.network import DecisionNetwork, previous
from ..gaussian.learned import StateSpaceModel
from ..gaussian_pomdp.model import GaussianPOMDP
from ..memory.network import MemoryNetwork
from ..numerics.arrays import Floats
from ..real_actions import Bounds
from ..tabular.mdp import MDP
from .coded import CodedEpisodes
from .columns import Column, Sensor, choose_sensors, codes_of
from .constraints import ModelConstraints
from .episodes import Episodes

Model: TypeAlias = MDP | DecisionNetwork | MemoryNetwork | GaussianPOMDP | StateSpaceModel
"""The types of model that the families export."""
WarmStart: TypeAlias = Mapping[str, Any]
"""What a family needs to resume its search. It is saved, so it holds JSON values and arrays."""

_REFIT_EFFORT = 0.02
"""The effort of a fit that is not meant to search. A round number."""


class LearningProblem(NamedTuple):
    """What stays fixed while the episodes grow.

    Attributes:
        columns: the parts of an observation.
        action_names: the name of each action.
        discount: the discount of the exported model.
        constraints: what the user has said about the model.
        action_components: the parts of an action, if it has several. An action's number is their
            C-order index.
        needs_numbered_states: whether the user's planner or filter takes only a model whose states
            are numbered.
        action_bounds: the (U,) lowest and highest action, if actions are real. They then have no
            names.
    """

    columns: Sequence[Column]
    action_names: Sequence[str]
    discount: float
    constraints: ModelConstraints
    action_components: Sequence[Column] = ()
    needs_numbered_states: bool = False
    action_bounds: Bounds | None = None


@dataclass(frozen=True)
class TrainingData:
    """What every family is given. The discrete form is computed once, when it is first needed.

    Attributes:
        problem: the columns, the actions and the constraints.
        episodes: all the experience, with its readings as numbers.
    """

    problem: LearningProblem
    episodes: Episodes

    @property
    def n_logged_states(self) -> int:
        """The highest hidden state that a log shows, plus 1; or 0 if it shows none."""
        return int(self.episodes.states.max()) + 1

    @cached_property
    def sensors(self) -> list[Sensor]:
        """The columns that are worth modelling, as discrete variables."""
        columns = self.problem.columns
        parents = self.problem.constraints.parents
        named = set(parents).union(*parents.values())
        required = [i for i, each in enumerate(columns) if {each.name, previous(each.name)} & named]
        return choose_sensors(columns, self.episodes, len(self.problem.action_names), required)

    @cached_property
    def coded(self) -> CodedEpisodes:
        """The episodes in the codes of those sensors."""
        episodes = self.episodes._replace(readings=codes_of(self.sensors, self.episodes.readings))
        sizes = [len(sensor.labels) for sensor in self.sensors]
        return CodedEpisodes(episodes, sizes, len(self.problem.action_names))


class ExportedModel(NamedTuple):
    """A fitted model, ready for filters and planners.

    Attributes:
        model: the model.
        sensors: the columns that it reads, and how it codes them.
        penalties: (A,) or (S, A): what a planner should take off the rewards for want of data, if
            anything. See `penalties.py`.
    """

    model: Model
    sensors: list[Sensor]
    penalties: Floats | None = None


class ModelFamily(ABC):
    """A subclass is a family of models. An instance is the best member found for some data.

    Attributes:
        name: identifies the family in saved agents, so it must never change.
        description: what choosing this family says about the world, as a clause for the user.
        has_numbered_hidden_states: whether its models have a discrete hidden variable. The search
            for one is costly, so only the first such family that suits the data is fitted.
        is_conclusive: whether this fit settles the choice, so that the families after this one
            need not be fitted.
        earlier_evidence: if an earlier fit of this family settled the choice, its evidence, in
            sentences for the user.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    has_numbered_hidden_states: ClassVar[bool] = False
    is_conclusive = False
    earlier_evidence = ""

    @classmethod
    @abstractmethod
    def fit(
        cls, data: TrainingData, warm_start: WarmStart | None, effort: float, rng: Generator
    ) -> Self | None:
        """Search the family for the model that explains the data best.

        Args:
            data: the episodes, and what is known of the model.
            warm_start: this family's `warm_start()` from the previous fit, if there is one. That
                fit saw only the first rows of these episodes, and perhaps other sensors.
            effort: the work that the search may do. 1 is in the order of a second, but work must
                be counted and never timed, so that a seed gives the same model on any machine.
            rng: the source of every random choice.

        Returns:
            The fit, or None if the data or the constraints rule the family out.
        """

    @classmethod
    def refit(cls, data: TrainingData, warm_start: WarmStart | None, rng: Generator) -> Self | None:
        """Estimate the parameters of an earlier fit again, with as little search as possible.

        Args:
            data, warm_start, rng: as for `fit`. The entries of a warm start that have a value for
                each row have names that end in "path", so that it can be cut down to some rows.

        Returns:
            As for `fit`.
        """
        return cls.fit(data, warm_start, _REFIT_EFFORT, rng)

    @abstractmethod
    def score(self, threshold: float = -np.inf) -> float:
        """Return the log marginal likelihood of the data, or a lower bound on it.

        The data are the `outcomes` and `readings` of `TrainingData.coded`, given the actions.
        `densities.py` puts a density of real readings on that scale.

        Args:
            threshold: a score below this cannot win. A family that finds itself below it may stop
                early, and return any value that is below it too.
        """

    @abstractmethod
    def export(self) -> ExportedModel:
        """Return the model. Only the winner is exported, so costly last steps belong here."""

    def warm_start(self) -> WarmStart | None:
        """Return what the next fit should start from. For the winner, this follows `export`."""
        return None

    def record_win(self, lead: float, evidence: str) -> None:  # noqa: B027
        """Be told that this fit was chosen, which it may remember in its warm start.

        Args:
            lead: its lead over the more complex families, in nats.
            evidence: the scores of all families, in sentences for the user.
        """

    def details(self) -> str:
        """Return any sentences for the user on what was chosen within the family, and why."""
        return ""

    def reduces_to(self) -> str | None:
        """Return the name of a simpler family, if this fit has turned out to be one of its members.

        If that family was fitted too, this one leaves the choice to it, whatever their scores.
        """
        return None
