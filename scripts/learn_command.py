"""`beliefgym learn`: its options, and the choice between its two jobs.

`learn_network.py` learns a Bayes net from a plain table, and `learn_logs.py` learns a model and an
agent from a log of episodes. Each option is documented by its help text.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from .learn_logs import MODEL_SUFFIXES, LogArguments, holds_log, learn_log
from .learn_network import NetworkArguments, StructureArguments, TableArguments, learn_network
from .output import check_outputs


def _help_group(title: str) -> Any:
    """Return a function that declares an option, which `--help` lists under this title."""

    def option(text: str, *names: str, **settings: Any) -> Any:
        return typer.Option(*names, help=text, rich_help_panel=title, **settings)

    return option


_general = _help_group("For both jobs")
_network = _help_group("A Bayes net: its variables and probabilities")
_search = _help_group("A Bayes net: the search for its graph")
_log = _help_group("A log: what its columns hold")
_agent = _help_group("A log: the model and the agent")


def learn(
    data: Annotated[Path, typer.Argument(help="A table: CSV, TSV, .xlsx, .parquet or .gz.")],
    out: Annotated[
        Path | None, _general("Write the network (.bif, .xml) or a log's model (.pomdp, .npz).")
    ] = None,
    plot: Annotated[Path | None, _general("Draw the graph: .png, .svg or .pdf.")] = None,
    drop: Annotated[list[str] | None, _general("Leave a column out.", metavar="COLUMN...")] = None,
    literal: Annotated[
        list[str] | None, _general("Take its labels as written, even NA.", metavar="COLUMN...")
    ] = None,
    seed: Annotated[int, _general("Fixes the result.", min=0, metavar="N")] = 0,
    header: Annotated[bool | None, _network("Whether the first row names the columns.")] = None,
    bins: Annotated[
        list[str] | None, _network("Cut numbers into N ranges.", metavar="COLUMN=N...")
    ] = None,
    discrete: Annotated[
        list[str] | None, _network("Make each of its numbers a state.", metavar="COLUMN...")
    ] = None,
    weights: Annotated[str | None, _network("How often each row counts.", metavar="COLUMN")] = None,
    structure: Annotated[
        Path | None, _network("Keep this network's graph, and learn only its tables.")
    ] = None,
    prior: Annotated[
        float | None, _network("The pseudo-count added to each cell of each table.")
    ] = None,
    trees: Annotated[bool, _network("Let parent states share a table's row.", "--trees")] = False,
    method: Annotated[str | None, _search("order (the default), or hill-climb.")] = None,
    score: Annotated[str | None, _search("bdeu or mdl.")] = None,
    require: Annotated[
        list[str] | None, _search("An arc to have.", metavar="PARENT:CHILD...")
    ] = None,
    forbid: Annotated[
        list[str] | None, _search("An arc not to have.", metavar="PARENT:CHILD...")
    ] = None,
    tier: Annotated[
        list[str] | None, _search("A group that later tiers cannot cause.", metavar="A,B...")
    ] = None,
    max_parents: Annotated[int | None, _search("The most parents of a variable.")] = None,
    hidden: Annotated[bool, _search("Add hidden variables where they help.", "--hidden")] = False,
    episode: Annotated[str | None, _log("Names each row's episode.", metavar="COLUMN")] = None,
    step: Annotated[
        str | None, _log("Orders the rows: a count, a date or a time.", metavar="COLUMN")
    ] = None,
    action: Annotated[str | None, _log("What was done.", metavar="COLUMN")] = None,
    reward: Annotated[str | None, _log("What the action earned.", metavar="COLUMN")] = None,
    observations: Annotated[
        list[str] | None,
        _log("The columns known before the action. A=N: N is the next A.", metavar="A,B..."),
    ] = None,
    endings: Annotated[
        list[str] | None,
        _log("terminated or truncated. KIND=COLUMN names a column of flags.", metavar="KIND..."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        _log("A column's words, in the order of their numbers.", metavar="COLUMN=A,B..."),
    ] = None,
    agent: Annotated[Path | None, _agent("Save the agent.")] = None,
    report: Annotated[
        Path | None, _agent("Write an .html page on the states, the values and the policy.")
    ] = None,
    env: Annotated[str | None, _agent("The env whose spaces the agent is for.")] = None,
    states: Annotated[str | None, _agent("observed, hidden, or their number.")] = None,
    discount: Annotated[float | None, _agent("By default the env's, else 0.99.")] = None,
    horizon: Annotated[
        int | None,
        _agent(
            "The steps over which values are summed. By default, the usual episode's.",
            min=1,
            metavar="N",
        ),
    ] = None,
) -> None:
    """Learn a Bayes net from a table, or a model and an agent from a log of episodes.

    The columns episode, action and reward make a table a log, as does any option for a log.

    An option whose value ends in ... may be repeated.
    """
    if plot:
        from ..models.plotting.figure import require_picture_suffix

        require_picture_suffix(plot)
    check_outputs([out, plot, agent, report], inputs=[data, structure], specs=[env])
    table = TableArguments(data, header, drop or [], literal or [])
    search = StructureArguments(
        method, score, require or [], forbid or [], tier or [], max_parents, hidden
    )
    for_network = NetworkArguments(
        structure, prior, trees, bins or [], discrete or [], weights, search
    )
    for_log = LogArguments(
        episode,
        step,
        action,
        reward,
        observations,
        endings,
        labels,
        env,
        states,
        discount,
        horizon,
        agent,
        report,
    )
    writes_network = out is not None and out.suffix.lower() not in MODEL_SUFFIXES
    if not (for_log.given() or holds_log(table, for_network.any_given() or writes_network)):
        learn_network(table, for_network, out, plot, seed)
    elif for_network.any_given():
        log_options = ", ".join(for_log.given())
        fix = f"leave out {log_options}" if log_options else "--drop its episode column"
        raise ValueError(
            f"{data} is a log of episodes, so the options for tables do not apply. "
            f"To treat it as a plain table, {fix}."
        )
    else:
        learn_log(table, for_log, out, plot, seed)
