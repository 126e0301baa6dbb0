"""`ICA` as an estimator: scikit-learn's interface, `partial_fit`, saving, and bad input."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from beliefgym.models import ICA, ICAWarning

from .mixtures import mixture, recovery


def test_agrees_with_fastica_in_a_pipeline():
    from sklearn.base import clone
    from sklearn.decomposition import FastICA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    _, mixed = mixture()
    pipeline = clone(make_pipeline(StandardScaler(), ICA(2))).set_params(ica__n_components=3)
    found = pipeline.fit(mixed).transform(mixed)
    assert recovery(FastICA(random_state=0).fit_transform(mixed), found) > 0.995
    assert pipeline.inverse_transform(found) == pytest.approx(mixed)
    assert pipeline.get_feature_names_out().tolist() == ["ica0", "ica1", "ica2"]


# The checks fit noise, whose components do look Gaussian.
@pytest.mark.filterwarnings("ignore::beliefgym.models.ICAWarning", "ignore:.*does not inherit from")
def test_passes_scikit_learns_estimator_checks():
    from sklearn.utils.estimator_checks import check_estimator

    results = check_estimator(ICA(), on_skip=None)
    # That check runs only if SciPy was imported with SCIPY_ARRAY_API=1.
    not_passed = {each["check_name"] for each in results if each["status"] != "passed"}
    assert len(results) > 40
    assert not_passed <= {"check_array_api_input"}


def test_a_grid_search_finds_how_many_components_a_prediction_needs():
    import pandas as pd
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    sources, mixed = mixture()
    table = pd.DataFrame(mixed, columns=list("abc"))
    pipeline = make_pipeline(ICA(), LinearRegression())
    search = GridSearchCV(pipeline, {"ica__n_components": np.arange(1, 4)}, cv=2)
    search.fit(table, sources[:, 0])
    assert search.best_params_ == {"ica__n_components": 3}
    assert search.best_score_ == pytest.approx(1)
    assert search.feature_names_in_.tolist() == list("abc")
    assert not hasattr(ICA().fit(mixed), "feature_names_in_")


def test_needs_neither_sklearn_nor_a_compiler():
    code = (
        "import sys, numpy as np; from beliefgym.models import ICA;"
        "ICA().fit_transform(np.random.default_rng(0).random((900, 2)));"
        "assert not {'sklearn', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_partial_fit_follows_a_changing_mix_and_keeps_each_component_in_place():
    sources, _ = mixture(["laplace", "uniform"], n=20_000)
    ica = ICA(window=2000)
    signs = []
    for block, angle in zip(np.split(sources, 40), np.linspace(0.3, 1.8, 40), strict=True):
        mixed = block @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        correlation = np.corrcoef(block.T, ica.partial_fit(mixed).transform(mixed).T)[:2, 2:]
        assert np.abs(correlation).max(axis=1).min() > 0.98
        signs.append(correlation.round())
    assert (np.array(signs) == signs[0]).all()
    assert ica.n_samples_seen_ == 20_000


def test_partial_fit_in_pieces_matches_one_fit():
    _, mixed = mixture()
    ica = ICA().partial_fit(mixed[:1000]).partial_fit(mixed[1000:-1]).partial_fit(mixed[-1:])
    assert recovery(ICA().fit_transform(mixed), ica.transform(mixed)) > 0.9999


def test_partial_fit_outlives_a_dead_sensor():
    _, mixed = mixture()
    ica = ICA(window=1000).fit(mixed)
    before = ica.components_
    with pytest.warns(ICAWarning, match="keeps its last fit"):
        ica.partial_fit(mixed * [1, 1, 0])
    assert np.array_equal(ica.components_, before)


def test_a_fit_survives_saving_and_loading(tmp_path):
    _, mixed = mixture()
    ica = ICA(np.int64(3), window=1000).fit(mixed)
    ica.save(tmp_path / "ica.npz")
    through_json = ICA.from_dict(json.loads(json.dumps(ica.to_dict())))
    assert len(pickle.dumps(ica)) < 2000
    assert repr(through_json) == "ICA(n_components=3, window=1000)"
    for copy in (ICA.load(tmp_path / "ica.npz"), through_json, pickle.loads(pickle.dumps(ica))):
        assert copy.get_params() == ICA(3, window=1000).get_params()
        copy.partial_fit(mixed[:20])  # too few to replace what was learned from thousands
        assert np.array_equal(copy.transform(mixed), ica.transform(mixed))
        assert not np.array_equal(copy.partial_fit(mixed[:980]).mean_, ica.mean_)


def test_reordered_columns_are_refused():
    table = pd.DataFrame(mixture()[1], columns=list("abc"))
    with pytest.raises(ValueError, match="fitted to"):
        ICA().fit(table).transform(table[list("cba")])


def spoiled(value):
    mixed = mixture()[1]
    mixed[7, 1] = value
    return mixed


@pytest.mark.parametrize(
    ("options", "samples", "message"),
    [
        ({}, spoiled(np.nan), "Sample 7, channel 1 is nan"),
        ({}, spoiled(np.inf), "Sample 7, channel 1 is inf"),
        ({}, spoiled(0)[:4], "Too few samples"),
        ({}, spoiled(0)[:100].T, "Too few samples"),
        ({}, np.zeros((10, 5000)), "over the limit"),
        ({}, np.ones((100, 2)), "constant"),
        ({}, np.arange(100), "samples, channels"),
        ({}, [["a", "b"]], "real numbers"),
        ({"n_components": 4}, spoiled(0), "4 components in 3 channels"),
        ({"n_components": 3}, spoiled(0)[:, [0, 1, 1]], "rank 2"),
        ({"n_components": 1.5}, spoiled(0), "share of the variance"),
        ({"method": "fast"}, spoiled(0), "Unknown ICA method"),
        ({"density": "laplace"}, spoiled(0), "is for method"),
    ],
)
def test_bad_input_is_explained(options, samples, message):
    with pytest.raises(ValueError, match=message):
        ICA(**options).fit(samples)


def test_transform_checks_the_fit():
    with pytest.raises(ValueError, match="not fitted"):
        ICA().transform(spoiled(0))
    with pytest.raises(ValueError, match="expecting 3 features"):
        ICA().fit(spoiled(0)).transform(np.ones((5, 2)))


def test_masked_or_sparse_input_and_an_unsavable_seed_are_refused():
    from scipy.sparse import csr_array

    samples = np.random.default_rng(0).laplace(size=(500, 2))
    with pytest.raises(ValueError, match="masked"):
        ICA().fit(np.ma.masked_greater(samples, 2))
    with pytest.raises(ValueError, match="sparse"):
        ICA().fit(csr_array(samples))
    with pytest.raises(ValueError, match="random_state"):
        ICA(random_state=np.random.default_rng(0)).fit(samples)
    assert ICA().fit(samples).remove(samples, {0, 1}).std(axis=0).max() < 1e-9


def test_a_pipeline_can_ask_for_dataframes():
    sklearn = pytest.importorskip("sklearn")
    import pandas as pd
    from sklearn.pipeline import make_pipeline

    table = pd.DataFrame(np.random.default_rng(0).laplace(size=(500, 2)), range(500, 1000))
    found = sklearn.clone(make_pipeline(ICA()).set_output(transform="pandas")).fit_transform(table)
    expected = pd.DataFrame(ICA().fit_transform(table), table.index, ["ica0", "ica1"])
    pd.testing.assert_frame_equal(found, expected, check_column_type=False)
