"""The options that `play` and `explain` share, so that `play` can replay what `explain` found."""

from typing import Annotated

import typer

DEFAULT_STEPS = 20_000
"""A learner's experience unless another is asked for, as in a study."""

WorldOption = Annotated[
    str | None, typer.Option(help="Which of a study's worlds. By default, its first.")
]
StepsOption = Annotated[
    int, typer.Option(min=0, help="Steps of experience for an agent that must learn first.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="The seed of the agents and of the episodes.")]
