"""Small Bayes nets and tables of rows to learn from."""

import numpy as np
import pandas as pd

from beliefgym.models.bayesnet.network import BayesNet

BLOCK_ARCS = [("B", "G"), ("B", "M"), ("L", "M")]
BLOCK_COUNTS = {
    "TTTT": 54,
    "TTTF": 1,
    "TFTT": 7,
    "TFTF": 27,
    "FTTT": 3,
    "FFTF": 2,
    "FFFT": 4,
    "FFFF": 2,
}


def blocks(counts=BLOCK_COUNTS):
    rows = [list(row) for row, count in counts.items() for _ in range(count)]
    return pd.DataFrame(rows, columns=list("GMBL"))


def random_net(seed, count=8):
    generator = np.random.default_rng(seed)
    names = [f"v{i}" for i in range(count)]
    parents = {v: generator.permutation(names[:i])[:2].tolist() for i, v in enumerate(names)}
    tables = {v: generator.dirichlet([0.5] * 3, [3] * len(parents[v])) for v in names}
    return BayesNet(dict.fromkeys(names, 3), parents, tables | {"v0": [0.3, 0.3, 0.4]})


def with_gaps(rows, share):
    return rows.mask(np.random.default_rng(0).random(rows.shape) < share)


def mediated():
    """Three causes feed h, which feeds three effects."""
    chance = np.array([0.02, 0.1, 0.2, 0.8, 0.3, 0.85, 0.9, 0.98]).reshape(2, 2, 2)
    tables = {name: [0.5, 0.5] for name in "abc"} | {"h": np.stack([1 - chance, chance], axis=-1)}
    tables |= {name: [[0.9, 0.1], [0.15, 0.85]] for name in "xyz"}
    return BayesNet(
        dict.fromkeys(tables, 2), {"h": list("abc")} | dict.fromkeys("xyz", "h"), tables
    )
