"""What a study produces: a record of each world, and one of each run.

The fields' names are the keys of the files in a study's folder, so they must not change.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...models.numerics.arrays import Array, Floats
from .statistics import EventSizes

_NEGLIGIBLE_LEAD = 1e-4
"""A lead under this share of the optimum's lead over the random policy counts as none."""


def _empty_array() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class WorldRecord:
    """A world's settings, and the discounted returns that its agents are measured against.

    A value is None where the world has no model, or where it would cost too much to compute.

    Attributes:
        label: what the tables call the world.
        settings: everything about the world that a score depends on, as JSON values.
        random: the value of the uniformly random policy.
        memoryless: the value of the best table from observations to actions that was found.
        lower, upper: bounds on the optimal value.
        bound: how the upper bound was found, or why there is none.
        event_size, discounted_event_size: how much one chance event can change an episode's return,
            and its discounted return. See `rare_events.py`.
        constant: the value of the best policy that always takes the same action.
    """

    label: str
    settings: dict[str, Any]
    random: float | None = None
    memoryless: float | None = None
    lower: float | None = None
    upper: float | None = None
    bound: str = ""
    event_size: float | None = None
    discounted_event_size: float | None = None
    constant: float | None = None

    @property
    def score_scale(self) -> tuple[float, float] | None:
        """The discounted returns that score 0 and 1, or None if the world has no score.

        0 is the better of the random policy and the best constant action, and 1 is the upper bound
        on the optimum. But where no policy is known to beat a constant action, nothing would lie
        between those two, and 0 is the random policy.
        """
        if self.random is None or self.upper is None or np.isclose(self.upper, self.random):
            return None
        zero = self.random
        best_known = self.upper if self.lower is None else self.lower
        tie = _NEGLIGIBLE_LEAD * (self.upper - self.random)
        if self.constant is not None and self.constant < best_known - tie:
            zero = max(zero, self.constant)
        return zero, self.upper

    def score(self, discounted: float) -> float:
        """Put a `discounted` return on the `score_scale`. The result is NaN if there is none."""
        zero, one = self.score_scale or (np.nan, np.nan)
        return (discounted - zero) / (one - zero)


@dataclass(frozen=True)
class RunRecord:
    """The outcome of one run: one agent on one world with one seed.

    Attributes:
        world, agent: their labels.
        seed: the seed of both the training and the episodes that score it.
        settings: everything about the agent that a score depends on, as JSON values.
        status: "done", "skipped" or "failed".
        note: why the run was skipped or failed, or a remark on one that is done.
        learns: whether the run trained the agent.
        returns, discounted_returns: (episodes,), the scores after all training.
        curve: (checkpoints, 3): steps of experience, mean return and mean discounted return.
        measures: steps, times and belief quality, by their column names in the table.
        episode: the bytes of a GIF of the first episode. It is empty if none was recorded.
        versions: the version of each library that the run used.
        sources: hashes of the user's modules and files that the run may depend on (`sources.py`).
            None if they were not recorded.
        adjusted_returns, adjusted_discounted_returns: (episodes,), the scores with noise taken out
            (`control_variates.py`). They are empty if that was not done.
        adjusted_curve: (checkpoints, 5), or empty likewise: the means of those two, the event size
            of the first, and the sizes of a loss and of a gain in the second. The row of a
            checkpoint that was not adjusted is NaN.
        mistakes: the first rows of the table that `explain` gives, for the same episodes.
    """

    world: str
    agent: str
    seed: int
    settings: dict[str, Any]
    status: str = "done"
    note: str = ""
    learns: bool = False
    returns: Floats = field(default_factory=_empty_array)
    discounted_returns: Floats = field(default_factory=_empty_array)
    curve: Floats = field(default_factory=_empty_array)
    measures: dict[str, float] = field(default_factory=dict)
    episode: Array = field(default_factory=_empty_array)
    versions: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] | None = None
    adjusted_returns: Floats = field(default_factory=_empty_array)
    adjusted_discounted_returns: Floats = field(default_factory=_empty_array)
    adjusted_curve: Floats = field(default_factory=_empty_array)
    mistakes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str, int]:
        """The world, agent and seed, which identify the run within a study."""
        return self.world, self.agent, self.seed

    def is_adjusted(self, checkpoint: int = -1) -> bool:
        """Tell whether noise was taken out at the `checkpoint` of this index."""
        return len(self.adjusted_curve) > 0 and not np.isnan(self.adjusted_curve[checkpoint, 0])

    def best_scores(self, discounted: bool = True) -> Floats:
        """Return each episode's adjusted score if there is one, and otherwise its real one.

        Args:
            discounted: whether to give the discounted returns, or else the plain sums of rewards.
        """
        if self.is_adjusted():
            return self.adjusted_discounted_returns if discounted else self.adjusted_returns
        return self.discounted_returns if discounted else self.returns

    def plain_mean(self, checkpoint: int, discounted: bool) -> float:
        """Return the mean real score at a `checkpoint`, `discounted` or not."""
        _, mean_return, mean_discounted = self.curve[checkpoint]
        return float(mean_discounted if discounted else mean_return)

    def best_mean(self, checkpoint: int, discounted: bool) -> float:
        """Return the mean adjusted score at a `checkpoint`, `discounted` or not, else the real."""
        if not self.is_adjusted(checkpoint):
            return self.plain_mean(checkpoint, discounted)
        mean_return, mean_discounted, *_ = self.adjusted_curve[checkpoint]
        return float(mean_discounted if discounted else mean_return)

    def event_sizes(self, checkpoint: int, discounted: bool) -> EventSizes | None:
        """Return the event sizes at a `checkpoint`, `discounted` or not; None if not adjusted."""
        if not self.is_adjusted(checkpoint):
            return None
        *_, size, loss, gain = self.adjusted_curve[checkpoint]
        return EventSizes(loss, gain) if discounted else EventSizes.both(size)
