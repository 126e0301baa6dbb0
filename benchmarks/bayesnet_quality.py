"""How good the learned Bayes nets are. Prints the tables of docs/bayes-nets.md.

python benchmarks/bayesnet_quality.py [graphs] [gaps] [hidden] [votes]
"""

import sys

import numpy as np
from bench_bayesnet import agrum_search, network, shuffled_sample
from harness import DATA

from beliefgym.models import BayesNet, compare_graphs, learn_structure, read_table

SEARCHES = {
    "default": lambda table: learn_structure(table).arcs,
    "hill climbing": lambda table: learn_structure(table, method="hill-climb").arcs,
    "pyAgrum MIIC": lambda table: agrum_search(table, "miic")(),
}


def _recovery(name, search, missing=0.0):
    true = network(name)
    tables = (shuffled_sample(true, 10_000, seed, missing) for seed in range(10))
    differences = [compare_graphs(SEARCHES[search](table), true.arcs) for table in tables]
    distances = [difference.distance for difference in differences]
    kinds = np.median([list(map(len, difference)) for difference in differences], axis=0)
    spread = f"{np.median(distances):g} ({min(distances)} to {max(distances)})"
    print(name, f"{missing:.0%}", search, spread, *(f"{k:g}" for k in kinds), sep=" | ", flush=True)


def graphs():
    print("network | missing cells | search | distance | missing arcs | extra | misdirected")
    for name in ("alarm", "insurance", "child", "hepar2"):
        for search in SEARCHES:
            _recovery(name, search)


def gaps():
    _recovery("alarm", "default", missing=0.2)


def hidden():
    """Three causes, a hidden variable and three effects, with random tables; then no hidden one."""
    saved = []
    for seed in range(10):
        generator = np.random.default_rng(seed)
        tables = {name: generator.dirichlet([8, 8]) for name in "abc"}
        tables["h"] = generator.dirichlet([0.5, 0.5], (2, 2, 2))
        tables |= {v: 0.7 * np.eye(2) + 0.3 * generator.dirichlet([2, 2], 2) for v in "xyz"}
        parents = {"h": list("abc")} | {name: ["h"] for name in "xyz"}
        table = BayesNet(dict.fromkeys(tables, 2), parents, tables).sample(10_000, generator)
        table = table.drop(columns="h")
        net, plain = (learn_structure(table, hidden=h, score="mdl", prior=0) for h in (True, False))
        if net.report.hidden:
            saved.append(round(plain.description_length(table) - net.description_length(table)))
    print(
        f"a hidden cause: invented in {len(saved)} of 10; bits saved: {sorted(saved)}", flush=True
    )
    for name in ("asia", "cancer", "sachs", "child", "alarm", "insurance"):
        tables = (shuffled_sample(network(name), 10_000, seed) for seed in range(2))
        invented = [len(learn_structure(table, hidden=True).report.hidden) for table in tables]
        print(f"{name}, which has none: invented {invented}", flush=True)


def votes():
    table = read_table(DATA / "tables" / "house-votes-84-with-header.csv")
    folds = np.random.default_rng(0).permutation(len(table)) % 10
    for label, usable in (("every row", table), ("complete rows", table.dropna())):
        total = sum(
            learn_structure(usable[folds[usable.index] != fold]).log_likelihood(
                table[folds == fold]
            )
            for fold in range(10)
        )
        print(f"house votes, {label} ({len(usable)}): {total / len(table):.3f} nats a held-out row")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (graphs, gaps, hidden, votes)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
