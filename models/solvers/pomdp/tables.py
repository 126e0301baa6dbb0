"""A POMDP's transitions, observations and rewards, laid out by block for the kernels.

The layout leaves the kernels one case to handle:

- The discount is multiplied into the transitions, and transitions that end the episode are dropped.
  So the probabilities of a step's observations sum to less than 1.
- Block 0 holds one extra state, number S, that stands before the episode. Any action there draws
  the start state and gives the first observation. Its value is the value of the problem.
- With a horizon, each step has its own copy of the blocks, and the last step has no links.
"""

from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.checks import require_count
from ...numerics.kernels import inner_kernel, view_kernel
from ...numerics.sparse import CSR, ranges
from ..mdp.process import Process
from .blocks import AugmentedModel, Blocks

# The limit on states times actions, times the horizon if there is one. It bounds the memory.
MAX_POSITIONS = 20_000_000


# A link: an `observation`, and the `target` block that holds the belief after it. `likelihoods` is
# where P(observation | state) over the target's states begins in the array of that name.
# `next_belief` is where `successor_beliefs` writes the link's belief in its buffer.
LINK_RECORD = np.dtype(
    [(name, "i8") for name in ("observation", "target", "likelihoods", "next_belief")]
)


class SolverTables(NamedTuple):
    """The arrays of the model that the kernels read.

    Attributes:
        block_starts: (K + 1,) the first position of each block.
        states: (P,) the state at each position.
        rewards: (S + 1, A) the expected rewards.
        transitions: ((S + 1) * A, S + 1); row `s * A + a` is the discount times P(s' | s, a).
        link_starts: (K * A + 1,) the first link of each block_action.
        links: the links, as `LINK_RECORD`.
        likelihoods: the links' observation probabilities, end to end.
    """

    block_starts: Ints
    states: Ints
    rewards: Floats
    transitions: CSR
    link_starts: Ints
    links: Array
    likelihoods: Floats


@view_kernel
def block_states(tables: SolverTables, block: int) -> Ints:
    """Return the (W,) states of a `block` of `tables`."""
    return tables.states[tables.block_starts[block] : tables.block_starts[block + 1]]


@inner_kernel
def count_links(tables: SolverTables, block_action: int) -> int:
    """Return the number of links that `tables` has for a `block_action`."""
    return int(tables.link_starts[block_action + 1] - tables.link_starts[block_action])


def build_tables(
    augmented: AugmentedModel, blocks: Blocks, process: Process, horizon: int | None
) -> tuple[SolverTables, Ints]:
    """Lay a model out for the kernels.

    Args:
        augmented: the model, with its state before the episode.
        blocks: its blocks and links.
        process: the underlying MDP.
        horizon: the number of steps, or None for no limit.

    Returns:
        The tables, and the (K,) stage of each block.
    """
    count, actions = process.rewards.shape
    widths = np.diff(blocks.members.indptr).astype(np.int64)
    links, likelihoods, lengths = _links(augmented, blocks, widths)
    # With a horizon, all blocks but 0 are repeated. `copies` says which block each repeats.
    blocks_per_stage = len(widths) - 1
    copies = np.append(0, np.tile(np.arange(1, blocks_per_stage + 1), horizon or 1))
    stages = np.append(0, np.repeat(np.arange(horizon or 1), blocks_per_stage))
    firsts = np.append(0, np.cumsum(lengths))[copies * actions]
    lengths = lengths.reshape(-1, actions)[copies]
    if horizon is not None:
        lengths[1:][stages[1:] == horizon - 1] = 0
        require_count("The observations over the horizon", lengths.sum(), 0, most=MAX_POSITIONS)
        links = links[ranges(firsts, lengths.sum(axis=1))]
        links["target"] += np.repeat(
            np.append(0, stages[1:] + 1) * blocks_per_stage, lengths.sum(axis=1)
        )
    # The step that draws the start, in the last rows, is not discounted.
    discounted = augmented.table.data.copy()
    discounted[: augmented.table.indptr[count * actions]] *= process.discount
    tables = SolverTables(
        np.append(0, np.cumsum(widths[copies])),
        blocks.members.indices[ranges(blocks.members.indptr[copies], widths[copies])].astype("u4"),
        np.vstack([process.rewards, np.zeros(actions)]),
        CSR.of(augmented.table)._replace(values=discounted),
        np.append(0, np.cumsum(lengths)),
        links,
        likelihoods,
    )
    return tables, stages


def _links(augmented: AugmentedModel, blocks: Blocks, widths: Ints) -> tuple[Array, Floats, Ints]:
    """Return the links, their likelihoods, and the number of links of each block_action."""
    links = np.zeros(len(blocks.block_actions), LINK_RECORD)
    links["observation"] = blocks.observations
    links["target"] = blocks.targets
    # Links with the same sensor, observation and target share one column of likelihoods.
    signals = blocks.sensors * augmented.readings.shape[1] + blocks.observations
    _, firsts, columns = np.unique(
        signals * len(widths) + blocks.targets, return_index=True, return_inverse=True
    )
    sizes = widths[blocks.targets[firsts]]
    states = blocks.members.indices[ranges(blocks.members.indptr[blocks.targets[firsts]], sizes)]
    rows = np.repeat(blocks.sensors[firsts], sizes) * augmented.table.shape[1] + states
    symbols = np.repeat(blocks.observations[firsts], sizes)
    likelihoods = np.asarray(augmented.readings[rows, symbols]) if len(rows) else np.empty(0)
    links["likelihoods"] = (np.cumsum(sizes) - sizes)[columns]
    # The next beliefs of each block_action lie end to end, from the start of one buffer.
    ahead = np.cumsum(widths[blocks.targets]) - widths[blocks.targets]
    links["next_belief"] = (
        ahead - ahead[np.searchsorted(blocks.block_actions, blocks.block_actions)]
    )
    return (
        links,
        likelihoods,
        np.bincount(blocks.block_actions, minlength=len(widths) * len(augmented.sensors)),
    )
