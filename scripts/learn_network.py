"""`beliefgym learn`, for a plain table: learn a Bayes net over its columns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from .query_command import split_pair

if TYPE_CHECKING:
    import pandas as pd

    from ..models.bayesnet.network import BayesNet

# The summary lists this many states of a variable, which usually fit on one line.
_MAX_PRINTED_STATES = 8
# So many examples show what kind of name another program may refuse.
_MAX_PRINTED_NAMES = 3


@dataclass(frozen=True)
class TableArguments:
    """The table's file, and the options that say how to read it, whether or not it is a log."""

    path: Path
    header: bool | None
    drop: list[str]
    literal: list[str]


@dataclass(frozen=True)
class StructureArguments:
    """The options of the search for a graph, as they were typed."""

    method: str | None
    score: str | None
    require: list[str]
    forbid: list[str]
    tier: list[str]
    max_parents: int | None
    hidden: bool

    def any_given(self) -> bool:
        """Whether the user gave any of these options."""
        constrained = self.require or self.forbid or self.tier or self.max_parents is not None
        return bool(self.method or self.score or self.hidden or constrained)


@dataclass(frozen=True)
class NetworkArguments:
    """The options of `beliefgym learn` that only a Bayes net takes, as they were typed."""

    structure: Path | None
    prior: float | None
    trees: bool
    bins: list[str]
    discrete: list[str]
    weights: str | None
    search: StructureArguments

    def any_given(self) -> bool:
        """Whether the user gave any of these options."""
        for_columns = self.bins or self.discrete or self.weights
        for_parameters = self.structure or self.trees or self.prior is not None
        return bool(for_columns or for_parameters or self.search.any_given())


def learn_network(
    data: TableArguments,
    arguments: NetworkArguments,
    out: Path | None,
    plot: Path | None,
    seed: int,
) -> None:
    """Learn a Bayes net from the table, write what was asked for, and print a summary.

    Args:
        data: the table, and how to read it.
        arguments: the options that only a Bayes net takes.
        out: where to write the network, if anywhere.
        plot: where to draw its graph, if anywhere.
        seed: fixes the result.
    """
    from ..models.bayesnet.learning.parameters import learn_parameters
    from ..models.bayesnet.network import read_structure
    from ..models.io.network_files import require_net_suffix

    if arguments.structure and arguments.search.any_given():
        raise ValueError("--structure fixes the graph, so the search's options do not apply.")
    if out:
        require_net_suffix(out)
    known = read_structure(arguments.structure) if arguments.structure else None
    table = _read_table(data, arguments, known)
    if known:
        net = learn_parameters(
            known,
            table,
            prior=arguments.prior or 0.0,
            trees=arguments.trees,
            weights=arguments.weights,
            seed=seed,
        )
    else:
        net = _search_for_structure(table, arguments, seed)
    if out:
        net.write(out)
    if plot:
        net.plot(plot)
    _print_summary(net, table, arguments.weights)
    if out and out.suffix.lower() == ".bif":
        _name_unportable(net)
    written = ", ".join(str(path) for path in (out, plot) if path)
    typer.echo(f"Wrote {written}" if written else "To keep it, add --out net.bif --plot net.png")


def _search_for_structure(
    table: "pd.DataFrame", arguments: NetworkArguments, seed: int
) -> "BayesNet":
    from ..models.bayesnet.learning.structure import learn_structure

    search = arguments.search
    names = list(table.columns)
    # A column's own name may hold a comma.
    tiers = [
        [tier] if tier in names else [name.strip() for name in tier.split(",")]
        for tier in search.tier
    ]
    return learn_structure(
        table,
        method=search.method or "order",
        score=search.score,
        required=[split_pair("--require PARENT:CHILD", arc, ":", names) for arc in search.require],
        forbidden=[split_pair("--forbid PARENT:CHILD", arc, ":", names) for arc in search.forbid],
        tiers=tiers,
        max_parents=search.max_parents,
        hidden=search.hidden,
        trees=arguments.trees,
        prior=arguments.prior,
        weights=arguments.weights,
        seed=seed,
    )


def _bin_counts(texts: list[str]) -> dict[str, int]:
    """Parse each `COLUMN=N` of `--bins`."""
    counts = {}
    for text in texts:
        column, _, count = text.rpartition("=")
        if not (column and count.isdecimal()):
            raise ValueError(f"Expected --bins COLUMN=N, such as age=4; got {text!r}.")
        counts[column] = int(count)
    return counts


def _read_table(
    data: TableArguments, arguments: NetworkArguments, known: "BayesNet | None"
) -> "pd.DataFrame":
    """Read the table. `known` is the network that `--structure` names, if any."""
    from ..models.io.tables.frame import read_table
    from ..models.io.tables.sources import first_row
    from ..models.io.tables.words import MISSING_WORDS, find_doubtful_label
    from ..models.numerics.checks import require_choice

    bins = _bin_counts(arguments.bins)
    # A cell such as NA or a dash is no gap where the known network has a state of that name.
    declared = {
        name: states
        for name, states in (known.states if known else {}).items()
        if (MISSING_WORDS.intersection(states) or find_doubtful_label(states))
        and name in set(first_row(data.path)) - {*data.drop, *bins}
    }
    literal = [*data.literal, *declared]
    table = read_table(data.path, data.header, drop=data.drop, bins=bins, literal=literal)
    for name, states in declared.items():
        column = table[name].cat
        unseen = [state for state in states if state not in column.categories]
        table[name] = column.add_categories(unseen)
    for name in arguments.discrete:
        require_choice("column", name, list(table.columns))
    return table.astype(dict.fromkeys(arguments.discrete, "category"))


def _name_unportable(net: "BayesNet") -> None:
    from ..models.io.bif_writer import unportable_names

    if names := unportable_names(net.states):
        examples = ", ".join(map(repr, names[:_MAX_PRINTED_NAMES]))
        typer.echo(
            f"Other programs may refuse names such as {examples} in a .bif file. "
            "With --out net.xml they can read them."
        )


def _print_summary(net: "BayesNet", table: "pd.DataFrame", weights: str | None) -> None:
    gaps = int(table.isna().to_numpy().sum())
    typer.echo(
        f"Read {len(table):,} rows of {table.shape[1]} columns, with {gaps:,} cells missing."
    )
    for name in net.order:
        parents = ", ".join(net.parents[name])
        states = ", ".join(net.states[name][:_MAX_PRINTED_STATES])
        if len(net.states[name]) > _MAX_PRINTED_STATES:
            states += ", ..."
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
