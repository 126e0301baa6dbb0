"""The agent's belief at each row of a log.

It is the filtered belief, which the agent would have had before that row's action: it rests on the
readings and the logged actions so far, and not on rewards or on later rows.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ....models.decision.network import DecisionNetwork
from ....models.discrete import FiniteModel
from ....models.filters.interface import Belief, Evidence
from ....models.io.files import PathLike
from ....models.learning.columns import codes_of
from ....models.learning.episodes import Episodes, in_lockstep
from ....models.learning.family import Model
from ....models.memory.description import remembered
from ....models.memory.network import MemoryNetwork
from ....models.numerics.arrays import Array, Ints
from ....models.numerics.checks import require_count
from ....models.numerics.codes import MISSING
from ....models.numerics.draws import children, derive_each
from ....models.simulator import START
from ..offline.replay import actions_of
from ..policy import LearnedPolicy
from .state_counts import MAX_COUNTED_STATES
from .table import LogLayout, read_again

MAX_BELIEF_NUMBERS = 200_000_000
"""The most probabilities in a table of beliefs, which then takes 1.6 GB."""


def filtered(policy: LearnedPolicy, episodes: Episodes) -> Iterator[tuple[Ints, Belief]]:
    """Run a `policy`'s filter along some `episodes`, many at a time.

    Yields:
        (B,) rows, and the beliefs there. Each row at which its episode goes on comes once.
    """
    agent = policy.agent
    codes = codes_of(policy.learned.sensors, episodes.readings)
    observations = policy.inputs.observations(episodes.readings, codes)
    actions = actions_of(episodes)
    is_first = episodes.actions == START
    is_reached = ~is_first & ~episodes.ended
    firsts = episodes.firsts
    for first in range(0, len(firsts), agent.batch_limit):
        batch = firsts[first : first + agent.batch_limit]
        keys = children(np.uint64(0), first, len(batch))
        beliefs = agent.filter.initial_beliefs(len(batch))
        for rows, kept in in_lockstep(batch, is_reached):
            keys = derive_each(keys[kept], 0)
            starts = is_first[rows]
            evidence = Evidence(starts, actions[rows], observations[rows], derive_each(keys, 1))
            beliefs, _ = agent.update_beliefs(beliefs[kept], evidence, codes[rows])
            yield rows, beliefs


def row_beliefs(
    policy: LearnedPolicy, layout: LogLayout, log: pd.DataFrame | PathLike
) -> pd.DataFrame:
    """Do what `LogFit.states` does, for a `policy` whose own log had this `layout`."""
    model = policy.learned.model
    episodes, sources, index = read_again(log, layout)
    if _is_listed(model):
        assert isinstance(model, FiniteModel)
        what = "The number of rows times states"
        require_count(what, len(index) * model.n_states, most=MAX_BELIEF_NUMBERS)
    # The row that stands for what followed an episode's last action is none of the log's.
    episodes = episodes.take(sources != MISSING)
    sources = sources[sources != MISSING]
    steps = [(rows, _numbers(model, beliefs)) for rows, beliefs in filtered(policy, episodes)]
    rows, numbers = map(np.concatenate, zip(*steps, strict=True))
    table = _table(model, numbers).set_axis(sources[rows])
    return table.reindex(range(len(index))).set_axis(index)


def state_names(model: FiniteModel, states: Ints) -> list[str]:
    """Return the names of some `states` of a `model`, even if it has too many to list them all."""
    if (names := model.state_names) is not None:
        return [names[state] for state in states]
    assert isinstance(model, DecisionNetwork)
    values = [np.take(model.states[name], each) for name, each in model.decode(states).items()]
    return list(map(",".join, zip(*values, strict=True)))


def _is_listed(model: Model) -> bool:
    """Whether a `model` has few enough states to give each a column."""
    return isinstance(model, FiniteModel) and model.n_states <= MAX_COUNTED_STATES


def _numbers(model: Model, beliefs: Belief) -> Array:
    """Return a row of numbers, for `_table`, for each of the `beliefs` in a `model`."""
    if isinstance(model, FiniteModel):
        size = model.n_states
        return beliefs.histogram(size) if _is_listed(model) else beliefs.most_likely_state(size)
    if isinstance(model, MemoryNetwork):
        return beliefs.weighted_states()[0][:, 0]
    variances = np.diagonal(beliefs.covariance(), axis1=-2, axis2=-1)
    return np.hstack([beliefs.mean(), np.sqrt(variances)])


def _table(model: Model, numbers: Array) -> pd.DataFrame:
    if isinstance(model, MemoryNetwork):
        addresses = model.dynamics.records["address"]
        columns = remembered(model.layout, model.variables, model.names, addresses, numbers)
        return pd.DataFrame(columns, index=range(len(numbers)))
    if not isinstance(model, FiniteModel):
        names = [f"state_{i}" for i in range(model.state_size)]
        return pd.DataFrame(numbers, columns=[*names, *(f"{name}_sd" for name in names)])
    if not _is_listed(model):
        states, places = np.unique(numbers, return_inverse=True)
        return pd.DataFrame({"state": np.take(state_names(model, states), places)})
    going_on = np.flatnonzero(~np.asarray(model.is_terminal(np.arange(model.n_states))))
    return pd.DataFrame(numbers[:, going_on], columns=state_names(model, going_on))
