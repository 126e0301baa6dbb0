"""A POMDP as the search sees it: its tables over blocks, and the bounds that it starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.checks import require_count
from ...numerics.sparse import ranges
from ...tabular.pomdp import POMDP
from ..mdp.process import Process
from .blocks import AugmentedModel, find_blocks
from .heuristics import CUTOFF_GAP_SHARE, MAX_CUTOFF, MAX_OVERLOOKED_MASS, MAX_TOLERANCE_HORIZON
from .initial_bounds import initial_bounds
from .tables import MAX_POSITIONS, SolverTables, build_tables

# Stands in for discount 1 while searching, so that of two policies with equal returns the quicker
# one wins. It supposes that a sensible episode lasts under a million steps.
NEAR_ONE_DISCOUNT = 1 - 1e-6
# The longest horizon. Each step has its own copy of the blocks.
MAX_STAGES = 100_000


@dataclass(frozen=True)
class Problem:
    """Everything about a POMDP that stays fixed during the search.

    Attributes:
        tables: what the kernels read.
        discount: the discount factor.
        can_end: whether any state ends the episode.
        horizon: the number of steps, or None for no limit.
        effective_horizon: the factor by which an error in each step can add up in a value.
        stages: (K,) the step to which each block belongs; all 0 without a horizon.
        floor: (stages, S) values below which no policy falls.
        state_values: (stages, S) upper bounds on the values of the underlying MDP.
        qmdp: (A, P) the QMDP bound: each action's value if the state were visible afterwards.
        blind: (A, P) the value of repeating each action. An episodic problem has one more row, for
            the uniformly random policy.
    """

    tables: SolverTables
    discount: float
    can_end: bool
    horizon: int | None
    effective_horizon: float
    stages: Ints
    floor: Floats
    state_values: Floats
    qmdp: Floats
    blind: Floats

    @property
    def n_actions(self) -> int:
        """The number of actions, A."""
        return len(self.qmdp)

    @property
    def episodic(self) -> bool:
        """Whether returns are finite only because episodes end: discount 1, and no horizon."""
        return self.discount == 1 and self.horizon is None

    @cached_property
    def widths(self) -> Ints:
        """(K,) the number of states in each block."""
        return np.diff(self.tables.block_starts)

    def positions_of(self, blocks: Ints) -> Ints:
        """Return the positions of some `blocks`, end to end, as a controller's vectors lie."""
        return ranges(self.tables.block_starts[blocks], self.widths[blocks])

    def links_of(self, blocks: Ints, actions: Ints) -> tuple[Array, Ints]:
        """Return the links of N pairs of `blocks` and `actions`, end to end, and their counts."""
        block_actions = blocks * self.n_actions + actions
        counts = np.diff(self.tables.link_starts)[block_actions]
        return self.tables.links[ranges(self.tables.link_starts[block_actions], counts)], counts

    @cached_property
    def position_floor(self) -> Floats:
        """(P,) the floor at each position."""
        return _by_position(self.tables, self.stages, self.floor, self.floor.min())

    @property
    def tolerance_horizon(self) -> float:
        """The effective horizon, capped, for tolerances. They affect speed, never validity."""
        return min(self.effective_horizon, MAX_TOLERANCE_HORIZON)

    @cached_property
    def round_off(self) -> float:
        """A gap so small beside the values that round-off may keep the search from closing it.

        It allows a relative error of 1e-12 in each step from the start, plus a few units in the
        last place of the largest value.
        """
        sizes = np.abs(self.qmdp.max(axis=0))
        return float(1e-12 * sizes[0] * self.tolerance_horizon + 1e-15 * sizes.max())

    def cutoff(self, gap: float) -> float:
        """Choose the probability below which a state may be overlooked in choosing among vectors.

        Args:
            gap: the present gap between the bounds at the start.

        Returns:
            The probability. Overlooking states may pick a worse vector, but never misvalues it.
        """
        affordable = CUTOFF_GAP_SHARE * gap / max(self._value_range, gap)
        # Never so large that a belief which is spread over a whole block would go unseen.
        return min(affordable, MAX_CUTOFF, MAX_OVERLOOKED_MASS / int(self.widths.max()))

    @cached_property
    def _value_range(self) -> float:
        return float(self.qmdp.max() - self.floor.min())

    def allocate_buffers(self) -> tuple[Floats, Floats, Floats]:
        """Allocate the `scratch`, `next_beliefs` and `probabilities` of `successor_beliefs`."""
        tables = self.tables
        ends = tables.links["next_belief"] + self.widths[tables.links["target"]]
        most_links = np.diff(tables.link_starts).max()
        return np.zeros(len(tables.rewards)), np.empty(ends.max(initial=0)), np.empty(most_links)


def prepare_problem(model: POMDP, discount: float | None, horizon: int | None) -> Problem:
    """Prepare a model for the search. Refuses one that is too large, or has no finite value.

    Args:
        model: the POMDP.
        discount: the discount, or None for the model's.
        horizon: the number of steps, or None for no limit.

    Returns:
        The problem.
    """
    process = Process.of(model, discount)
    size = model.n_states * model.n_actions
    require_count("The number of states times actions", size, most=MAX_POSITIONS)
    if horizon is not None:
        require_count(
            f"The horizon for {model!r}", horizon, most=min(MAX_POSITIONS // size, MAX_STAGES)
        )
    steps = effective_horizon(process.discount, horizon)
    floor, qmdp, blind = initial_bounds(process, horizon, steps)
    augmented = AugmentedModel.of(model, process.endings)
    tables, stages = build_tables(augmented, find_blocks(augmented), process, horizon)
    state_values = qmdp.max(axis=0)
    start_value = state_values[0] @ model.start
    return Problem(
        tables,
        process.discount,
        bool(process.endings.any()),
        horizon,
        steps,
        stages,
        floor,
        state_values,
        np.array([_by_position(tables, stages, values, start_value) for values in qmdp]),
        np.array(
            [_by_position(tables, stages, values, values[0] @ model.start) for values in blind]
        ),
    )


def effective_horizon(discount: float, horizon: int | None) -> float:
    """Bound how many steps' worth of reward a value can hold.

    Args:
        discount: the problem's discount.
        horizon: its number of steps, if it has a limit.

    Returns:
        The lesser of 1 / (1 - discount) and the horizon, or a million if both are infinite.
    """
    if horizon is None:
        return 1 / (1 - (NEAR_ONE_DISCOUNT if discount == 1 else discount))
    return 1 / max(1 - discount, 1 / require_count("The horizon", horizon))


def _by_position(tables: SolverTables, stages: Ints, values: Floats, start_value: float) -> Floats:
    """Spread (stages, S) `values` over the (P,) positions. Position 0 gets `start_value`.

    The blocks are those of `tables`, and `stages` gives the stage of each.
    """
    return np.append(
        start_value, values[np.repeat(stages, np.diff(tables.block_starts))[1:], tables.states[1:]]
    )
