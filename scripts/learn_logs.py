"""`beliefgym learn`, for a table that is a log of episodes."""

import sys
from dataclasses import dataclass
from pathlib import Path

import typer

from .learn_network import TableArguments

# The formats in which a log's model can be written.
MODEL_SUFFIXES = (".npz", ".pomdp")


@dataclass(frozen=True)
class LogArguments:
    """The options of `beliefgym learn` that only a log takes, as they were typed."""

    episode: str | None
    step: str | None
    action: str | None
    reward: str | None
    observations: list[str] | None
    endings: list[str] | None
    labels: list[str] | None
    env: str | None
    states: str | None
    discount: float | None
    horizon: int | None
    agent: Path | None
    report: Path | None

    def given(self) -> list[str]:
        """The options that were given, such as `--env`."""
        return [f"--{name}" for name, value in vars(self).items() if value not in (None, [])]


def holds_log(data: TableArguments, wants_network: bool) -> bool:
    """Whether the names of a file's columns make it a log.

    Args:
        data: the table, and how to read it.
        wants_network: whether an option asks for a Bayes net of a plain table. That settles the
            case of a table that has steps but no episode column.
    """
    from ..agents.model_based.column_names import next_column, role_of
    from ..models.io.tables.sources import first_row

    every = first_row(data.path)
    names = [name for name in every if name not in data.drop]
    roles = set(map(role_of, names))
    if not {"action", "reward"} <= roles:
        return False
    if "episode" in map(role_of, every):
        return "episode" in roles
    has_steps = roles & {"terminated", "truncated"} or any(next_column(n, names) for n in names)
    return bool(has_steps) and not wants_network


def learn_log(
    data: TableArguments,
    arguments: LogArguments,
    out: Path | None,
    plot: Path | None,
    seed: int,
) -> None:
    """Learn from the log, write what was asked for, and report.

    Args:
        data: the log, and how to read it.
        arguments: the options that only a log takes.
        out: where to write the model, if anywhere.
        plot: where to draw it, if anywhere.
        seed: fixes the result.
    """
    from ..agents.comparison.building import resolve_env
    from ..agents.model_based.logs.learn import learn_from_log
    from ..agents.model_based.logs.options import OptionNeededError
    from ..models.gaussian.learned import StateSpaceModel
    from ..models.io.tables.sources import first_row
    from ..models.numerics.checks import require_choice

    if out:
        require_choice("suffix for a model:", out.suffix.lower(), MODEL_SUFFIXES)
    report = arguments.report
    if report:
        require_choice("suffix for a report:", report.suffix.lower(), (".html", ".htm"))
    agent = arguments.agent
    states = arguments.states
    try:
        fit = learn_from_log(
            data.path,
            resolve_env(arguments.env) if arguments.env else None,
            episode=arguments.episode,
            step=arguments.step,
            action=arguments.action,
            reward=arguments.reward,
            observations=_observations(arguments.observations or [], first_row(data.path)),
            endings=_endings(arguments.endings or []),
            labels=_labels(arguments.labels or []),
            drop=data.drop,
            literal=data.literal,
            discount=arguments.discount,
            horizon=arguments.horizon,
            seed=seed,
            # A person who is watching sees each stage. A script sees those of a long log.
            progress=sys.stderr.isatty() or None,
            states=int(states) if states and states.isdecimal() else states,
        )
    except OptionNeededError as error:
        raise ValueError(error.on_command_line()) from None
    if agent:
        fit.agent.save(agent)
    typer.echo(fit)
    if report:
        from .report.log_page import write_log_report

        write_log_report(fit, data.path.name, report)
    if isinstance(fit.model, StateSpaceModel):
        if plot or (out and out.suffix.lower() != ".npz"):
            raise ValueError(
                "A continuous state has no tables or graph. Save it with --out model.npz."
            )
        if out:
            fit.model.save(out)
    elif out:
        write = fit.model.save if out.suffix.lower() == ".npz" else fit.model.write
        write(out)
    if plot and not isinstance(fit.model, StateSpaceModel):
        fit.model.plot(plot)
    written = ", ".join(str(path) for path in (agent, report, out, plot) if path)
    hint = "To keep it, add --report report.html --agent agent.npz --out model.npz"
    typer.echo(f"Wrote {written}" if written else hint)


def _observations(texts: list[str], columns: list[str]) -> dict[str, str | None] | None:
    """Parse `x`, `x,y` or `x=next_x`. A column's own name may hold those signs."""
    observations: dict[str, str | None] = {}
    for text in texts:
        for part in [text] if text in columns else map(str.strip, text.split(",")):
            name, _, next_name = (part, "", "") if part in columns else part.partition("=")
            observations[name] = next_name or None
    return observations or None


def _endings(texts: list[str]) -> str | dict[str, str] | None:
    """Parse one kind of ending, or `KIND=COLUMN` for each kind."""
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    return dict(_split("--endings KIND=COLUMN", text) for text in texts) or None


def _labels(texts: list[str]) -> dict[str, list[str]]:
    pairs = (_split("--labels COLUMN=A,B,...", text) for text in texts)
    return {name: [word.strip() for word in words.split(",")] for name, words in pairs}


def _split(form: str, text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not (key and value):
        raise ValueError(f"Expected {form}; got {text!r}.")
    return key, value
