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


def other_formats():
    """Calamine, in Rust, is the fastest of pandas' engines for workbooks."""
    alarm, rng = BayesNet.read(DATA / "bif" / "alarm.bif"), np.random.default_rng(0)
    formats = (
        (".parquet", "to_parquet", "pandas", pd.read_parquet, (500, 200_000)),
        (".xlsx", "to_excel", "calamine", partial(pd.read_excel, engine="calamine"), (100, 5000)),
    )
    with tempfile.TemporaryDirectory() as folder:
        for suffix, writer, peer, read, sizes in formats:
            for rows in sizes:
                numbers = pd.DataFrame(rng.normal(size=(rows, 6)).round(4)).add_prefix("x")
                table = numbers.join(
                    alarm.sample(rows, 0)[["CVP", "BP", "HR", "PAP", "SAO2", "CO"]]
                )
                getattr(table, writer)(path := Path(folder, f"table{suffix}"), index=False)
                assert read_table(path).astype(object).equals(table.astype(object))
                ours, theirs = (best_time(partial(each, path), 2) for each in (read_table, read))
                job = f"read_table, {suffix}, {rows:,} rows of 6 numbers and 6 labels"
                yield Row(job, ours, "file", peer, theirs)


BENCHMARKS = [reading, other_formats]
