"""From the records of a study's runs to its tidy tables."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ...models import display
from ...models.numerics.arrays import Floats
from ..evaluation.advantages.mistakes import MISTAKE_COLUMNS
from ..evaluation.scores import standard_error
from .display_tables import world_tables
from .records import RunRecord, WorldRecord
from .samples import Sample, checkpoint_estimate
from .statistics import IntervalEstimate, interquartile_mean, regret
from .sweeps import agent_member, families, world_member

Row = dict[str, Any]

MEASURE_COLUMNS = [
    "steps",
    "train_seconds",
    "decision_seconds",
    "threads",
    "log_loss",
    "filter_distance",
    "recoveries",
    "cut_short",
]
"""The columns that come from a run's `measures`."""

TABLES = ("table", "runs", "curves", "differences", "overall", "sweeps", "mistakes")
"""The tables of a study. Each is an attribute of `Results`, and a CSV file in a study's folder."""

_STATUSES_BY_SEVERITY = ("done", "skipped", "failed")
"""A row of `table` shows the status among its runs that comes last here."""

_REFERENCE_COLUMNS = {
    "random": "random",
    "constant": "constant",
    "memoryless": "memoryless",
    "optimum_low": "lower",
    "optimum_high": "upper",
}
"""The columns that hold a world's reference values, each with its field of `WorldRecord`."""

_PLAIN_COLUMNS = ["plain_return", "plain_discounted"]
"""The columns that hold the means of the returns as they were earned, with no noise taken out."""


def _interval_columns(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def _interval_cells(name: str, value: IntervalEstimate) -> Row:
    return dict(zip(_interval_columns(name), value, strict=True))


def _plain_cells(runs: Sequence[RunRecord]) -> Row:
    means = [[run.returns.mean(), run.discounted_returns.mean()] for run in runs]
    return dict(zip(_PLAIN_COLUMNS, np.mean(means, axis=0), strict=True))


def _note_on_spread(means: Floats, score: IntervalEstimate) -> str:
    """Point out seeds' adjusted `means` that differ far more than the interval of their `score`.

    That happens when the noise in the real returns hid the differences between the seeds.
    """
    if not standard_error(means) > score.mean - score.low or np.allclose(means, score.mean):
        return ""
    return (
        f"Its seeds score from {means.min():.4g} to {means.max():.4g}, so its interval is too "
        "narrow by chance. Run more seeds."
    )


class Results:
    """A study's outcome. Each name in `TABLES` is a DataFrame, described in docs/comparing.md.

    Args:
        worlds: the record of each world, in the tables' order.
        agents: the label of each agent, in the tables' order.
        runs: the records of the runs, in any order.

    Attributes:
        records: the runs of each world and agent, by their two labels, in the order of their seeds.
        unwritten: a message for each table of the study's folder that could not be replaced.
    """

    def __init__(
        self, worlds: Sequence[WorldRecord], agents: Sequence[str], runs: Iterable[RunRecord]
    ) -> None:
        grouped = defaultdict(list)
        for run in sorted(runs, key=lambda run: run.seed):
            grouped[run.world, run.agent].append(run)
        self.worlds = {world.label: world for world in worlds}
        self.agents = list(agents)
        self.unwritten: list[str] = []
        pairs = [(world, agent) for world in self.worlds for agent in agents]
        self.records = {pair: grouped[pair] for pair in pairs if pair in grouped}
        finished = {
            pair: [run for run in runs if run.status == "done"]
            for pair, runs in self.records.items()
        }
        self._done = {pair: runs for pair, runs in finished.items() if runs}

    @property
    def unfinished(self) -> list[RunRecord]:
        """The runs that were skipped or failed."""
        return [run for runs in self.records.values() for run in runs if run.status != "done"]

    @property
    def failures(self) -> list[RunRecord]:
        """The runs that failed."""
        return [run for run in self.unfinished if run.status == "failed"]

    def _repr_html_(self) -> str:
        facts = {
            "worlds": len(self.worlds),
            "agents": len(self.agents),
            "tables": ", ".join(TABLES),
        }
        return display.summary("Results", display.facts(facts), *world_tables(self.table))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each agent on each world."""
        scores = [
            *_interval_columns("return"),
            *_interval_columns("discounted"),
            "interval",
            "seeds",
            "episodes",
            *_PLAIN_COLUMNS,
            "worst_seed",
            "worst_discounted",
        ]
        comparison = ["regret_low", "regret_high", "score", *_REFERENCE_COLUMNS, "bound"]
        columns = ["world", "agent", "status", *scores, *comparison, *MEASURE_COLUMNS, "note"]
        return pd.DataFrame([self._summary(*pair) for pair in self.records], columns=columns)

    def _summary(self, label: str, agent: str) -> Row:
        """The row of `table` for an agent on the world with this label."""
        world = self.worlds[label]
        runs = self._done.get((label, agent))
        worst = max(
            self.records[label, agent], key=lambda run: _STATUSES_BY_SEVERITY.index(run.status)
        )
        references = np.array([getattr(world, name) for name in _REFERENCE_COLUMNS.values()], float)
        row: Row = {"world": label, "agent": agent, "status": worst.status, "note": worst.note}
        row |= {"bound": world.bound, **dict(zip(_REFERENCE_COLUMNS, references, strict=True))}
        if not runs:
            return row | {"interval": "", "seeds": 0, "episodes": 0}
        learns = runs[0].learns
        discounted, sampled = Sample.of(runs, world).estimate()
        returns, _ = Sample.of(runs, world, discounted=False).estimate()
        row |= _plain_cells(runs)
        notes = [run.note for run in runs]
        if learns and len(runs) > 1:
            means = np.array([run.best_scores().mean() for run in runs])
            row |= {"worst_seed": runs[means.argmin()].seed, "worst_discounted": means.min()}
            notes.append(_note_on_spread(means, discounted))
        if worst.status == "done":
            row["note"] = " ".join(dict.fromkeys(filter(None, notes)))
        measures = {
            name: np.array([run.measures.get(name, np.nan) for run in runs])
            for name in MEASURE_COLUMNS
        }
        typical = {name: values.mean() for name, values in measures.items()}
        # A median leaves out a worker's first imports. But a planner may solve once for all seeds.
        typical["train_seconds"] = (np.median if learns else np.max)(measures["train_seconds"])
        typical["decision_seconds"] = np.median(measures["decision_seconds"])
        typical["cut_short"] = measures["cut_short"].sum()
        regret_low, regret_high = regret(discounted, row["optimum_low"], row["optimum_high"])
        return (
            row
            | _interval_cells("return", returns)
            | _interval_cells("discounted", discounted)
            | {"regret_low": regret_low, "regret_high": regret_high}
            | typical
            | {"interval": sampled, "seeds": len(runs), "episodes": len(runs[0].returns)}
            | {"score": world.score(discounted.mean)}
        )

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run."""
        rows = []
        for run in (run for runs in self.records.values() for run in runs):
            row: Row = {"world": run.world, "agent": run.agent, "seed": run.seed}
            if run.status == "done":
                mean = run.best_scores().mean()
                row |= {"return": run.best_scores(discounted=False).mean(), "discounted": mean}
                row |= _plain_cells([run]) | run.measures
                row["score"] = self.worlds[run.world].score(mean)
            rows.append(row | {"status": run.status, "note": run.note})
        scores = ["return", "discounted", *_PLAIN_COLUMNS, "score", *MEASURE_COLUMNS]
        return pd.DataFrame(rows, columns=["world", "agent", "seed", "status", *scores, "note"])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row for each checkpoint of each learner, with intervals over seeds."""
        rows = []
        for (label, agent), runs in self._done.items():
            world = self.worlds[label]
            for point in range(len(runs[0].curve) if runs[0].learns else 0):
                steps = np.mean([run.curve[point, 0] for run in runs])
                undiscounted = checkpoint_estimate(runs, world, point, discounted=False)
                discounted = checkpoint_estimate(runs, world, point, discounted=True)
                rows.append([label, agent, steps, *undiscounted, *discounted])
        columns = [
            "world",
            "agent",
            "steps",
            *_interval_columns("return"),
            *_interval_columns("discounted"),
        ]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """For each two agents on a world, the better one's lead in discounted return."""
        rows = []
        ranked = self.table[self.table.seeds > 0].sort_values(
            "discounted", ascending=False, kind="stable"
        )
        for world in self.worlds:
            for agent, other in combinations(ranked.agent[ranked.world == world], 2):
                ours, theirs = (
                    Sample.of(self._done[world, each], self.worlds[world])
                    for each in (agent, other)
                )
                if (differences := ours.minus(theirs)).plain:
                    difference, sampled = differences.estimate()
                    rows.append([world, agent, other, *difference, sampled])
        columns = ["world", "agent", "other", *_interval_columns("difference"), "interval"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Each agent's mean and worst score over the worlds, on the seeds that it finished on all.

        A world with more seeds would otherwise weigh more, and differently for each agent.
        """
        scored = self.runs.dropna(subset="score")
        worlds = scored.world.nunique()
        rows = []
        for agent, runs in scored.groupby("agent", sort=False):
            complete = runs[runs.groupby("seed").world.transform("size") == worlds]
            if len(complete):
                by_world = complete.groupby("world", sort=False).score
                means = by_world.mean()
                mean = self._mean_score(str(agent), list(means.index), set(complete.seed))
                iqm = interquartile_mean([scores.to_numpy() for _, scores in by_world])
                rows.append([agent, *mean, means.min(), means.idxmin(), *iqm, worlds])
        columns = [
            "agent",
            *_interval_columns("mean"),
            "worst",
            "worst_world",
            *_interval_columns("iqm"),
            "worlds",
        ]
        return pd.DataFrame(rows, columns=columns)

    def _mean_score(self, agent: str, labels: Sequence[str], seeds: set[int]) -> IntervalEstimate:
        """An agent's score on these seeds, averaged over the worlds with these labels."""
        samples = []
        for world in (self.worlds[label] for label in labels):
            runs = [run for run in self._done[world.label, agent] if run.seed in seeds]
            assert world.score_scale is not None
            samples.append(Sample.of(runs, world).rescaled(*world.score_scale))
        return Sample.average(samples).estimate()[0]

    @cached_property
    def mistakes(self) -> pd.DataFrame:
        """The costliest mistakes of each run, as `explain` gives them."""
        rows = [
            {"world": run.world, "agent": run.agent, "seed": run.seed, **mistake}
            for runs in self._done.values()
            for run in runs
            for mistake in run.mistakes
        ]
        return pd.DataFrame(rows, columns=["world", "agent", "seed", *MISTAKE_COLUMNS])

    @cached_property
    def sweeps(self) -> pd.DataFrame:
        """The rows of `table` again, wherever worlds or agents differ in just one number.

        The world or agent that is swept is written without the swept option.
        """
        specs = {
            "world": {label: world_member(world) for label, world in self.worlds.items()},
            "agent": {agent: agent_member(runs[0]) for (_, agent), runs in self._done.items()},
        }
        kept = [*_interval_columns("discounted"), "optimum_low", "optimum_high", "filter_distance"]
        kept.append("score")
        rows = [
            row | {"swept": swept, "option": option, "value": value, swept: family}
            for swept, by_label in specs.items()
            for family, option, value, label in families(by_label)
            for row in self.table[(self.table[swept] == label) & (self.table.seeds > 0)].to_dict(
                "records"
            )
        ]
        return pd.DataFrame(rows, columns=["swept", "option", "value", "world", "agent", *kept])

    def to_json(self) -> str:
        """Every table as a list of rows, with null for what is missing."""
        frames = {name: getattr(self, name).astype(object) for name in TABLES}
        tables = {
            name: frame.where(frame.notna(), None).to_dict("records")
            for name, frame in frames.items()
        }
        return json.dumps({"version": 1, **tables}, indent=1)
