"""A model and a policy from logged episodes, with no simulator."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, spaces

from ....envs.coding.actions import joint_names
from ....envs.inspection import DEFAULT_DISCOUNT, make_env
from ....models import display
from ....models.discrete import FiniteModel
from ....models.io.files import PathLike
from ....models.learning.columns import Column
from ....models.learning.constraints import OBSERVED
from ....models.learning.episodes import Episodes
from ....models.learning.family import Model
from ....models.numerics.arrays import Array
from ....models.numerics.checks import option_names, require_count, require_options
from ....models.numerics.codes import MISSING
from ....models.simulator import START
from ....models.tabular.validation import checked_discount
from ...progress import report_stage
from ...task import Task
from ..agent import BayesNetAgent
from ..labels import Names
from ..observations import learnable
from ..offline.estimate import Estimate
from ..offline.held_out import HeldOut
from ..offline.learner import Advice
from ..offline.thin_support import ThinSupport
from .horizon import MAX_VALUED_STEPS, usual_length
from .options import LogOptions
from .verdict import verdict

if TYPE_CHECKING:
    import pandas as pd

    from .state_table import StateTable
    from .table import LogLayout

# A log with at least so many steps reports its progress. This and the next two are round numbers.
_PROGRESS_STEPS = 100_000
# An action that the log takes fewer times than this is reported as barely covered.
_RARE_ACTION_COUNT = 30
# So is one that gets less than this part of an equal share of the steps.
_RARE_ACTION_SHARE = 0.1


@dataclass(frozen=True)
class LogFit:
    """What `learn_from_log` found. Printing it gives the states, the fit and the values.

    Attributes:
        agent: it has learned from the whole log, and keeps to the log's behaviour where evidence
            is thin.
        layout: what the log's columns hold, by which `states` reads another log.
        action_counts: how often the log takes each action. It is empty if actions are real.
        horizon: the most steps of an episode that count towards the values.
        value: the agent's expected discounted return, with its 95% interval.
        logged_value: the same for the behaviour that made the log.
        keeps_to_log: whether the model's plan seemed worse than the log, so that the agent takes
            only the log's usual actions.
        may_lump_states: whether the number of hidden states has not settled, and the log seldom
            follows the agent for long. `value.mean` may then be far too high, and `value.low`
            allows for an agent that gets stuck.
        thin_support: where the agent acts on little evidence, with the worst place first.
        advice: what the agent would have done at the logged steps.
        held_out: how well a model of half of the log predicts the other half, if it has halves.
    """

    agent: BayesNetAgent
    layout: "LogLayout"
    action_counts: dict[str, int]
    horizon: int
    value: Estimate
    logged_value: Estimate
    keeps_to_log: bool
    may_lump_states: bool
    thin_support: list[ThinSupport]
    advice: Advice
    held_out: HeldOut | None

    @property
    def gain(self) -> Estimate:
        """`value` less `logged_value`, with its 95% interval."""
        return self.value.minus(self.logged_value)

    def summary(self) -> str:
        """Return both values, whether the log shows a gain, and where its support is thin."""
        return verdict(
            self.value,
            self.logged_value,
            self.horizon,
            self.model.discount,
            self.keeps_to_log,
            self.may_lump_states,
            self.thin_support,
        )

    @property
    def model(self) -> Model:
        """The model that the agent learned."""
        return self.agent.model

    @property
    def rare_actions(self) -> list[str]:
        """The actions taken under 30 times, or under a tenth of an equal share of the steps."""
        counts = self.action_counts
        threshold = max(
            _RARE_ACTION_COUNT, _RARE_ACTION_SHARE * sum(counts.values()) / max(len(counts), 1)
        )
        return [name for name, count in counts.items() if count < threshold]

    @cached_property
    def described_states(self) -> "StateTable | None":
        """All that `state_table` and the report say of the states, if those are numbered."""
        from .state_table import StateTable

        if not isinstance(self.model, FiniteModel):
            return None
        return StateTable(self.agent, self.advice.rows, self.advice.actions)

    @property
    def state_table(self) -> "pd.DataFrame | None":
        """A row for each state, by name; None for a memory network or a continuous state.

        The first columns are the readings, each with its median or its most common value. Then
        `share` is the state's share of the logged steps, `reward` their mean reward, `lasts` the
        mean steps in a stay, and `logged` the log's most common action there. `advised` is the
        agent's action when it is surest of the state.
        """
        return self.described_states.to_frame() if self.described_states else None

    def states(self, log: "pd.DataFrame | PathLike") -> "pd.DataFrame":
        """Return what the agent would have believed at each row of a log, before that row's action.

        Args:
            log: the log that was learned from, or another with the same columns for the episode,
                the step, the observations and the action. Its rows may be in any order that
                `learn_from_log` takes. It needs no rewards, nor an episode's last action.

        Returns:
            A row for each of the log's, in its order and with its index, and a column of
            probabilities for each state. A row at which an episode has terminated is NaN. With
            over 1,000 states, one column names the likeliest. A memory network has a column for
            each thing that it remembers. A continuous state has the mean and the standard
            deviation of each of its numbers.
        """
        from .row_beliefs import row_beliefs

        return row_beliefs(self.agent.policy, self.layout, log)

    def __str__(self) -> str:
        from . import description

        table = self.described_states
        rare = [f"{name} ({self.action_counts[name]:,} times)" for name in self.rare_actions]
        paragraphs = [
            [*description.data_lines(self.agent), description.evidence(self.agent)],
            description.table_lines(table) if table else [str(self.model)],
            [
                *description.held_out_lines(self.held_out),
                f"Barely covered actions: {', '.join(rare) or 'none'}.",
            ],
            [self.summary()],
        ]
        return "\n\n".join(map("\n".join, paragraphs))

    def _repr_html_(self) -> str:
        return display.summary("LogFit", display.preformatted(str(self)))


def learn_from_log(
    log: "pd.DataFrame | PathLike",
    env: Any = None,
    *,
    episode: str | None = None,
    step: str | None = None,
    action: str | Sequence[str] | None = None,
    reward: str | None = None,
    observations: Sequence[str] | Mapping[str, str | None] | None = None,
    endings: str | Mapping[str, str] | None = None,
    labels: Mapping[str, Sequence[object]] | None = None,
    drop: Sequence[str] = (),
    literal: Sequence[str] = (),
    discount: float | None = None,
    horizon: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> LogFit:
    """Learn a `bayes-net` agent from a table with a row for each step.

    Args:
        log: a DataFrame, or the file of a table.
        env: the env that the agent is for, if there is one. It gives the spaces, the discount, the
            time limit and the numbers of words, and is not played unless the agent is later told
            to `learn`.
        episode, step, action, reward: the column that has each of these roles. By default it is
            the column of that name. `step` holds counts, dates or times, and sorts the rows. An
            action with several components has a list of columns, by default `action_0`,
            `action_1` and so on.
        observations: the columns that were known when the action was chosen. A mapping also gives,
            for each, the column of its next value, which by default is `next_<name>`. It may be
            left out where the log leaves no doubt, as when only one column has no other role.
        endings: "terminated" if the task itself was over where an episode ends, or "truncated" if
            only the record stops. Or a mapping from those two words to columns of flags, which by
            default are the columns `terminated` and `truncated`.
        labels: for the action or an observation column, its words in the order of their numbers.
            By default that is the order of the env's names or, with no env, sorted order.
        drop: columns to leave out. Unless `observations` is given, the rest are observations.
        literal: columns in which every cell but an empty one is a label, just as it is written.
        discount: by default the env's, else 0.99.
        horizon: the most steps of an episode that count towards the values. By default it is the
            usual length of the log's episodes. It does not change the plan.
        seed: fixes the result.
        progress: whether to write a line to standard error as each stage begins. By default that
            is done for a log of 100,000 steps or more.
        options: those of the `bayes-net` agent.

    Returns:
        The agent, its model, what it and the logged behaviour earn, and how well the log supports
        them.

    Raises:
        ValueError: if the log is damaged, or ambiguous. The message then has the option to add.
    """
    from .table import read_log

    started = time.monotonic()
    # `check_options` knows those of a planner, but would not suggest ours for a misspelt one.
    if "planner" not in options:
        known = [*option_names(learn_from_log), *BayesNetAgent.option_names("bayes-net")]
        require_options("learn_from_log", options, known)
    if not isinstance(labels, Mapping | None):
        raise ValueError(f'labels must be a dict, such as {{"action": ["a", "b"]}}; got {labels}.')
    seed = require_count("The seed", seed, 0)
    if horizon is not None:
        horizon = require_count("The horizon", horizon, most=MAX_VALUED_STEPS)
    factor = DEFAULT_DISCOUNT if discount is None else checked_discount(discount)
    task = None
    if env is not None:
        task = Task.of("bayes-net", env if hasattr(env, "step") else make_env(env), seed, discount)
    log_options = LogOptions(
        episode,
        step,
        action,
        reward,
        observations,
        endings,
        labels or {},
        drop,
        literal,
        options.get("states") == OBSERVED,
    )
    episodes, columns, actions, names, is_shuffled, layout = read_log(log, log_options, task)
    if task is None:
        choices = _space_of(actions)
        if episodes.controls is not None:
            taken = episodes.controls[episodes.steps]
            choices = spaces.Box(taken.min(axis=0), taken.max(axis=0), dtype=np.float64)
        task = Task("bayes-net", _space_of(columns), choices, factor, None, seed)
    # Separate transitions have no history from which to infer a hidden state.
    if is_shuffled and options.get("states") is None and episodes.states.max() == MISSING:
        options["states"] = OBSERVED
    agent = BayesNetAgent(task, Names(learnable(columns), joint_names(actions), names), **options)
    episodes = _shuffled(episodes, np.random.default_rng(seed))
    horizon = horizon or usual_length(episodes, task, is_shuffled)
    is_shown = len(episodes.steps) >= _PROGRESS_STEPS if progress is None else progress
    assessment = agent.learn_from_episodes(episodes, horizon, _reporter(is_shown, started))
    counts = {
        name: int(np.count_nonzero(episodes.actions == number))
        for number, name in enumerate(agent.model.action_names)
    }
    return LogFit(agent, layout, counts, horizon, *assessment)


def _reporter(is_shown: bool, started: float) -> Callable[[str], None]:
    """Return what announces a stage, if it `is_shown`, with the seconds since we `started`."""

    def report(stage: str) -> None:
        if is_shown:
            report_stage(stage, started)

    return report


def _space_of(columns: Sequence[Column]) -> Space[Any]:
    """Return a Discrete or MultiDiscrete space; or a Box, where discrete columns keep codes."""
    sizes = [each.size for each in columns if each.size]
    if len(sizes) < len(columns):
        return spaces.Box(-np.inf, np.inf, (len(columns),), np.float64)
    if len(columns) == 1:
        return spaces.Discrete(sizes[0], start=columns[0].start)
    return spaces.MultiDiscrete(sizes, start=[each.start for each in columns])


def _shuffled(episodes: Episodes, rng: np.random.Generator) -> Episodes:
    """Shuffle whole episodes, so that those held out are like the rest if behaviour drifted."""
    numbers: Array = np.cumsum(episodes.actions == START) - 1
    return episodes.take(np.argsort(rng.permutation(numbers[-1] + 1)[numbers], kind="stable"))
