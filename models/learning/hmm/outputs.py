"""The data of a large model, in which every reading, reward and ending is an output of one state.

An *output* is a variable whose distribution depends on the state at one row, and on a group of tied
actions. Whether a step ends the episode is an output of the state that it leaves. So is its reward,
unless that is paid on arrival. A row's likelihood is then a product of a few vectors over the
states, and there is one transition matrix for each group of actions, whatever the rewards are.

All the outputs share one (cells, S) table. A *cell* stands for an output, a group and a value.
"""

from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.codes import MISSING
from ...simulator import START
from . import tuning
from .em import HMMFit
from .priors import TiedPrior
from .tables import CategoricalTables
from .transitions import REWARD_TABLE, TRANSITION_TABLE


class Output(NamedTuple):
    """One output's place in the table of all outputs.

    Attributes:
        first_cell: the first of its cells, which are ordered by group and then by value.
        prior: its tying of the actions, and the pseudo-counts of its values.
    """

    first_cell: int
    prior: TiedPrior

    @property
    def end_cell(self) -> int:
        """The cell after its last."""
        return self.first_cell + int(self.prior.groups.max() + 1) * len(self.prior.pseudo_counts)

    def part_of(self, table: Array) -> Array:
        """Return a (groups, values, S) view of its cells in the (cells, S) `table`."""
        cells = table[self.first_cell : self.end_cell]
        return cells.reshape(-1, len(self.prior.pseudo_counts), table.shape[1])

    def by_action(self, table: Array) -> Floats:
        """Return its cells in the (cells, S) `table` as (actions, S, values)."""
        return self.part_of(table)[self.prior.groups].transpose(0, 2, 1).astype(np.float64)


class OutputRows(NamedTuple):
    """The N rows, as the compiled passes see them.

    Attributes:
        inputs: (N,): the group of the action that led to each row, or `START`.
        cells: (N, outputs): the cell of each output. A missing value has the one past the last.
        blocks: (blocks, 2): the first row of each block, and the row after its last. A block is an
            episode or a part of a long one. The row after a termination has no state, and no block.
    """

    inputs: Ints
    cells: Ints
    blocks: Ints


def outputs_of(fit: HMMFit) -> tuple[list[Output], OutputRows]:
    """Restate the data of a model.

    Args:
        fit: a model with categorical emissions and no constraints. It supplies the tying of the
            actions, the priors and the timing of the reward.

    Returns:
        The outputs, which are each sensor, the reward and, if episodes end, the kind of ending,
        with 0 for going on; and the rows.
    """
    coded = fit.data.coded
    episodes = coded.episodes
    actions = episodes.actions
    # Each variable has a prior, a value in each row, and a shift to the row of its state.
    variables = [
        (_tied_prior(fit.emissions, sensor), readings, 0)
        for sensor, readings in enumerate(coded.readings.T)
    ]
    rewards = np.where(episodes.ended, MISSING, coded.outcomes)
    reward_shift = 0 if fit.reward_on_arrival else -1
    variables.append((_tied_prior(fit.transitions, REWARD_TABLE), rewards, reward_shift))
    groups, pseudo_counts = _tied_prior(fit.transitions, TRANSITION_TABLE)
    if coded.n_endings:
        kinds = np.where(episodes.ended, coded.outcomes - coded.n_reward_classes + 1, 0)
        kinds[actions == START] = MISSING
        going_on, ending = np.split(pseudo_counts, [fit.n_states])
        variables.append((TiedPrior(groups, np.append(going_on.sum(), ending)), kinds, -1))

    outputs: list[Output] = []
    columns = []
    for prior, values, shift in variables:
        outputs.append(Output(outputs[-1].end_cell if outputs else 0, prior))
        cells = outputs[-1].first_cell + prior.groups[actions] * len(prior.pseudo_counts) + values
        columns.append(np.roll(np.where(values == MISSING, MISSING, cells), shift))
    cells = np.column_stack(columns)
    cells[cells == MISSING] = outputs[-1].end_cell

    steps = np.arange(coded.n_rows) - episodes.firsts[np.cumsum(actions == START) - 1]
    cuts = np.flatnonzero((steps % tuning.BLOCK_ROWS == 0) | episodes.ended)
    blocks = np.column_stack([cuts, np.append(cuts[1:], coded.n_rows)])[~episodes.ended[cuts]]
    return outputs, OutputRows(np.where(actions == START, START, groups[actions]), cells, blocks)


def _tied_prior(tables: object, index: int) -> TiedPrior:
    """Return the prior at `index` among the `tables` of a model that no user has constrained."""
    assert isinstance(tables, CategoricalTables)
    prior = tables.priors[index]
    assert isinstance(prior, TiedPrior)
    return prior
