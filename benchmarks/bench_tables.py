"""`read_table` beside pandas, which is told which columns are categories."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, Row, best_time

from beliefgym.models import BayesNet, read_table


def tables():
    """Each table's description, its contents, and how it is saved."""
    alarm, rng = BayesNet.read(DATA / "bif" / "alarm.bif"), np.random.default_rng(0)
    for rows in (500, 100_000):
        yield f"{rows:,} rows of ALARM", alarm.sample(rows, 0), {}
    numbers = pd.DataFrame(rng.normal(size=(200_000, 8))).add_prefix("x")
    yield "200,000 rows of 8 numbers", numbers, {}
    gaps = numbers.round(4).mask(rng.random(numbers.shape) < 0.2)
    yield "the same, rounded, with gaps and decimal commas", gaps, {"sep": ";", "decimal": ","}
    survey = (
        numbers[["x0"]]
        .round(3)
        .assign(
            number=numbers.index,
            city=pd.Categorical(rng.choice(["Paris, Texas", "Köln", "New York"], len(numbers))),
            customer=pd.Categorical([f"c{n}" for n in rng.integers(5000, size=len(numbers))]),
        )
    )
    yield "200,000 rows of numbers, names and quotes", survey, {}
    yield (
        "10,000 rows of 400 digits",
        pd.DataFrame(rng.integers(3, size=(10_000, 400))).add_prefix("v"),
        {},
    )


def reading():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table, form in tables():
            table.to_csv(path, index=False, **form)
            kinds = dict.fromkeys(table.select_dtypes("category"), "category")
            ours, theirs = (
                partial(read_table, path),
                partial(pd.read_csv, path, dtype=kinds or None, **form),
            )
            assert ours().astype(object).equals(table.astype(object))
            yield Row(f"read_table, {name}", best_time(ours), "file", "pandas", best_time(theirs))


BENCHMARKS = [reading]
