"""The `bayes-net` agent: it learns a model of its world from experience, and plans in it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ...envs.world import Insight
from ...models.arrays import Array, Bools
from ...models.discrete import DiscreteModel, pack_model, unpack_model
from ...models.draws import Keys, stream
from ...models.errors import UnsuitableError, option_names, require_count
from ...models.sequences.columns import Column, Sensor
from ...models.sequences.episodes import Episodes
from ...models.sequences.knowledge import Knowledge
from ...models.sequences.learn import Learned, ModelLearner, Trail
from ...models.simulator import SKIPPED
from ..base import Agent, State, Task
from ..belief_agent import FILTER_OPTIONS, BeliefAgent
from ..planners.planner import Planner
from ..random_agent import RandomAgent
from ..registry import PLANNERS, planner_class
from .observations import Ranges, columns_of, rows_of
from .policy import Symbols, check_options, make_policy, planning_task
from .practice import Player, Practice

MOST_ACTIONS = 1000
MOST_STEPS = 50_000_000
_FIRST_ROUND, _GROWTH = 1000, 1.5
_LAST_EFFORT = 2.5


class Names(NamedTuple):
    """What a log calls the parts of an observation, their values and the actions."""

    columns: list[Column]
    actions: Sequence[str] | None


class BayesNetAgent(Agent):
    """Alternates between playing, fitting a model to all that it has seen, and planning.

    Args:
        planner: by default "qmdp" if the state turns out to be observed, "point-based" if it is
            hidden, and "pomcp" if the model is too large for tables.
        states: "observed", "hidden", the number of hidden states, or the size of each hidden
            variable by name. By default the data decides.
        parents, tables: what is known of the network; see `Knowledge`.
        effort: scales the work that the search for hidden states may take.
        options: the filter's and the planner's.

    Attributes:
        columns: the parts of an observation, whose names are those of the model's variables.
        episodes: all its experience.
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
        actions = task.discrete_actions()
        if actions.n > MOST_ACTIONS:
            raise UnsuitableError(
                f"bayes-net takes up to {MOST_ACTIONS:,} actions, not {actions.n:,}."
            )
        if (
            isinstance(effort, bool)
            or not isinstance(effort, int | float)
            or not 0 < effort <= 1000
        ):
            raise ValueError(f"effort must be a number above 0, up to 1,000; got {effort!r}.")
        check_options(task, planner, options)
        self._planner, self._effort, self._options = planner, effort, options
        self._first_action = int(actions.start)
        self._learned: Learned | None = None
        self._policy: BeliefAgent | None = None
        self._untrained = RandomAgent(task)
        self.episodes: Episodes | None = None
        self.columns, labels = names or Names(columns_of(task.observation_space), None)
        labels = labels or [str(actions.start + place) for place in range(actions.n)]
        sizes = {column.name: column.size for column in self.columns}
        known = Knowledge.checked(sizes, len(labels), states, parents, tables)
        self._ranges = Ranges(self.columns)
        self._learner = ModelLearner(self.columns, labels, task.discount, known)

    @classmethod
    def option_names(cls, name: str) -> list[str]:
        planners = (option_names(planner_class(each).__init__) for each in PLANNERS)
        names = [
            *super().option_names(name),
            *FILTER_OPTIONS,
            *(n for own in planners for n in own),
        ]
        return list(dict.fromkeys(names))

    @property
    def model(self) -> DiscreteModel:
        """An `MDP` if the one observation is the state, and otherwise a `DecisionNetwork`."""
        return self.learned.model

    @property
    def learned(self) -> Learned:
        if self._learned is None:
            raise ValueError("The agent has no model yet: call learn(steps) first.")
        return self._learned

    def learn(self, steps: int) -> Self:
        """Play exactly this many steps, beginning with a new episode, and refit along the way."""
        if not require_count("steps", steps, least=0, most=MOST_STEPS):
            return self
        env, last = self.task.practice_env(), self.steps + steps
        if not isinstance(env, gym.Env):
            raise UnsuitableError("bayes-net practises on a single env, not on a vector of them.")
        rng = self._generator()
        played = len(self.episodes.firsts) if self.episodes else 0
        practice = Practice(self.task, env, int(rng.integers(2**31)), played)
        while self.steps < last:
            stop = max(_FIRST_ROUND, round(self.steps * _GROWTH))
            stop = last if stop * _GROWTH**0.4 > last else stop
            player = Player(self.task, self.episodes, self._learned, int(rng.integers(2**31)))
            try:
                practice.play(stop - self.steps, player)
            finally:  # Steps may be costly, so an interruption loses none.
                self._remember(practice.collect())
            self._fit(_LAST_EFFORT if stop == last else 1.0, rng)
        return self._planned()

    def study(self, episodes: Episodes) -> Self:
        """Learn from logged episodes too. They count as steps."""
        rng = self._generator()
        self._remember(episodes)
        assert self.episodes is not None
        # Finding the states is cheaper on the first few episodes, and the rest then refine them.
        rows = max(2 * (len(self.episodes.actions) - len(episodes.actions)), 2 * _FIRST_ROUND)
        while 1.5 * rows < len(self.episodes.actions):
            self._fit(1.0, rng, rows)
            rows *= 2
        self._fit(_LAST_EFFORT, rng)
        return self._planned()

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([int(stream(self.task.seed, "practice")), self.steps])

    def _remember(self, episodes: Episodes | None) -> None:
        if episodes is not None:
            self._ranges.checked(episodes.readings)
            self.episodes = (
                Episodes.joined([self.episodes, episodes]) if self.episodes else episodes
            )
            self.steps += len(episodes.steps)

    def _fit(self, share: float, rng: np.random.Generator, rows: int | None = None) -> None:
        assert self.episodes is not None
        episodes = self.episodes.take(np.s_[:rows])
        effort = share * self._effort * (len(episodes.actions) / 10_000) ** 0.6
        self._learned = self._learner.fit(episodes, self._learned, effort, rng)

    def _planned(self) -> Self:
        self._adopt(make_policy(self.task, self.learned, self._planner, self._options))
        return self

    def _adopt(self, policy: BeliefAgent) -> None:
        self._policy, self._symbols, self.batch_limit = (
            policy,
            Symbols(self.learned),
            policy.batch_limit,
        )

    def initial_state(self, keys: Keys) -> State:
        return (self._policy or self._untrained).initial_state(keys)

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        """Until it has learned, the agent acts at random."""
        if self._policy is None:
            return self._untrained.act(observations, state, starts, deterministic)
        rows = rows_of(self.task.observation_space, observations, len(starts))
        symbols = self._symbols.of(self._ranges.checked(rows))
        if (
            self._policy.filter.belief_size == 1
            and self.learned.observed
            and symbols.min() == SKIPPED
        ):
            raise ValueError("A reading is missing, and none ever was while this agent learned.")
        actions, state = self._policy.act_on_codes(symbols, state, starts)
        return actions + self._first_action, state

    def insight(self, state: State) -> Insight:
        """The belief is over the agent's own states, which are not those of the env's picture."""
        if self._policy is None:
            return Insight()
        inner = self._policy.insight(state)
        belief = None if self.learned.observed else inner.belief
        return Insight(action_values=inner.action_values, learned_belief=belief)

    def to_content(self) -> dict[str, Any]:
        content = {
            "options": {
                "planner": self._planner,
                "effort": self._effort,
                **self._options,
                **self._learner.known.to_content(),
            },
            "columns": self.columns,
            "actions": list(self._learner.action_names),
            "episodes": self.episodes,
        }
        if self._learned:
            content["learned"] = self._learned._replace(model=pack_model(self._learned.model))
        return content | ({"policy": self._policy.to_content()} if self._policy else {})

    @classmethod
    def from_content(cls, task: Task, content: Mapping[str, Any]) -> Self:
        names = Names([Column(*each) for each in content["columns"]], content["actions"])
        agent = cls(task, names, **content["options"])
        agent.episodes = content["episodes"] and Episodes(*content["episodes"])
        if "learned" in content:
            model, sensors, observed, has_gaps, trail = content["learned"]
            sensors, trail = [Sensor(*each) for each in sensors], trail and Trail(*trail)
            agent._learned = Learned(unpack_model(model), sensors, observed, has_gaps, trail)
        if "policy" in content:
            agent._adopt(BeliefAgent.from_content(planning_task(task), content["policy"]))
        return agent
