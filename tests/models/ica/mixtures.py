"""Mixtures of known sources, and a measure of how well they were recovered."""

import numpy as np

SOURCES = {
    "laplace": lambda rng, n: rng.laplace(size=n),
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "two-valued": lambda rng, n: rng.integers(0, 2, n),
    "no kurtosis": lambda rng, n: rng.random(n) < 0.21,
    "skewed": lambda rng, n: rng.exponential(size=n),
    "spikes": lambda rng, n: (rng.random(n) < 0.02) * rng.normal(size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "tone": lambda rng, n: np.sin(rng.uniform(0.1, 1) * np.arange(n)),
}


def mixture(kinds=("laplace", "uniform", "skewed"), n=4000, seed=0):
    rng = np.random.default_rng(seed)
    sources = np.column_stack([SOURCES[kind](rng, n) for kind in kinds]).astype(float)
    sources /= sources.std(axis=0)
    return sources, sources @ rng.normal(size=(len(kinds), len(kinds))) + 3


def recovery(sources, found):
    """The worst source's correlation with its closest component."""
    count = sources.shape[1]
    return np.abs(np.corrcoef(sources.T, found.T)[:count, count:]).max(axis=1).min()
