"""What was learned from a log, as one HTML file that needs no other file, script or network."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...agents.model_based.logs import description
from ...agents.model_based.logs.description import amount, duration, percent
from ...agents.model_based.logs.learn import LogFit
from ...agents.model_based.logs.state_counts import Amounts, Categories
from ...agents.model_based.logs.state_table import StateTable
from ...agents.model_based.logs.verdict import conclusion
from ...agents.model_based.policy import has_tables
from ...models.decision.network import DecisionNetwork
from ...models.discrete import tables_of
from ...models.io.files import write_text
from ...models.memory.network import MemoryNetwork
from ...models.numerics.codes import MISSING
from ...models.plotting import transitions
from ...models.plotting.figure import PlotFigure
from .templates import render

# These constants only affect how much the page shows.
_MAX_LISTED_STATES = transitions.MAX_DRAWN_STATES
"""The tables and pictures hold so many of the most common states."""
_MAX_LISTED_ACTIONS = transitions.MAX_DRAWN_ACTIONS
"""And so many of the most common actions."""
_MAX_DEPARTURES = 15
"""So many of the most frequent departures from the log are listed."""
_MIN_DEPARTURE_SHARE = 0.005
"""A kind that has a smaller share of the departures is not listed."""
_MIN_DRAWN_STEPS = 5
"""An action that the log took fewer times in a state has no transitions drawn there."""
_MIN_LISTED_SHARE = 0.1
"""A state's second most common word is listed if it has this share of the steps."""


class PageImage(NamedTuple):
    """A figure as the page shows it.

    Attributes:
        title: what it shows, for a reader who cannot see it.
        png: the image.
        width: its natural width, in CSS pixels.
    """

    title: str
    png: bytes
    width: int

    @classmethod
    def of(cls, title: str, figure: PlotFigure) -> "PageImage":
        """Render a `figure` with this `title`, finely enough for a dense screen."""
        return cls(title, *figure.for_screen())


def write_log_report(fit: LogFit, title: str, path: Path) -> None:
    """Write the report on a `fit`, under this `title`, to the HTML file at `path`."""
    table = fit.described_states
    model = fit.model
    check = fit.held_out
    has_structure = isinstance(model, MemoryNetwork) or (
        isinstance(model, DecisionNetwork) and len(model.states) > 1
    )
    page = render(
        "log.html.jinja",
        title=title,
        fit=fit,
        conclusion=conclusion(fit.gain, fit.keeps_to_log, fit.may_lump_states),
        data=description.data_lines(fit.agent),
        evidence=description.evidence(fit.agent),
        states=table and _states(fit, table),
        moves=_moves(fit, table) if table and has_tables(model) else None,
        structure=PageImage.of("What depends on what", model.plot()) if has_structure else None,  # type: ignore[union-attr]
        likelihood_ratio=check and math.exp(min(check.log_likelihood - check.baseline, 700)),
        departures=_departures(fit, table) if model.action_names else None,
        controls=None if model.action_names else list(_controls(fit)),
        amount=amount,
        percent=percent,
    )
    write_text(path, page)


def _common_actions(table: StateTable) -> list[int]:
    totals = table.counts.actions.sum(axis=0)
    return sorted(np.argsort(-totals, kind="stable")[:_MAX_LISTED_ACTIONS].tolist())


def _states(fit: LogFit, table: StateTable) -> dict[str, Any]:
    """What the template shows of the states."""
    counts = table.counts
    shares = counts.shares
    rewards = counts.mean_rewards
    durations = counts.durations
    actions = _common_actions(table)
    rows = [
        {
            "name": table.names[state],
            "advised": table.advised[state] or "",
            "logged": _common_values(table.action_names, counts.actions[state]),
            "readings": [_reading(each, state) for each in table.readings.values()],
            "share": percent(shares[state]),
            "reward": amount(rewards[state]),
            "lasts": duration(durations[state]),
            "tries": [
                (amount(counts.rewards[state, a]), counts.actions[state, a]) for a in actions
            ],
        }
        for state in table.commonest(_MAX_LISTED_STATES)
    ]
    return {
        "are_logged": fit.agent.episodes and fit.agent.episodes.states.max() != MISSING,
        "are_hidden": counts.is_hidden,
        "readings": list(table.readings),
        "actions": [table.action_names[action] for action in actions],
        "rows": rows,
        "unlisted_share": 1 - shares[table.commonest(_MAX_LISTED_STATES)].sum(),
        "has_unlisted": len(rows) < len(table.names),
    }


def _reading(reading: Amounts | Categories, state: int) -> tuple[str, str]:
    """Return the typical value of a `reading` in a `state`, and what else is usual there."""
    if isinstance(reading, Categories):
        return _common_values(reading.values, reading.shares[state])
    if np.isnan(reading.typical[state]):
        return "", ""
    low, typical, high = (reading.written(each[state]) for each in reading)
    return typical, "" if low == high else f"{low} to {high}"


def _common_values(values: Any, counts: Any) -> tuple[str, str]:
    """Return the one of some `values` with the highest `counts`; and its share, with the next."""
    if not counts.any():
        return "", ""
    shares = counts / counts.sum()
    first, *others = np.argsort(-shares, kind="stable")[:2]
    seconds = [
        f"then {values[i]} ({percent(shares[i])})" for i in others if shares[i] >= _MIN_LISTED_SHARE
    ]
    return str(values[first]), ", ".join([percent(shares[first]), *seconds])


def _moves(fit: LogFit, table: StateTable) -> dict[str, Any]:
    """Draw the transitions of the common states, where the log has tried the action."""
    model = tables_of(fit.model)
    listed = table.commonest(_MAX_LISTED_STATES)
    states = table.counts.states[listed]
    tries = table.counts.actions[listed]
    if table.counts.is_hidden or len(listed) == len(table.names):
        endings = np.flatnonzero(model.terminal)[: _MAX_LISTED_STATES - len(states)]
        states = np.append(states, endings)
        tries = np.pad(tries, ((0, len(endings)), (0, 0)))
    names = [model.state_names[state] for state in states]
    every = list(transitions.transitions_among(model, states).items())
    matrices = {
        every[a][0]: np.where(tries[:, [a]] >= _MIN_DRAWN_STEPS, every[a][1], np.nan)
        for a in _common_actions(table)
    }
    graph = transitions.draw_state_graph(names, matrices)
    return {
        "graph": graph and PageImage.of("The likely moves between the states", graph),
        "matrices": [
            PageImage.of(
                f"The moves after {action}",
                transitions.draw_matrices(names, {action: matrix}, numbers=states.tolist()),
            )
            for action, matrix in matrices.items()
        ],
        "least_probability": transitions.MIN_DRAWN_PROBABILITY,
        "least_steps": _MIN_DRAWN_STEPS,
    }


def _departures(fit: LogFit, table: StateTable | None) -> dict[str, Any]:
    """Count the steps at which the policy would have done otherwise than the log, by kind."""
    episodes = fit.agent.episodes
    assert episodes is not None
    advice = fit.advice
    steps = pd.DataFrame(
        {
            "state": table.counts.path[advice.rows] if table else 0,
            "logged": episodes.actions[advice.rows + 1],
            "advised": advice.actions,
        }
    )
    in_state = steps.state.value_counts()
    kinds = steps[steps.logged != steps.advised].value_counts()
    listed = kinds[kinds >= _MIN_DEPARTURE_SHARE * kinds.sum()][:_MAX_DEPARTURES]
    names = fit.model.action_names
    rows = [
        {
            "state": table.names[state] if table and state >= 0 else "unknown or rare",
            "logged": names[logged],
            "advised": names[advised],
            "steps": count,
            "share": count / in_state[state],
        }
        for state, logged, advised, count in listed.reset_index().to_numpy()
    ]
    mix = [
        np.bincount(steps[who], minlength=len(names)) / len(steps) for who in ("logged", "advised")
    ]
    common = sorted(np.argsort(-(mix[0] + mix[1]), kind="stable")[:_MAX_LISTED_ACTIONS])
    return {
        "steps": len(steps),
        "share": kinds.sum() / len(steps),
        "rows": rows,
        "unlisted": kinds.sum() - listed.sum(),
        "mix": [(names[action], mix[0][action], mix[1][action]) for action in common],
    }


def _controls(fit: LogFit) -> Iterator[tuple[str, ...]]:
    """For each part of a real action: its mean in the log and in the advice, and their distance."""
    episodes = fit.agent.episodes
    assert episodes is not None
    assert episodes.controls is not None
    logged = episodes.controls[fit.advice.rows + 1]
    for name, old, new in zip(
        fit.layout.roles.actions, logged.T, fit.advice.actions.T, strict=True
    ):
        yield name, amount(old.mean()), amount(new.mean()), amount(np.abs(new - old).mean())
