"""Groups an agent's mistakes by situation, and names the situations in words.

In an MDP a situation is a state. In a POMDP it is what the agent could have known: the state that
the exact belief holds likeliest, and roughly how likely.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ....envs.rendering.style import percent
from ....models.decision.network import DecisionNetwork
from ....models.discrete import DiscreteModel
from ....models.numerics.arrays import Array
from ..decision_log import LoggedDecisions
from ..scores import standard_error
from .values import ValuedDecisions, ValueFunction

MISTAKE_COLUMNS = [
    "situation",
    "last_seen",
    "action",
    "better",
    "per_episode",
    "rate",
    "cost_each",
    "cost",
    "cost_error",
    "episode",
    "step",
]
"""The columns of a table of mistakes, which docs/explaining.md describes."""

_CONFIDENCE_BANDS = {
    **dict.fromkeys((0.0, 0.6, 0.9), "{probability} sure of {state}"),
    0.99: "over 99% sure of {state}",
    1 - 1e-9: "in {state}",
}
"""The bands into which the probability of the likeliest state falls: where each begins, and its
words. The probability in the words is the mean over the row's mistakes."""

_GROUP = ["situation", "action"]
"""The columns that identify a row of the table."""


class MistakeTally:
    """Adds up the mistakes of one evaluation, by situation and action.

    Args:
        model: the env's model, which gives the names.
        values: the value function that prices the decisions.
        episodes: how many episodes the evaluation has.
    """

    def __init__(self, model: DiscreteModel, values: ValueFunction, episodes: int) -> None:
        self._model = model
        self._values = values
        self._episodes = episodes
        # By the first episode of a group: its visits to each situation, and its mistakes.
        self._groups: dict[int, tuple[Array, pd.DataFrame]] = {}

    def add(self, steps: Sequence[tuple[LoggedDecisions, ValuedDecisions]]) -> None:
        """Take in all the decisions of some episodes.

        Args:
            steps: the decisions of each step, with their values.
        """
        wrong = np.concatenate([self._values.are_mistakes(*step) for step in steps])
        logged_steps, valued_steps = zip(*steps, strict=True)
        logged = LoggedDecisions(*map(np.concatenate, zip(*logged_steps, strict=True)))
        valued = ValuedDecisions(*map(np.concatenate, zip(*valued_steps, strict=True)))
        bands = np.searchsorted(list(_CONFIDENCE_BANDS), valued.confidences, side="right") - 1
        if self._model.describe_likeliest:
            bands[:] = 0  # The model's own words do not depend on the probability.
        situations = valued.likeliest_states * len(_CONFIDENCE_BANDS) + bands
        columns = {
            "situation": situations,
            "action": logged.actions,
            "better": valued.best_actions,
            "last_seen": logged.observations,
            "episode": logged.episodes,
            "step": logged.steps,
            "confidence": valued.confidences,
            "cost_each": valued.costs,
            "cost": valued.costs * self._values.discount**logged.steps,
        }
        mistakes = pd.DataFrame({name: column[wrong] for name, column in columns.items()})
        self._groups[int(logged.episodes[0])] = situations, mistakes

    def table(self, most: int | None = None) -> pd.DataFrame:
        """Make the table of mistakes.

        Args:
            most: the most rows to give; by default, all.

        Returns:
            A row for each action that was a mistake in a situation, the costliest first, with the
            columns `MISTAKE_COLUMNS`.
        """
        visited, frames = zip(*(self._groups[first] for first in sorted(self._groups)), strict=True)
        visits = np.bincount(np.concatenate(visited))
        mistakes = pd.concat(frames, ignore_index=True)
        groups = mistakes.groupby(_GROUP)
        costs = groups.cost.sum().sort_values(ascending=False, kind="stable")[:most]
        rows = [self._row(mistakes.take(groups.indices[key]), visits) for key in costs.index]
        return pd.DataFrame(rows, columns=MISTAKE_COLUMNS)

    def _row(self, mistakes: pd.DataFrame, visits: Array) -> dict[str, object]:
        """The row for the `mistakes` of one group. `visits` counts the decisions by situation."""
        columns = {str(name): column.to_numpy() for name, column in mistakes.items()}
        costs = columns["cost"]
        situation = int(columns["situation"][0])
        by_episode = np.bincount(columns["episode"], costs, self._episodes)
        better = _weighted_mode(columns["better"], costs)
        worst = np.where(columns["better"] == better, costs, -np.inf).argmax()
        return {
            "situation": _situation_words(self._model, situation, columns["confidence"].mean()),
            "last_seen": _observation_words(
                self._model, _weighted_mode(columns["last_seen"], costs)
            ),
            "action": self._model.action_names[columns["action"][0]],
            "better": self._model.action_names[better],
            "per_episode": len(costs) / self._episodes,
            "rate": len(costs) / float(visits[situation]),
            "cost_each": float(columns["cost_each"].mean()),
            "cost": float(by_episode.mean()),
            "cost_error": standard_error(by_episode),
            "episode": int(columns["episode"][worst]),
            "step": int(columns["step"][worst]),
        }


def _weighted_mode(codes: Array, weights: Array) -> int:
    """The code whose entries have the greatest total weight, or the commonest if all are 0."""
    return int(np.bincount(codes, weights if weights.any() else None).argmax())


def _situation_words(model: DiscreteModel, situation: int, confidence: float) -> str:
    """Name a situation, as in "85% sure of tiger-left" or "in state 12".

    Args:
        model: the env's model.
        situation: the likeliest state times the number of bands, plus the band.
        confidence: the mean probability of that state.
    """
    state, band = divmod(situation, len(_CONFIDENCE_BANDS))
    if model.describe_likeliest:
        return model.describe_likeliest(state)
    if isinstance(model, DecisionNetwork):
        name = _variable_words(model.states, state)
    elif not (name := model.tabulate().state_names[state])[:1].isalpha():
        name = f"state {name}"
    words = list(_CONFIDENCE_BANDS.values())[band]
    return words.format(state=name, probability=percent(confidence))


def _observation_words(model: DiscreteModel, observation: int) -> str:
    """The name of an observation. It is empty where the state is seen, which says the same."""
    if model.shows_state:
        return ""
    if isinstance(model, DecisionNetwork):
        return _variable_words(model.sensors, observation)
    names = model.tabulate().observation_names
    return str(names[observation]) if observation < len(names) else "nothing yet"


def _variable_words(variables: Mapping[str, Sequence[object]], code: int) -> str:
    """Name the value that each of some variables has in their joint `code`."""
    indices = np.unravel_index(code, [len(values) for values in variables.values()])
    pairs = zip(variables.items(), indices, strict=True)
    return ", ".join(f"{name} {values[int(index)]}" for (name, values), index in pairs)
