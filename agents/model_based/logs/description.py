"""What was learned from a log, in words. Printing a fit shows it, and so does its report."""

import math
from collections.abc import Sequence

from ....models.discrete import FiniteModel
from ....models.gaussian.learned import StateSpaceModel
from ....models.gaussian_pomdp.model import GaussianPOMDP
from ..agent import BayesNetAgent
from ..offline.held_out import HeldOut
from .state_counts import Amounts
from .state_table import StateTable

_MAX_PRINTED_STATES = 20
"""Only so many of the most common states are printed."""


def amount(value: float) -> str:
    """Write a `value` with three significant digits or, if it has more whole ones, with those."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0.0:.3g}"


def percent(share: float) -> str:
    """Write a `share` in percent, so that only none is 0% and only all is 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def duration(steps: float) -> str:
    """Write the mean `steps` of a stay, which are infinite if no stay ever ended."""
    return "never left" if math.isinf(steps) else amount(round(steps, 1))


def data_lines(agent: BayesNetAgent) -> list[str]:
    """Say how much an `agent` has read, which columns it uses, and what kind of model it chose."""
    learned = agent.policy.learned
    model = agent.model
    assert agent.episodes is not None
    names = agent.log_names.observations
    used = [names[sensor.column] for sensor in learned.sensors]
    real: Sequence[str] = model.sensors.real_names if isinstance(model, GaussianPOMDP) else ()
    if isinstance(model, StateSpaceModel):
        real = [sensor.name for sensor in learned.sensors]
    described = [
        name
        if agent.columns[sensor.column].size or sensor.name in real
        else f"{name} (in {len(sensor.labels)} bins)"
        for name, sensor in zip(used, learned.sensors, strict=True)
    ]
    lines = [
        f"Read {agent.steps:,} steps in {len(agent.episodes.firsts):,} episodes.",
        f"Observed: {', '.join(described)}.",
    ]
    if unused := [name for name in names if name not in used]:
        lines.append(f"Left out, as nothing that matters depends on them: {', '.join(unused)}.")
    kind = learned.family.description
    if isinstance(model, FiniteModel):
        size = f"{model.n_states:,} state{'s' * (model.n_states > 1)}"
        return [*lines, f"{kind}: the model has {size}, at discount {model.discount:g}."]
    return [*lines, f"{kind}, at discount {model.discount:g}."]


def evidence(agent: BayesNetAgent) -> str:
    """Say on what evidence an `agent` chose its kind of model."""
    return agent.reason.removeprefix(f"{agent.policy.learned.family.description}. ")


def held_out_lines(check: HeldOut | None) -> list[str]:
    """Say how well a model predicted the steps of a held-out `check`, if there was one."""
    if check is None:
        return ["No held-out log-likelihood: the log is too short, or the model too large."]
    lines = [
        f"Held-out log-likelihood: {check.log_likelihood:.3f} nats a step over {check.steps:,} "
        f"steps, against {check.baseline:.3f} from frequencies alone."
    ]
    if check.surprises:
        lines.append(f"The model had ruled out {check.surprises:,} of those steps.")
    return lines


def table_lines(table: StateTable) -> list[str]:
    """Lay a `table` of states out for a terminal."""
    frame = table.to_frame()
    for column, reading in zip(frame.columns, table.readings.values(), strict=False):
        if isinstance(reading, Amounts):
            frame[column] = list(map(reading.written, reading.typical))
    for column, write in (("share", percent), ("reward", amount), ("lasts", duration)):
        frame[column] = frame[column].map(write)
    shown = frame.iloc[table.commonest(_MAX_PRINTED_STATES)].fillna("")
    lines = shown.rename_axis(index=None, columns="state").to_string().splitlines()
    if rarer := len(frame) - len(shown):
        lines.append(f"and {rarer:,} rarer states")
    return lines
