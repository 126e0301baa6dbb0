"""`beliefgym learn`: learn a Bayes net from a table, or an agent from a log of episodes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .learn_logs import holds_log, learn_log
from .query_command import split_pair

if TYPE_CHECKING:
    import pandas as pd

    from ..models.bayesnet.network import BayesNet

_TABLE, _SEARCH = "Reading the table", "The search"
_LOG = "A log: a table with the columns episode, action and reward"


def _repeated(metavar: str, text: str, panel: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text} Repeatable.", rich_help_panel=panel)


def learn(
    data: Annotated[Path, typer.Argument(help="A CSV or TSV file with a column per variable.")],
    out: Annotated[
        Path | None,
        typer.Option(help="Write the network: .bif or .xml. For a log, .pomdp or .npz."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the graph: .png, .svg or .pdf.")] = None,
    structure: Annotated[
        Path | None, typer.Option(help="Keep this network's graph, and learn only its tables.")
    ] = None,
    prior: Annotated[
        float | None, typer.Option(help="The imaginary count added to each cell of each table.")
    ] = None,
    trees: Annotated[
        bool, typer.Option("--trees", help="Let parent states share a row of a table.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the result.")] = 0,
    header: Annotated[
        bool | None,
        typer.Option(help="Whether the first row names the columns.", rich_help_panel=_TABLE),
    ] = None,
    drop: Annotated[list[str] | None, _repeated("COLUMN", "Leave a column out.", _TABLE)] = None,
    bins: Annotated[
        list[str] | None, _repeated("COLUMN=N", "Cut numbers into N ranges.", _TABLE)
    ] = None,
    discrete: Annotated[
        list[str] | None, _repeated("COLUMN", "Make each of its numbers a state.", _TABLE)
    ] = None,
    literal: Annotated[
        list[str] | None, _repeated("COLUMN", "Take its labels as written, even NA.", _TABLE)
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="How often each row counts.", rich_help_panel=_TABLE),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(help="order (the default), or hill-climb.", rich_help_panel=_SEARCH),
    ] = None,
    score: Annotated[str | None, typer.Option(help="bdeu or mdl.", rich_help_panel=_SEARCH)] = None,
    require: Annotated[
        list[str] | None, _repeated("PARENT:CHILD", "An arc to have.", _SEARCH)
    ] = None,
    forbid: Annotated[
        list[str] | None, _repeated("PARENT:CHILD", "An arc not to have.", _SEARCH)
    ] = None,
    tier: Annotated[
        list[str] | None, _repeated("A,B,...", "A group that later tiers cannot cause.", _SEARCH)
    ] = None,
    max_parents: Annotated[
        int | None, typer.Option(help="The most parents of a variable.", rich_help_panel=_SEARCH)
    ] = None,
    hidden: Annotated[
        bool, typer.Option("--hidden", help="Invent hidden variables.", rich_help_panel=_SEARCH)
    ] = False,
    agent: Annotated[
        Path | None, typer.Option(help="Save the agent.", rich_help_panel=_LOG)
    ] = None,
    env: Annotated[
        str | None,
        typer.Option(help="The env whose spaces the agent is for.", rich_help_panel=_LOG),
    ] = None,
    states: Annotated[
        str | None, typer.Option(help="observed, hidden, or their number.", rich_help_panel=_LOG)
    ] = None,
    discount: Annotated[
        float | None, typer.Option(help="By default the env's, else 0.99.", rich_help_panel=_LOG)
    ] = None,
) -> None:
    """Learn a Bayes net from a table, or a model and an agent from a log of episodes."""
    from ..models.bayesnet.network import BayesNet, require_net_suffix
    from ..models.bayesnet.parameters import learn_parameters
    from ..models.bayesnet.structure import learn_structure

    _check_outputs(data, structure, out, plot, agent)
    searching = method or score or require or forbid or tier or hidden or max_parents is not None
    if holds_log(data, drop or []):
        if searching or structure or trees or bins or discrete or weights or prior is not None:
            raise ValueError(
                f"{data} is a log of episodes, so the options for tables do not apply. "
                "To treat it as a plain table, --drop its episode column."
            )
        learn_log(data, out, plot, agent, env, drop or [], states, discount, seed, literal or [])
        return
    if agent or env or states or discount is not None:
        raise ValueError(f"{data} is no log: that needs the columns episode, action and reward.")
    if structure and searching:
        raise ValueError("--structure fixes the graph, so the search's options do not apply.")
    if out:
        require_net_suffix(out)
    known = BayesNet.read(structure) if structure else None
    table = _read(data, header, drop or [], bins or [], discrete or [], literal or [], known)
    names = list(table.columns)
    if known:
        net = learn_parameters(
            known, table, prior=prior or 0.0, trees=trees, weights=weights, seed=seed
        )
    else:
        net = learn_structure(
            table,
            method=method or "order",
            score=score,
            required=[split_pair("--require PARENT:CHILD", a, ":", names) for a in require or []],
            forbidden=[split_pair("--forbid PARENT:CHILD", a, ":", names) for a in forbid or []],
            tiers=[[t] if t in names else list(map(str.strip, t.split(","))) for t in tier or []],
            max_parents=max_parents,
            hidden=hidden,
            trees=trees,
            prior=prior,
            weights=weights,
            seed=seed,
        )
    if out:
        net.write(out)
    if plot:
        net.plot(plot)
    _summarise(net, table, weights)
    written = ", ".join(str(path) for path in (out, plot) if path)
    typer.echo(f"Wrote {written}" if written else "To keep it, add --out net.bif --plot net.png")


def _check_outputs(
    data: Path, structure: Path | None, out: Path | None, plot: Path | None, agent: Path | None
) -> None:
    """Refuse a bad destination now, rather than after the search."""
    if plot:
        from ..models.bayesnet.drawing import require_picture_suffix

        require_picture_suffix(plot)
    results = [path.resolve() for path in (out, plot, agent) if path]
    if data.resolve() in results:
        raise ValueError(f"{data} is the data: write the results somewhere else.")
    if structure and structure.resolve() in results:
        raise ValueError(f"Writing to {structure} would lose its tables: choose another --out.")
    if len(set(results)) < len(results):
        raise ValueError("Give each result a file of its own.")


def _read(
    data: Path,
    header: bool | None,
    drop: list[str],
    bins: list[str],
    discrete: list[str],
    literal: list[str],
    known: "BayesNet | None",
) -> "pd.DataFrame":
    from ..models.errors import require_choice
    from ..models.tables.cells import first_row
    from ..models.tables.frame import read_table
    from ..models.tables.words import MISSING_WORDS, first_doubt

    counts = {}
    for text in bins:
        column, _, count = text.rpartition("=")
        if not (column and count.isdecimal()):
            raise ValueError(f"Expected --bins COLUMN=N, such as age=4; got {text!r}.")
        counts[column] = int(count)
    # A known network settles what its own states mean, such as NA or a dash.
    settled = {
        name: own
        for name, own in (known.states if known else {}).items()
        if (MISSING_WORDS.intersection(own) or first_doubt(own))
        and name in set(first_row(data)) - {*drop, *counts}
    }
    table = read_table(data, header, drop=drop, bins=counts, literal=[*literal, *settled])
    for name, own in settled.items():
        labels = table[name].cat
        table[name] = labels.add_categories([s for s in own if s not in labels.categories])
    for column in discrete:
        require_choice("column", column, list(table.columns))
    return table.astype(dict.fromkeys(discrete, "category"))


def _summarise(net: "BayesNet", table: "pd.DataFrame", weights: str | None) -> None:
    gaps = int(table.isna().to_numpy().sum())
    typer.echo(
        f"Read {len(table):,} rows of {table.shape[1]} columns, with {gaps:,} cells missing."
    )
    for name in net.order:
        parents = ", ".join(net.parents[name])
        states = ", ".join(net.states[name][:8]) + (", ..." if net.states[name][8:] else "")
        typer.echo(f"  {name}{' <- ' if parents else ''}{parents}  {{{states}}}")
    typer.echo(
        f"{len(net.arcs):,} arcs, {net.n_parameters:,} parameters, "
        f"description length {net.description_length(table, weights):,.3f} bits."
    )
    if (report := net.report) and (gaps or report.hidden):
        outcome = "converged" if report.converged else "stopped without converging"
        typer.echo(f"EM {outcome} after {report.iterations} iterations.")
        for name in report.hidden:
            typer.echo(f"{name} is hidden, with {len(net.states[name])} states.")
