"""Scores one run's agent: its real returns, its adjusted ones, and the quality of its beliefs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numba.core import event

from ..base import Agent
from ..evaluation.evaluate import evaluate
from ..evaluation.scores import Evaluation
from .belief_quality import BeliefWatcher
from .control_variates import MISMATCH_NOTE, Adjustment, ScoreAdjuster
from .records import RunRecord

_MAX_COMPILING_SHARE = 0.1
"""An evaluation is repeated if compiling took over this share of its decision time. Not tuned."""


class Scoring(NamedTuple):
    """What one evaluation of an agent gave.

    Attributes:
        scores: the real returns.
        measures: the other measures, by their column names.
        adjustment: the returns with noise taken out, where the env's model allows it.
        mistakes: as for `RunRecord`.
        note: why there is no adjustment, if one was expected.
    """

    scores: Evaluation
    measures: dict[str, float]
    adjustment: Adjustment | None
    mistakes: list[dict[str, Any]]
    note: str


@dataclass(frozen=True)
class Scorer:
    """Evaluates a run's agent at each checkpoint, on the same episodes.

    Attributes:
        env: the env that the agent was built for.
        make: makes the envs in which it is scored.
        episodes, seed, discount, horizon: as for `evaluate`.
        is_default_horizon: whether the horizon is our default, which may cut episodes short.
    """

    env: Any
    make: Callable[[], Any]
    episodes: int
    seed: int
    discount: float
    horizon: int
    is_default_horizon: bool

    def score(self, agent: Any, is_final: bool, may_repeat: bool = True) -> Scoring:
        """Evaluate an agent as it is now.

        Args:
            agent: the run's agent.
            is_final: whether its training is over.
            may_repeat: whether to evaluate again if compiling has distorted the timing.
        """
        watcher = BeliefWatcher.of(agent, self.env)
        adjuster = ScoreAdjuster.if_possible(
            self.env, self.discount, self.horizon, self.episodes, is_final
        )
        compiling = event.TimingListener()
        with event.install_listener("numba:compiler_lock", compiling):
            scores = evaluate(
                agent,
                self.make,
                self.episodes,
                self.seed,
                discount=self.discount,
                horizon=None if self.is_default_horizon else self.horizon,
                watch=watcher,
                log=adjuster.log() if adjuster else None,
            )
        if not np.isfinite(scores.returns).all():
            raise ValueError("The env paid a reward that is not finite.")
        # Time spent compiling would count as time spent deciding. Our own agents play the same
        # episodes again in the same way, so they can be timed a second time.
        deciding = scores.decision_seconds * scores.lengths.sum()
        distorted = compiling.done and compiling.duration > _MAX_COMPILING_SHARE * deciding
        if distorted and may_repeat and isinstance(agent, Agent):
            return self.score(agent, is_final, may_repeat=False)
        quality = watcher.measures() if watcher else {}
        timing = {"decision_seconds": scores.decision_seconds}
        measures = {**timing, **quality, "cut_short": scores.cut_short}
        if adjuster is None:
            return Scoring(scores, measures, None, [], "")
        adjustment = adjuster.adjust(scores)
        note = "" if adjustment else MISMATCH_NOTE
        return Scoring(scores, measures, adjustment, adjuster.mistakes(), note)


def with_adjustments(run: RunRecord, scorings: Sequence[Scoring]) -> RunRecord:
    """Add the adjusted `scorings` of all checkpoints to a `run`, if the last one is adjusted."""
    if (final := scorings[-1].adjustment) is None:
        return run
    curve = np.full((len(scorings), 5), np.nan)
    for row, scoring in zip(curve, scorings, strict=True):
        if scoring.adjustment:
            returns, discounted, event_size, discounted_sizes = scoring.adjustment
            row[:] = returns.mean(), discounted.mean(), event_size, *discounted_sizes
    return replace(
        run,
        adjusted_returns=final.returns,
        adjusted_discounted_returns=final.discounted_returns,
        adjusted_curve=curve,
        mistakes=scorings[-1].mistakes,
    )
