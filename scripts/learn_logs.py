"""`beliefgym learn`, for a table that is a log of episodes."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from ..agents.learning.logs import LogFit

_MODEL_SUFFIXES = (".npz", ".pomdp")


def holds_log(data: Path, drop: list[str]) -> bool:
    """Whether a file's columns, less those dropped, make a log of episodes."""
    from ..agents.learning.log_columns import NEEDED, role_of
    from ..models.tables.cells import first_row

    return set(NEEDED) <= {role_of(name) for name in first_row(data) if name not in drop}


def learn_log(
    data: Path,
    out: Path | None,
    plot: Path | None,
    agent: Path | None,
    env: str | None,
    drop: list[str],
    states: str | None,
    discount: float | None,
    seed: int,
    literal: list[str],
) -> None:
    """Learn from the log, write what was asked for, and report."""
    from ..agents.comparison.recipes import resolve_env
    from ..agents.learning.logs import learn_from_log
    from ..models.errors import require_choice

    if out:
        require_choice("suffix for a model:", out.suffix.lower(), _MODEL_SUFFIXES)
    fit = learn_from_log(
        data,
        resolve_env(env) if env else None,
        drop=drop,
        literal=literal,
        discount=discount,
        seed=seed,
        states=int(states) if states and states.isdecimal() else states,
    )
    _report(fit)
    if agent:
        fit.agent.save(agent)
    if out:
        write = fit.model.save if out.suffix.lower() == ".npz" else fit.model.write
        write(out)
    if plot:
        fit.model.plot(plot)
    written = ", ".join(str(path) for path in (agent, out, plot) if path)
    hint = "To keep it, add --agent agent.npz --out model.pomdp --plot model.png"
    typer.echo(f"Wrote {written}" if written else hint)


def _report(fit: "LogFit") -> None:
    agent, learned = fit.agent, fit.agent.policy.learned
    assert agent.episodes is not None
    typer.echo(f"Read {agent.steps:,} steps in {len(agent.episodes.firsts):,} episodes.")
    used = [sensor.name for sensor in learned.sensors]
    typer.echo(f"Observed: {', '.join(used)}")
    if unused := [column.name for column in agent.columns if column.name not in used]:
        typer.echo(f"Left out, as nothing that matters depends on them: {', '.join(unused)}")
    kind = "The observation is the state" if learned.observed else "The state is hidden"
    typer.echo(
        f"{kind}: the model has {fit.model.n_states:,} states, at discount {fit.model.discount:g}."
    )
    if check := fit.held_out:
        typer.echo(
            f"Held-out log-likelihood: {check.log_likelihood:.3f} nats a step over {check.steps:,} "
            f"steps, against {check.baseline:.3f} from frequencies alone."
        )
        if check.surprises:
            typer.echo(f"The model had ruled out {check.surprises:,} of those steps.")
    else:
        typer.echo("No held-out log-likelihood: the log is too short, or the model too large.")
    rare = [f"{name} ({fit.action_counts[name]:,} times)" for name in fit.rare_actions]
    typer.echo(f"Barely covered actions: {', '.join(rare) or 'none'}.")
