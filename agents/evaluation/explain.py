"""`explain`, which finds the decisions in which an agent loses its return."""

from contextlib import ExitStack
from typing import Any, cast

import numpy as np
import pandas as pd

from ...envs.inspection import model_of
from ...models.discrete import DiscreteModel
from ...models.errors import UnsuitableError
from ...models.numerics.checks import require_count
from ...models.solvers.reference import reference_values
from ..base import require_fit
from .advantages.choice import value_function_of
from .advantages.decomposition import ReturnDecomposition
from .advantages.mistakes import MISTAKE_COLUMNS, MistakeTally
from .advantages.values import ValueFunction
from .decision_log import DecisionLog
from .env_batches import env_maker, make_temporary
from .evaluate import DEFAULT_HORIZON, discount_and_limit, evaluate
from .scores import standard_error

MAX_EXPLAINED_EPISODES = 100_000
"""Every mistake is kept until the table is made, at about 80 bytes each. It is a round number."""

OTHER_DECISIONS = "all other decisions"
"""The situation of the table's last row."""

_EXPLANATION_WORK = 2e6
"""The multiplications for valuing one decision, which take about 50 microseconds."""


def explain(
    agent: Any,
    env: Any,
    episodes: int = 1000,
    seed: int = 0,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    deterministic: bool = True,
) -> pd.DataFrame:
    """Find the situations in which an agent falls short of the optimum, and what each costs.

    Each decision is priced with the solver's values, so the env needs a model with tables.

    Args:
        agent: any object with SB3's `predict`.
        env, episodes, seed, discount, horizon, deterministic: as for `evaluate`, whose episodes
            these are.

    Returns:
        A row for each action that was a mistake in a situation, the costliest first, and a last
        row for all other decisions. docs/explaining.md describes the columns. The column `cost`
        adds up to the regret, within the solver's gap. The table's `attrs` hold that sum as
        "regret", its standard error as "regret_error", the value that it is measured from as
        "optimum_low", and the upper bound on the optimum as "optimum_high".

    Raises:
        UnsuitableError: if the env has no model that the solver can take.
    """
    episodes = require_count("episodes", episodes, most=MAX_EXPLAINED_EPISODES)
    make = env_maker(env)
    with ExitStack() as cleanup:
        example = make_temporary(make, cleanup) if make else env
        require_fit(agent, example)
        values = values_for_mistakes(example, discount, horizon)
        model = cast(DiscreteModel, model_of(example))

    discount, horizon = values.discount, values.horizon
    tally = MistakeTally(model, values, episodes)
    parts = ReturnDecomposition(values, episodes, tally)
    limits: dict[str, Any] = {"discount": discount, "horizon": horizon}
    log = DecisionLog(episodes, parts.add)
    evaluate(agent, env, episodes, seed, deterministic=deterministic, log=log, **limits)

    known = reference_values(model, discount, horizon)
    # The values' own start differs from the lower bound if they do not know the time limit.
    optimum = values.start_value if known.lower is None else known.lower
    regret = optimum - values.start_value + float(parts.costs.mean())
    rows = tally.table().to_dict("records")
    rest = regret - sum(row["cost"] for row in rows)
    rows.append(
        {"situation": OTHER_DECISIONS, "last_seen": "", "action": "", "better": "", "cost": rest}
    )
    table = pd.DataFrame(rows, columns=MISTAKE_COLUMNS)
    table = table.astype({"episode": "Int64", "step": "Int64"})
    table.attrs = {
        "regret": regret,
        "regret_error": standard_error(parts.costs),
        "optimum_low": optimum,
        "optimum_high": np.nan if known.upper is None else known.upper,
    }
    return table


def values_for_mistakes(
    env: Any, discount: float | None = None, horizon: int | None = None
) -> ValueFunction:
    """Find the values with which `explain` and the viewer price decisions.

    Args:
        env: an env, a vector env or an SB3 `VecEnv`.
        discount, horizon: as for `evaluate`.

    Returns:
        The solver's values for the env's model.

    Raises:
        UnsuitableError: if the env has no model that the solver can take.
    """
    discount, limit = discount_and_limit(env, discount, horizon)
    try:
        return value_function_of(env, discount, limit or DEFAULT_HORIZON, _EXPLANATION_WORK)
    except UnsuitableError as error:
        raise UnsuitableError(
            f"Mistakes are found by solving the env's model, but {error}."
        ) from None
