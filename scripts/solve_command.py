"""`beliefgym solve`: the optimum of a world or a model file, and a policy that earns it."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .output import results_folder

if TYPE_CHECKING:
    from ..models.solvers.mdp.solve import MDPSolution
    from ..models.solvers.pomdp.solution import Bounds, POMDPSolution
    from ..models.tabular.base import TabularModel
    from ..models.tabular.pomdp import POMDP

_AGENT_FILE = "agent.npz"  # The policy, as an agent.
_ALPHA_FILE = "policy.alpha"  # The alpha vectors, in pomdp-solve's format.
_BOUNDS_FILE = "bounds.png"  # Both bounds over time.
_CERTIFICATE_FILE = "certificate.npz"  # The proof of the bounds, for `verify`.
_GRAPH_FILE = "policy_graph.png"  # The finite-state controller.
_VALUES_FILE = "values.csv"  # An MDP's values and actions.
# The time limit where the user gives no budget. It is short, since someone is waiting.
_DEFAULT_COMMAND_SECONDS = 10.0
# An MDP's values are printed if they fit on a screen. They are always in the file.
_MAX_PRINTED_VALUES = 30
# No .alpha file is written with more numbers than this, which take about a gigabyte as text.
_MOST_ALPHA_NUMBERS = 50_000_000

BINNED_READINGS_NOTE = (
    "The model's real readings are put in bins, and these bounds are for the binned model. A "
    "policy that uses the readings themselves may earn more than the upper bound."
)
# With more vectors, the policy graph is slow to work out and unlikely to be small enough to draw.
_MAX_TRACED_VECTORS = 2000


def solve(
    world: Annotated[
        str,
        typer.Argument(
            metavar="ENV_OR_FILE", help="An env id or a model file, with optional ':option=value'."
        ),
    ],
    precision: Annotated[
        float | None,
        typer.Option(help="How close is close enough. By default 0.001, or 1e-6 for an MDP."),
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(help="Seconds for a POMDP: by default 10. 'inf' for no limit.")
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(help="For a POMDP, a budget that repeats exactly; 1,000 is ~1 s.")
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(help="The number of steps. By default, no limit.")
    ] = None,
    discount: Annotated[float | None, typer.Option(help="By default, the model's.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder for the results. By default, a new one here.")
    ] = None,
) -> None:
    """Bound the best value that any agent can reach, and save a policy. Ctrl-C stops early."""
    from ..agents.comparison.building import resolve_env
    from ..agents.comparison.specs import parse_spec
    from ..envs.inspection import is_unaltered, model_of
    from ..models.discrete import DiscreteModel, tables_of
    from ..models.solvers.mdp.solve import solve_mdp
    from ..models.solvers.pomdp.solve import solve_pomdp
    from ..models.tabular.pomdp import POMDP

    env = resolve_env(world)
    found = model_of(env)
    if found is None:
        raise ValueError(f"{world} has no model to solve. Train an agent on it with `compare`.")
    model = tables_of(found)
    names = (_AGENT_FILE, _ALPHA_FILE, _BOUNDS_FILE, _GRAPH_FILE, _VALUES_FILE, _CERTIFICATE_FILE)
    folder = results_folder(out, f"{Path(parse_spec(world).name).stem}-solved", names)
    typer.echo(f"{model!r}" + (f" at discount {discount:g}" if discount is not None else ""))
    if not isinstance(found, DiscreteModel):
        typer.echo(BINNED_READINGS_NOTE)
    if not is_unaltered(env):
        typer.echo("The env's wrappers are left out: these values are those of the model inside.")
    if isinstance(model, POMDP):
        with _progress() as progress:
            solution = solve_pomdp(
                model,
                precision,
                _DEFAULT_COMMAND_SECONDS
                if time_limit is None and iterations is None
                else time_limit,
                iterations=iterations,
                horizon=horizon,
                discount=discount,
                progress=progress,
            )
        _report_bounds(solution, horizon)
        _save_agent("point-based", env, discount, folder, policy=solution.policy)
        _write_policy(solution, model, folder)
        _certify(solution, model, folder)
    else:
        if time_limit is not None or iterations is not None:
            raise ValueError(
                "--time-limit and --iterations are for POMDPs; an MDP is solved in full."
            )
        values = solve_mdp(model, precision, horizon=horizon, discount=discount)
        _report_values(values, model, folder)
        # With a horizon the policy changes from step to step, which a table cannot hold.
        if horizon is None:
            _save_agent("memoryless", env, discount, folder, table=values.policy)
        _certify(values, model, folder)
    typer.echo(f"Wrote to {folder}: {', '.join(n for n in names if (folder / n).exists())}")


def _save_agent(name: str, env: Any, discount: float | None, folder: Path, **options: Any) -> None:
    """Save the agent `name` for `env` and `discount`, made with `options`, in `folder`."""
    from ..agents.factory import make_agent
    from ..models.errors import UnsuitableError

    try:
        make_agent(name, env, discount=discount, **options).save(folder / _AGENT_FILE)
    except UnsuitableError as error:
        typer.echo(f"No {_AGENT_FILE}: {error}")


def _certify(solution: "MDPSolution | POMDPSolution", model: "TabularModel", folder: Path) -> None:
    """Write the certificate, and say so if it proves less than was printed, or is left out."""
    from ..models.certificates.writer import write_certificate
    from ..models.errors import UnsuitableError

    try:
        lower, _ = write_certificate(model, solution, folder / _CERTIFICATE_FILE)
    except UnsuitableError as error:
        typer.echo(f"No {_CERTIFICATE_FILE}: {error}")
        return
    if f"{lower:.9g}" != f"{getattr(solution, 'lower', lower):.9g}":
        typer.echo(f"At discount 1, the certificate proves a lower bound of only {lower:.9g}.")


@contextmanager
def _progress() -> Iterator[Callable[["Bounds"], None]]:
    """A line that is rewritten in a terminal; in a log, a new one each time the seconds double."""
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False)
    due = 1.0
    with console.status("preparing") as status:

        def show(bounds: "Bounds") -> None:
            nonlocal due
            line = f"{bounds.seconds:5.1f} s   {bounds.lower:.6g} to {bounds.upper:.6g}"
            status.update(line)
            if not console.is_terminal and bounds.seconds >= due:
                console.print(line)
                due = 2 * bounds.seconds

        yield show


def _report_bounds(solution: "POMDPSolution", horizon: int | None) -> None:
    """Print a POMDP's bounds, and why the search stopped."""
    last = solution.history[-1]
    steps = f" over {horizon:,} steps" if horizon else ""
    typer.echo(f"The optimal value at the start{steps}:")
    typer.echo(f"  lower  {solution.lower:.9g}  (the policy earns at least this)")
    typer.echo(f"  upper  {solution.upper:.9g}  (no policy earns more)")
    typer.echo(f"  gap    {solution.gap:.3g}")
    typer.echo(
        f"Stopped by {solution.stopped_by} after {last.seconds:.2f} s and {last.iterations:,} "
        f"iterations, with {len(solution.policy):,} vectors."
    )


def _write_policy(solution: "POMDPSolution", model: "POMDP", folder: Path) -> None:
    """Write the alpha vectors and the plots, or say why one is left out."""
    from ..models.plotting.policies import MAX_DRAWN_POLICY_NODES, draw_policy_graph
    from .solve_plots import plot_bounds

    policy = solution.policy
    if (policy.steps == 0).sum() * policy.n_states <= _MOST_ALPHA_NUMBERS:
        policy.write_alpha(folder / _ALPHA_FILE)
    else:
        typer.echo(f"No {_ALPHA_FILE}: it would hold over {_MOST_ALPHA_NUMBERS:,} numbers.")
    plot_bounds(solution.history, folder / _BOUNDS_FILE)
    if len(policy) <= _MAX_TRACED_VECTORS and len(solution.graph.actions) <= MAX_DRAWN_POLICY_NODES:
        draw_policy_graph(solution.graph, model, folder / _GRAPH_FILE)
    else:
        typer.echo(f"No {_GRAPH_FILE}: the policy is too large to draw.")


def _printable(name: str) -> str:
    """Escape what standard output cannot encode, so that names stay distinct and in line."""
    encoding = sys.stdout.encoding or "utf-8"
    return name.encode(encoding, "backslashreplace").decode(encoding)


def _report_values(solution: "MDPSolution", model: "TabularModel", folder: Path) -> None:
    """Print an MDP's values and actions, and write them as CSV."""
    from ..models.io.files import escape_formula, write_text

    has_horizon = solution.values_to_go is not None
    header = ("state", "value", "first action" if has_horizon else "action")
    actions = [*model.action_names, ""]
    chosen = solution.policy.copy()
    chosen[model.terminal] = -1
    rows = list(zip(model.state_names, solution.values.tolist(), chosen.tolist(), strict=True))
    if len(rows) <= _MAX_PRINTED_VALUES:
        shown = [(_printable(name), value, _printable(actions[a])) for name, value, a in rows]
        width = max(len(name) for name, *_ in (header, *shown))
        typer.echo(f"{header[0]:{width}}  {header[1]:>12}  {header[2]}")
        for name, value, action in shown:
            typer.echo(f"{name:{width}}  {value:12.6f}  {action or '(the end)'}")
    value = model.start @ solution.values
    typer.echo(f"The optimal value at the start: {value:.9g}, within {solution.error:.2g}")
    typer.echo(f"  lower  {value - solution.error:.9g}\n  upper  {value + solution.error:.9g}")
    text = io.StringIO()
    safe = [escape_formula(action) for action in actions]
    csv.writer(text).writerows([header, *((escape_formula(n), v, safe[a]) for n, v, a in rows)])
    write_text(folder / _VALUES_FILE, text.getvalue())
