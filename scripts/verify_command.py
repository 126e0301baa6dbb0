"""`beliefgym verify`: check a certificate against a model, and say what it proves."""

from pathlib import Path
from typing import Annotated

import typer

from .solve_command import BINNED_READINGS_NOTE


def verify(
    world: Annotated[
        str,
        typer.Argument(
            metavar="ENV_OR_FILE", help="An env id or a model file, as it was given to `solve`."
        ),
    ],
    certificate: Annotated[Path, typer.Argument(help="The certificate.npz that `solve` wrote.")],
) -> None:
    """Check the bounds that `solve` found, with no use of the solver."""
    from ..agents.comparison.building import resolve_env
    from ..envs.inspection import model_of
    from ..models.certificates.verify import MAX_EXPECTED_STEPS, verify_certificate
    from ..models.discrete import DiscreteModel, tables_of

    found = model_of(resolve_env(world))
    if found is None:
        raise ValueError(f"{world} has no model to check a certificate against.")
    model = tables_of(found)
    proven = verify_certificate(model, certificate)
    steps = f"over {proven.horizon:,} steps" if proven.horizon else "with no horizon"
    typer.echo(repr(model))
    if not isinstance(found, DiscreteModel):
        typer.echo(BINNED_READINGS_NOTE)
    typer.echo(
        f"Proven for the return from the start, at discount {proven.discount:.15g}, {steps}:"
    )
    typer.echo(f"  lower  {proven.lower:.9g}  (some policy earns at least this)")
    typer.echo(f"  upper  {proven.upper:.9g}  (no policy earns more)")
    round_off = f"Round-off can move either bound by at most {proven.round_off:.1e}"
    if proven.discount == 1 and proven.horizon is None:
        typer.echo(f"{round_off} for each step of an episode.")
        typer.echo(
            "The upper bound covers the policies that always expect to end the episode within "
            f"{MAX_EXPECTED_STEPS:,} steps."
        )
    else:
        typer.echo(f"{round_off}.")
