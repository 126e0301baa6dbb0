"""Learning the tables of a given graph, by counting and by EM."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from beliefgym.models.bayesnet import factors
from beliefgym.models.bayesnet.dataset import Dataset, as_dataset
from beliefgym.models.bayesnet.learning.parameters import FitSettings, fit_tables, learn_parameters
from beliefgym.models.bayesnet.learning.structure import learn_structure
from beliefgym.models.bayesnet.network import BayesNet

from .example_nets import BLOCK_ARCS, BLOCK_COUNTS, blocks, mediated, random_net, with_gaps


def gappy_blocks():
    counts = {row: count for row, count in BLOCK_COUNTS.items() if count not in (3, 7)}
    return blocks(counts | {"??TT": 7, "FT?T": 3})


def test_block_lifting_under_the_given_tables():
    net = BayesNet(
        {name: ["T", "F"] for name in "GMBL"},
        {"G": ["B"], "M": ["B", "L"]},
        {
            "B": [0.95, 0.05],
            "L": [0.7, 0.3],
            "G": [[0.95, 0.05], [0.1, 0.9]],
            "M": [[[0.9, 0.1], [0.05, 0.95]], [[0, 1], [0, 1]]],
        },
    )
    data_bits = -net.log_likelihood(blocks()) / math.log(2)
    assert net.probability(dict.fromkeys("GMBL", "T")) == pytest.approx(0.569, abs=5e-4)
    assert data_bits == pytest.approx(190.955, abs=5e-4)
    assert net.n_parameters == 8
    assert net.description_length(blocks()) - data_bits == pytest.approx(26.58, abs=5e-3)


def test_block_lifting_tables_are_ratios_of_counts():
    net = learn_parameters(BLOCK_ARCS, blocks())
    assert (net.query("B")["T"], net.query("L")["T"]) == pytest.approx((0.94, 0.68))
    assert net.query("M", {"B": "T", "L": "F"})["T"] == pytest.approx(1 / 30)
    assert -net.log_likelihood(blocks()) / math.log(2) == pytest.approx(189.563, abs=5e-4)


def test_em_reaches_the_fixed_point_of_listing_every_completion():
    rows = gappy_blocks()
    net = learn_parameters(BLOCK_ARCS, rows, tolerance=1e-14)
    completions = []
    for _, row in rows.iterrows():
        options = [["T", "F"] if cell == "?" else [cell] for cell in row]
        filled = [dict(zip("GMBL", cells, strict=True)) for cells in itertools.product(*options)]
        chances = np.array([net.probability(each) for each in filled])
        completions += [f | {"w": w} for f, w in zip(filled, chances / chances.sum(), strict=True)]
    recounted = learn_parameters(BLOCK_ARCS, pd.DataFrame(completions), weights="w")
    np.testing.assert_allclose(recounted.values, net.values, atol=1e-6)
    assert net.report.converged
    assert net.report.objective[-1] == pytest.approx(net.log_likelihood(rows))


@pytest.mark.parametrize("seed", range(6))
def test_the_objective_of_em_never_falls(seed):
    true = random_net(seed)
    rows = with_gaps(true.sample(300, seed), 0.4).drop(columns="v2")
    options = {"prior": seed % 2, "trees": seed > 3, "restarts": 2, "max_iterations": 40}
    report = learn_parameters(true.arcs, rows, hidden={"v2": 2}, seed=seed, **options).report
    assert report.iterations > 3
    assert np.diff(report.objective).min() > -1e-9
    assert (len(report.restarts), report.hidden) == (2, ("v2",))


@pytest.mark.parametrize("options", [{}, {"prior": 0.5}, {"trees": True}])
@pytest.mark.slow
def test_compiled_em_takes_the_same_steps(options):
    true = random_net(1)
    rows = true.sample(300, 0).assign(constant=0)
    gappy = ["v2", "v5", "constant"]
    rows[gappy] = with_gaps(rows[gappy], 0.6)
    data, parents = as_dataset(rows), true.parents | {"constant": ["v5"]}
    plain, compiled = (
        fit_tables(data, parents, settings, np.random.default_rng(0))
        for settings in (
            FitSettings(max_iterations=8, compiled=c, **options) for c in (False, True)
        )
    )
    assert compiled.report.objective == pytest.approx(plain.report.objective)
    assert compiled.report.iterations > 3
    np.testing.assert_allclose(compiled.values, plain.values, atol=1e-8)


def test_em_says_when_it_has_not_converged():
    rows = with_gaps(random_net(0).sample(300, 0), 0.5)
    report = learn_parameters(random_net(0), rows, max_iterations=2).report
    assert (report.converged, report.iterations) == (False, 2)


def test_a_declared_hidden_variable_is_recovered():
    true = mediated()
    rows = true.sample(20_000, 0).drop(columns="h")
    net = learn_parameters(true.arcs, rows, hidden={"h": 2})
    assert net.log_likelihood(rows) > true.log_likelihood(rows)
    np.testing.assert_allclose(np.sort(net.tables["x"][:, 0]), [0.15, 0.9], atol=0.02)


def test_priors_and_unseen_parents():
    rows = pd.DataFrame([[0, 0, 1], [0, 1, 1], [1, 0, 0]], columns=list("ABC"))
    arcs = [("A", "C"), ("B", "C")]
    assert learn_parameters(arcs, rows).tables["C"][1].tolist() == [[1, 0], [0.5, 0.5]]
    assert learn_parameters(arcs, rows, prior=1).tables["A"].tolist() == [0.6, 0.4]
    table = learn_parameters(arcs, rows, prior={"C": [3, 1]}).tables["C"]
    assert table[1].tolist() == [[0.8, 0.2], [0.75, 0.25]]


@pytest.mark.parametrize("rows", [blocks(), gappy_blocks()])
def test_a_weight_counts_as_so_many_rows(rows):
    counted = rows.value_counts().reset_index()
    weighted = learn_parameters(BLOCK_ARCS, counted, weights="count")
    np.testing.assert_allclose(weighted.values, learn_parameters(BLOCK_ARCS, rows).values)
    assert learn_structure(counted, weights="count").arcs == learn_structure(rows).arcs


def test_counting_in_blocks_equals_counting_row_by_row():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 5, 20).tolist()
    families = [[*rng.permutation(v)[:3].tolist(), v] for v in range(20)]
    data = Dataset(
        {f"v{v}": size for v, size in enumerate(sizes)},
        rng.integers(-1, sizes, (700, 20)),
        rng.exponential(size=700),
    )
    tables = np.arange(1, 20)
    layout = factors.lay_out(sizes, families)
    expected = [np.zeros([sizes[v] for v in family]) for family in families]
    for (row, weight), table in itertools.product(
        zip(data.codes, data.weights, strict=True), tables
    ):
        if (cell := row[families[table]]).min() >= 0:
            expected[table][tuple(cell)] += weight
    counts = factors.count_entries(layout, tables, data.codes.T, data.weights)
    np.testing.assert_allclose(counts, np.concatenate(expected, axis=None))
