"""A model and a policy from logged episodes, with no simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, spaces

from ....envs.coding.actions import joint_names
from ....envs.inspection import DEFAULT_DISCOUNT, make_env
from ....models.io.files import PathLike
from ....models.learning.columns import Column
from ....models.learning.constraints import OBSERVED
from ....models.learning.episodes import Episodes
from ....models.learning.family import Model
from ....models.numerics.arrays import Array
from ....models.numerics.checks import require_count
from ....models.numerics.codes import MISSING
from ....models.simulator import START
from ....models.tabular.validation import checked_discount
from ...base import Task
from ..agent import BayesNetAgent, Names
from ..observations import learnable
from .held_out import HeldOut, held_out
from .options import LogOptions

if TYPE_CHECKING:
    import pandas as pd

# The share of the steps on which the model is tested before it learns from them too. This and the
# next two are round numbers.
_HELD_OUT_SHARE = 0.2
# An action that the log takes fewer times than this is reported as barely covered.
_RARE_ACTION_COUNT = 30
# So is one that gets less than this part of an equal share of the steps.
_RARE_ACTION_SHARE = 0.1


@dataclass(frozen=True)
class LogFit:
    """What `learn_from_log` found.

    Attributes:
        agent: it has learned from the whole log.
        held_out: how well a model of four fifths of the log predicts the rest, if there is any.
        action_counts: how often the log takes each action. It is empty if actions are real.
    """

    agent: BayesNetAgent
    held_out: HeldOut | None
    action_counts: dict[str, int]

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
    seed: int = 0,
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
        seed: fixes the result.
        options: those of the `bayes-net` agent.

    Returns:
        The agent, its model, and how well the log supports them.

    Raises:
        ValueError: if the log is damaged, or ambiguous. The message then has the option to add.
    """
    from .table import read_log

    seed = require_count("The seed", seed, 0)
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
    episodes, columns, actions, names, is_shuffled = read_log(log, log_options, task)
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
    split = episodes.steps[int((1 - _HELD_OUT_SHARE) * (len(episodes.steps) - 1))] + 1
    report = None
    agent.learn_from_episodes(episodes.take(slice(split)))
    if np.any(episodes.actions[split:] != START):
        report = held_out(agent.policy, episodes, split)
        agent.learn_from_episodes(episodes.take(slice(split, None)))
    counts = {
        name: int(np.count_nonzero(episodes.actions == number))
        for number, name in enumerate(agent.model.action_names)
    }
    return LogFit(agent, report, counts)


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
