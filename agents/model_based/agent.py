"""The `bayes-net` agent: it learns a model of its world from experience, and plans in it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ...envs.coding.actions import action_codes, joint_names
from ...envs.coding.coded_env import CodedEnv, coded_spaces
from ...envs.coding.model_coding import coding_for
from ...envs.coding.observations import ObservationReader
from ...envs.inspection import model_of, single_spaces
from ...envs.names import SpaceNames
from ...envs.world import Insight
from ...models.errors import NoBetterThanRandomWarning, UnsuitableError
from ...models.filters.choice import FILTER_OPTIONS
from ...models.learning.columns import Column
from ...models.learning.constraints import OBSERVED, ModelConstraints
from ...models.learning.episodes import Episodes
from ...models.learning.family import LearningProblem, Model
from ...models.learning.selection import LearnedModel
from ...models.numerics.arrays import Array, Bools
from ...models.numerics.checks import option_names, require_count
from ...models.numerics.draws import Keys, stream
from ..action_masks import required_mask
from ..base import Agent, State
from ..callbacks import LearningMonitor, LearningStopped
from ..planners.planner import Planner
from ..random_agent import RandomAgent
from ..registry import PLANNERS, planner_class
from ..rows import rows_by_label
from ..task import Task
from .acting import PlanFollower
from .data_collection import single_env
from .experience import Experience, require_few_pairs
from .labels import (
    LogNames,
    Names,
    RenumberedAgent,
    Renumbering,
    follow_the_space,
    renumbering,
    with_log_names,
)
from .logs.state_names import with_named_states
from .observations import columns_of, reader_for
from .offline.learner import Assessment, OfflineTask, learn_offline
from .policy import LearnedPolicy, check_options
from .race import Returns
from .rounds import Rounds

MAX_STEPS_PER_CALL = 10_000_000
"""The limit on one call of `learn`. All experience is kept in memory."""
_NO_MODEL = "The agent has no model yet: call learn(steps) first."
"""The error of an agent that has not learned."""


class BayesNetAgent(Agent):
    """Alternates between playing, fitting a model to all that it has seen, and planning.

    Args:
        task: the spaces, the discount, and the env to learn in.
        names: the names of the columns and the actions, for an agent that learns from a log.
        planner: by default "qmdp" if the state turns out to be observed, "point-based" if it is
            hidden, "factored" for a memory network, "fitted-value" for a continuous state, and
            "pomcp" if the model is too large for tables.
        states: "observed", "hidden", the number of hidden states, or the size of each hidden
            variable by name. By default the data decides.
        parents, tables: what is known of the network; see `ModelConstraints`.
        effort: scales the work that the search for hidden states may take.
        options: the filter's and the planner's.

    Attributes:
        log_names: what its log called its `columns`. `predict` accepts either name as a label.
        beats_random: whether the last steps of `learn` showed its plan to be clearly better than
            random play. If not, `note` says why. It is None if those steps were too few to tell.
    """

    learns = True

    def __init__(
        self,
        task: Task,
        names: Names | None = None,
        *,
        planner: str | type[Planner] | None = None,
        states: str | int | Mapping[str, int] | None = None,
        parents: Mapping[str, Sequence[str]] | None = None,
        tables: Mapping[str, ArrayLike] | None = None,
        effort: float = 1.0,
        **options: Any,
    ) -> None:
        super().__init__(task)
        self._actions = action_codes(task.action_space, task.name)
        reader = reader_for(task.observation_space)
        if names is None:
            _require_every_action_available(task)
        columns, labels, log = names or Names(columns_of(reader), None)
        require_few_pairs(columns, self._actions.count)
        labels = labels or joint_names(self._actions.components)
        sizes = {column.name: column.size for column in columns}
        constraints = ModelConstraints.checked(sizes, len(labels), states, parents, tables)
        if self._actions.bounds and (states not in (None, OBSERVED) or reader.vocabularies):
            raise UnsuitableError(
                "With Box actions, bayes-net learns a continuous state from readings that are "
                "numbers. It takes no images or text, and no `states` other than 'observed'."
            )
        problem = LearningProblem(
            columns,
            labels,
            task.discount,
            constraints,
            action_components=self._actions.components,
            needs_numbered_states=bool(planner or options),
            action_bounds=self._actions.bounds,
        )
        self._experience = Experience(reader, problem, effort)
        check_options(self._coded_task if self._actions.bounds else task, planner, options)
        self._planner = planner
        self._options = options
        self._policy: LearnedPolicy | None = None
        self._model: Model | None = None
        self._actor: Agent = RandomAgent(self._coded_task)
        self._random_returns = Returns([], [])
        self._failure = ""
        self._earlier_recoveries = 0
        self.beats_random: bool | None = None
        self.log_names = log or LogNames(list(sizes), "action", [])

    @property
    def columns(self) -> Sequence[Column]:
        """The parts of an observation, whose names are those of the model's variables."""
        return self._problem.columns

    @property
    def episodes(self) -> Episodes | None:
        """All its experience."""
        return self._experience.episodes

    @property
    def _problem(self) -> LearningProblem:
        return self._experience.problem

    @property
    def _reader(self) -> ObservationReader:
        return self._experience.reader

    @property
    def _coded_task(self) -> Task:
        """The task in the `CodedEnv`, which is all that collecting data and planning know of."""
        rows, numbers = coded_spaces(self._reader, self._actions)
        return replace(self.task, observation_space=rows, action_space=numbers, env=None)

    @classmethod
    def option_names(cls, name: str) -> list[str]:
        names = [*super().option_names(name), *FILTER_OPTIONS]
        names += [own for each in PLANNERS for own in option_names(planner_class(each).__init__)]
        return list(dict.fromkeys(names))

    @property
    def model(self) -> Model:
        """The learned model. Its class depends on the family that `reason` names."""
        if self._model is None:
            raise ValueError(_NO_MODEL)
        return self._model

    @property
    def reason(self) -> str:
        """Which family of models it chose, and on what evidence."""
        return self.policy.learned.reason

    @property
    def learned_model(self) -> Model | None:
        return self._model

    @property
    def note(self) -> str:
        """Why its plan is not clearly better than random play, if real episodes showed that."""
        return self._failure

    @property
    def policy(self) -> LearnedPolicy:
        """The model, how it reads the observations, and the belief agent that acts on it."""
        if self._policy is None:
            raise ValueError(_NO_MODEL)
        return self._policy

    @property
    def recoveries(self) -> int:  # type: ignore[override]
        """How often `predict` met evidence that its belief had ruled out, under any model."""
        return self._earlier_recoveries + (self._policy.agent.recoveries if self._policy else 0)

    @property
    def names(self) -> SpaceNames:
        """The names and words of its log. Where it has none of its own, they are the env's."""
        has_symbols = bool(self._reader.vocabularies)
        return with_log_names(self.task.names, self._problem, self.log_names, has_symbols)

    def read_labelled(self, readings: Mapping[str, Any]) -> Any:
        """Take the readings by the names of the columns. A word may stand for its number."""
        names = self.log_names.observations
        if self._reader.vocabularies or follow_the_space(
            readings, self.task.observation_space, self.columns, names
        ):
            return super().read_labelled(readings)
        return self._reader.observations(rows_by_label(readings, self.columns, names))

    def for_env(self, env: Any) -> Agent:
        """The agent, with the words of its log matched by name to the env's numbers.

        In the env that is made from its model, it is shown the model's own observations.
        """
        if self._policy and model_of(env) == self._model:
            planner = copy(self._policy.agent)
            observations, actions = single_spaces(env)
            planner.task = replace(
                planner.task, observation_space=observations, action_space=actions
            )
            return planner
        super().for_env(env)
        return self.matched_to(env)

    def matched_to(self, env: Any) -> Agent:
        """As `for_env`, but the env's spaces may differ from those inferred from the log."""
        numbers = self._renumbering(env)
        return RenumberedAgent(self, numbers) if numbers else self

    def _renumbering(self, env: Any) -> Renumbering | None:
        first = self._actions.components[0].start
        actions = Column("action", self._actions.count, first, self._problem.action_names)
        return renumbering(env, self.columns, actions, self.log_names)

    def learn_monitored(self, steps: int, monitor: LearningMonitor) -> None:
        """Collect episodes and refit the model, in rounds of growing length.

        Args:
            steps: exactly how many steps to take. The first begins a new episode.
            monitor: is told of each step. If it stops the learning, the final fit is made at once.
        """
        require_count("steps", steps, most=MAX_STEPS_PER_CALL)
        env = single_env(self.task.env_to_learn_in())
        _require_every_action_available(self.task)
        monitor.start(env)
        if numbers := self._renumbering(env):
            env = numbers.wrap(env)
        experience = self._experience
        env = monitor.watching(
            CodedEnv(env, self._reader, self._actions), experience.update_columns
        )
        rounds = Rounds(self._coded_task, env, experience, self._remember, steps, self._generator())
        for learned in rounds.fits(self._policy.learned if self._policy else None, monitor):
            # Planning is costly, so earlier fits are adopted only for callbacks to use.
            if rounds.has_final_fit or monitor.has_callbacks:
                self._adopt(self._plan(learned))
        if rounds.steps_left and not monitor.is_stopped:
            with suppress(LearningStopped):
                self._race(rounds)

    def _race(self, rounds: Rounds) -> None:
        """Spend the last steps of the `rounds` on a race, and keep its winner."""
        recoveries = self.recoveries  # Those of the race are not the user's.
        result = rounds.race(self._actor, self._plan, self._random_returns)
        self._adopt(result.follower, acts_at_random=result.loses_to_random)
        self._earlier_recoveries = recoveries - self.policy.agent.recoveries
        self.beats_random = result.beats_random
        self._failure = result.note
        if self.note:
            warnings.warn(f"{self.task.name}: {self.note}", NoBetterThanRandomWarning, stacklevel=4)

    def learn_from_episodes(
        self, episodes: Episodes, horizon: int, report: Callable[[str], None]
    ) -> Assessment:
        """Begin with logged episodes, which count as steps, and adopt a policy that is safe.

        Args:
            episodes: the log, with its episodes in random order.
            horizon: the most steps that count towards a return.
            report: is told what is being done.

        Returns:
            What the log says of that policy.
        """
        rng = self._generator()
        self._remember(episodes)
        self._experience.require_learnable()
        setup = OfflineTask(
            self._coded_task, self._problem, self._experience.effort, self._planner, self._options
        )
        named = partial(
            with_named_states, episodes=episodes, problem=self._problem, log=self.log_names
        )
        policy, assessment = learn_offline(setup, episodes, horizon, rng, report, named)
        self._adopt(self._follower(policy))
        return assessment

    def _generator(self) -> Generator:
        """It depends on the seed and the steps so far alone, so that saving changes nothing."""
        return np.random.default_rng([int(stream(self.task.seed, "practice")), self.steps])

    def _remember(self, new: Episodes | None) -> None:
        if new is not None:
            self._experience.add(new)
            self.steps += len(new.steps)

    def _plan(self, learned: LearnedModel) -> PlanFollower:
        policy = LearnedPolicy.planned(self._coded_task, learned, self._planner, self._options)
        return self._follower(policy)

    def _follower(self, policy: LearnedPolicy) -> PlanFollower:
        return PlanFollower(self._coded_task, policy, bool(self._reader.vocabularies))

    def _adopt(self, follower: PlanFollower, acts_at_random: bool = False) -> None:
        """Keep a `follower`'s model, and act as it does unless the agent `acts_at_random`."""
        self._earlier_recoveries = self.recoveries
        policy = self._policy = follower.policy
        sensors = policy.learned.sensors
        coding = coding_for(self._reader, self.task.action_space, sensors, policy.inputs.names_gaps)
        self._model = policy.learned.model.with_coding(coding)
        self._actor = RandomAgent(self._coded_task) if acts_at_random else follower
        self.acts_at_random = acts_at_random
        self.batch_limit = self._actor.batch_limit
        self.thread_safe = self._actor.thread_safe
        self.beats_random = None
        self._failure = ""

    def initial_state(self, keys: Keys) -> State:
        return self._actor.initial_state(keys)

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        """Until it has learned, the agent acts at random."""
        rows = self._experience.ranges.checked(self._reader.rows(observations, len(starts)))
        actions, state = self._actor.act(rows, state, starts, deterministic)
        return self._actions.to_env(actions), state

    def with_actions(self, state: State, actions: Array) -> State:
        return self._actor.with_actions(state, self._actions.from_env(actions, len(state[0])))

    def with_gaps(self, observations: Any) -> Any:
        return None if self._reader.vocabularies else self._actor.with_gaps(observations)

    def insight(self, state: State) -> Insight:
        return self._actor.insight(state)

    def to_content(self) -> dict[str, Any]:
        options = {"planner": self._planner, "effort": self._experience.effort, **self._options}
        return {
            "policy": self._policy and self._policy.to_content(),
            "options": options | vars(self._problem.constraints),
            "columns": self.columns,
            "actions": self._problem.action_names,
            "log_names": self.log_names,
            "vocabularies": self._reader.to_content(),
            "episodes": self.episodes,
            "race": {
                "random_returns": self._random_returns,
                "acts_at_random": self.acts_at_random,
                "beats_random": self.beats_random,
                "note": self._failure,
            },
        }

    @classmethod
    def from_content(cls, task: Task, content: Mapping[str, Any]) -> Self:
        columns = [Column(*each) for each in content["columns"]]
        log = LogNames(*content["log_names"]) if "log_names" in content else None  # None in 0.1.0.
        names = Names(columns, content["actions"], log)
        agent = cls(task, names, **content["options"])
        vocabularies = content.get("vocabularies", [])  # 0.1.0 had none.
        experience = agent._experience
        experience.reader = ObservationReader.from_content(task.observation_space, vocabularies)
        experience.episodes = content["episodes"] and Episodes(*content["episodes"])
        race = content.get("race")  # Nor had it a race.
        if content["policy"]:
            policy = LearnedPolicy.from_content(agent._coded_task, content["policy"])
            agent._adopt(
                agent._follower(policy), acts_at_random=bool(race and race["acts_at_random"])
            )
        if race:
            agent._random_returns = Returns(*race["random_returns"])
            agent.beats_random = race["beats_random"]
            agent._failure = race["note"]
        return agent


def _require_every_action_available(task: Task) -> None:
    """A learner sees no action mask, so it would try an unavailable action in its first steps."""
    if required_mask(task) is not None:
        raise UnsuitableError(
            "bayes-net cannot obey an action mask, and this env has unavailable actions."
        )
