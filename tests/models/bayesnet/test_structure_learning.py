"""Learning the graph of a Bayes net: its scores, searches, constraints and hidden variables."""

import contextlib
import itertools
import math
import os
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, xlogy

from beliefgym.models.bayesnet import factors
from beliefgym.models.bayesnet.dataset import Dataset, as_dataset
from beliefgym.models.bayesnet.graph import compare_graphs
from beliefgym.models.bayesnet.inference import elimination
from beliefgym.models.bayesnet.learning import trees, tuning
from beliefgym.models.bayesnet.learning.identifiability import is_identifiable
from beliefgym.models.bayesnet.learning.parameters import learn_parameters
from beliefgym.models.bayesnet.learning.scores import Scorer
from beliefgym.models.bayesnet.learning.structure import learn_structure
from beliefgym.models.bayesnet.network import BayesNet
from beliefgym.models.io.tables.frame import read_table

from .example_nets import BLOCK_ARCS, blocks, mediated, random_net, with_gaps


@pytest.mark.parametrize("options", [{"method": "hill-climb"}, {"score": "mdl", "prior": 0}])
def test_block_lifting_search_finds_the_shortest_description(options):
    net = learn_structure(blocks(), **options)
    assert compare_graphs(net.arcs, BLOCK_ARCS).distance == 0
    assert net.description_length(blocks()) == pytest.approx(216.139, abs=5e-4)


def test_a_tree_scores_the_same_whichever_parent_comes_last():
    rows = random_net(2).sample(2000, 0)
    rows["v1"], rows["v4"] = rows["v1"] == "0", rows["v4"] == "1"
    data, parents = as_dataset(rows), 0b1110110
    scorer = trees.TreeScorer(data)
    assert scorer.family(7, parents) > Scorer(data, "mdl").family(7, parents) + 100
    for last in (1, 2, 4, 5, 6):
        extended = scorer.extensions(7, parents ^ 1 << last, np.array([0, last]))
        assert extended[1] == pytest.approx(scorer.family(7, parents))


@pytest.mark.parametrize(
    "weights", [None, np.full(20_000, 0.25), np.arange(20_000) % 11, np.linspace(0, 2, 20_000)]
)
def test_scores_agree_with_their_formulas(weights):
    net = random_net(1)
    data = Dataset(net.states, net.sample_codes(20_000, 0), weights)
    for parents in ([], [1], [0, 2, 3], [0, 1, 2, 3, 4, 5, 6]):
        counts = np.zeros([3] * (len(parents) + 1))
        np.add.at(counts, tuple(data.codes.T[[*parents, 7]]), data.weights)
        totals, prior, mask = counts.sum(axis=-1), 4 / counts.size, sum(1 << p for p in parents)
        fit = xlogy(counts, counts).sum() - xlogy(totals, totals).sum()
        mdl = fit - totals.size * math.log(data.total)
        bdeu = (gammaln(counts + prior) - gammaln(prior)).sum() - len(parents) * math.log(8)
        bdeu -= (gammaln(totals + 3 * prior) - gammaln(3 * prior)).sum()
        for name, expected in (("mdl", mdl), ("bdeu", bdeu)):
            scorer = Scorer(data, name)
            assert scorer.family(7, mask) == pytest.approx(expected, abs=1e-5)
            for parent in parents:
                extended = scorer.extensions(7, mask ^ 1 << parent, np.array([parent]))
                assert extended[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("seed", "share"), [(0, 0), (1, 0), (2, 0), (0, 0.2), (1, 0.2)])
def test_the_default_search_recovers_the_graph(seed, share):
    true = random_net(seed)
    rows = with_gaps(true.sample(10_000, seed), share).sample(frac=1, axis=1, random_state=seed)
    assert compare_graphs(learn_structure(rows).arcs, true.arcs).distance == 0


@pytest.mark.parametrize("method", ["order", "hill-climb"])
@pytest.mark.parametrize("share", [0, 0.1])
def test_constraints_hold(method, share):
    rows = with_gaps(random_net(0).sample(1000, 0), share)
    required, forbidden = [("v7", "v1"), ("v1", "v2")], [("v0", "v2"), ("v2", "v0")]
    tiers = [["v6", "v5"], ["v4"], ["v3", "v0"]]
    net = learn_structure(
        rows, method=method, required=required, forbidden=forbidden, tiers=tiers, max_parents=2
    )
    tier = {name: place for place, group in enumerate(tiers) for name in group}
    assert set(required) < set(net.arcs)
    assert not set(forbidden) & set(net.arcs)
    assert all(tier[a] <= tier[b] for a, b in net.arcs if a in tier and b in tier)
    assert max(map(len, net.parents.values())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("B", "G"), ("G", "B")]}, "cycle"),
        ({"required": [("B", "G")], "forbidden": [("B", "G")]}, "also forbidden"),
        ({"required": [("B", "G")], "tiers": [["G"], ["B"]]}, "earlier tier"),
        ({"required": [("B", "G")], "max_parents": 0}, "required parents"),
        ({"forbidden": [("B", "X")]}, "Unknown variable 'X'"),
        ({"forbidden": ("B", "G")}, "pair"),
        ({"method": "hillclimb"}, "Did you mean 'hill-climb'"),
        ({"prior": -1}, "prior"),
        ({"weights": [1, 2]}, "100 finite numbers"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        learn_structure(blocks(), **options)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"patient {i}" for i in range(100)], "'extra'.*identifiers.*--drop extra"),
        (np.arange(100), "'extra'.*--bins extra=4.*--drop extra"),
        (np.arange(100) % 20 / 3, "'extra'.*--bins extra=4"),
        ([*range(40), *range(40), *["none"] * 20], "'extra', 'none' is not a number"),
        (None, "'extra' has no values"),
    ],
)
def test_columns_that_are_not_discrete_are_named(column, message):
    with pytest.raises(ValueError, match=message):
        learn_structure(blocks().assign(extra=column))


def test_parents_that_help_only_together_are_found():
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(500, 6)), columns=list("abcdef"))
    rows["f"] = rows["a"] ^ rows["b"]
    assert learn_structure(rows, tiers=[list("abcde"), ["f"]]).parents["f"] == ("a", "b")
    assert learn_structure(rows, method="hill-climb").parents["f"] == ()


def test_copies_of_a_column_need_one_parent_each():
    column = np.random.default_rng(0).integers(3, size=200)
    assert len(learn_structure(pd.DataFrame(dict.fromkeys("abcdef", column))).arcs) == 5


def test_arcs_are_found_when_most_cells_are_missing():
    tables = {"a": [0.5, 0.5], "b": [[0.9, 0.1], [0.1, 0.9]]}
    rows = BayesNet({"a": 2, "b": 2}, {"b": ["a"]}, tables).sample(600, 0)
    assert len(learn_structure(with_gaps(rows, 0.7)).arcs) == 1


def test_a_hidden_cause_is_invented():
    true = mediated()
    rows = true.sample(5000, 0).drop(columns="h")
    net = learn_structure(rows, hidden=True)
    assert net.report.hidden == ("hidden_1",)
    assert {(a[0], b[0]) for a, b in net.arcs} == set(true.arcs)
    without = learn_structure(rows, score="mdl", prior=0)
    assert net.description_length(rows) < without.description_length(rows) - 100


@pytest.mark.parametrize("true", [mediated(), random_net(0, 6)])
def test_no_hidden_cause_is_invented_where_there_is_none(true):
    assert learn_structure(true.sample(5000, 0), hidden=True).names == true.names


def test_a_large_table_of_independent_causes_is_no_hidden_cause(public_data):
    rows = BayesNet.read(public_data / "bif/insurance.bif").sample(10_000, 0)
    rows = rows[["SocioEcon", "RiskAversion", "VehicleYear", "Mileage", "MakeModel", "CarValue"]]
    assert not learn_structure(rows, hidden=True).report.hidden


@pytest.mark.parametrize(
    ("node", "first_child", "witnessed"),
    [
        pytest.param([[0.8, 0.2], [0.2, 0.8]], 0.8, True, id="a noisy common cause"),
        pytest.param([[0.8, 0.2], [0.2, 0.8]], 1.0, False, id="a copy of a child"),
        pytest.param([[1.0, 0.0], [0.0, 1.0]], 0.8, False, id="a copy of the parent"),
        pytest.param([[0.5, 0.5], [0.5, 0.5]], 0.8, False, id="only two views"),
    ],
)
def test_a_hidden_variable_must_show_in_the_data(node, first_child, witnessed):
    x = [[first_child, 1 - first_child], [1 - first_child, first_child]]
    tables = {"a": [0.5, 0.5], "x": x, "y": [[0.8, 0.2], [0.2, 0.8]], "h": node}
    net = BayesNet(dict.fromkeys(tables, 2), {"h": "a", "x": "h", "y": "h"}, tables)
    assert is_identifiable(net, 5000) == witnessed


@pytest.mark.parametrize("share", [0, 0.1])
def test_a_tree_shares_the_rows_that_are_equal(share):
    table = np.full((3, 3, 3, 2), [0.9, 0.1])
    table[0, 1], table[0, 1, 2] = [0.2, 0.8], [0.6, 0.4]
    tables = {name: [1 / 3] * 3 for name in "abc"} | {"y": table}
    true = BayesNet({"a": 3, "b": 3, "c": 3, "y": 2}, {"y": list("abc")}, tables)
    rows, fresh = with_gaps(true.sample(6000, 0), share), true.sample(20_000, 1)
    tree, full = (learn_structure(rows, trees=t, score="mdl", prior=0.5) for t in (True, False))
    assert tree.arcs == true.arcs
    assert tree.n_parameters == 6 + 4
    assert tree.log_likelihood(fresh) > full.log_likelihood(fresh)


def test_a_seed_fixes_the_result_in_any_process(tmp_path):
    with_gaps(random_net(4).sample(500, 0), 0.2).to_csv(tmp_path / "rows.csv", index=False)
    learn_structure(read_table(tmp_path / "rows.csv"), seed=3).write(tmp_path / "here.bif")
    code = (
        "from beliefgym.models import learn_structure, read_table;"
        "learn_structure(read_table('rows.csv'), seed=3).write('there.bif')"
    )
    settings = os.environ | {"PYTHONHASHSEED": "7", "NUMBA_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=settings, check=True)
    assert (tmp_path / "here.bif").read_text() == (tmp_path / "there.bif").read_text()


@pytest.mark.parametrize(
    ("share", "options"), [(0, {}), (0.2, {}), (0.2, {"trees": True}), (0, {"hidden": True})]
)
def test_threads_change_no_digit(monkeypatch, share, options):
    monkeypatch.setattr(tuning, "TREE_CELLS_PER_THREAD", 1)
    monkeypatch.setattr(tuning, "BIT_PASSES_PER_THREAD", 1)
    monkeypatch.setattr(
        elimination, "_LEAST_CHUNK_MULTIPLICATIONS", 10**6 if "hidden" in options else 1000
    )
    monkeypatch.setattr(factors, "_SAMPLED_CHUNK_ROWS", 300)
    results = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        rows = with_gaps(mediated().sample(1000, 0).drop(columns="h"), share)
        net = learn_structure(rows, patience=2, **options)
        assert bool(net.report.hidden) == ("hidden" in options)
        posteriors = net.posteriors(rows)["x"].tolist()
        results.append([net.arcs, net.values.tolist(), net.report, posteriors])
    assert results[0] == results[1]


@pytest.mark.parametrize("seed", range(4))
def test_hill_climbing_stops_only_where_no_move_helps(seed):
    rows = random_net(seed, 6).sample(3000, seed)
    net = learn_structure(rows, method="hill-climb")
    for arc in itertools.permutations(net.names, 2):
        with contextlib.suppress(ValueError):  # A cycle.
            rival = learn_parameters((set(net.arcs) ^ {arc}) - {arc[::-1]}, rows)
            assert rival.description_length(rows) > net.description_length(rows) - 1e-5


def test_house_votes_use_every_row(public_data):
    votes = read_table(public_data / "tables/house-votes-84-with-header.csv")
    net = learn_parameters([("Class", vote) for vote in votes.columns[1:]], votes)
    assert net.query("Class")["democrat"] == pytest.approx(0.614, abs=5e-4)
    gain = 0
    for fold in range(3):
        held_out, rest = votes[votes.index % 3 == fold], votes[votes.index % 3 != fold]
        gain += learn_structure(rest, patience=5).log_likelihood(held_out)
        gain -= learn_structure(rest.dropna(), patience=5).log_likelihood(held_out)
    assert gain > 0


def test_alarm_is_recovered(public_data):
    true = BayesNet.read(public_data / "bif/alarm.bif")
    rows = true.sample(10_000, 0).sample(frac=1, axis=1, random_state=0)
    assert compare_graphs(learn_structure(rows).arcs, true.arcs).distance <= 4
