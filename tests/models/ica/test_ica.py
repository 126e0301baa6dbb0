import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile
from scipy.special import expit
from threadpoolctl import threadpool_limits

from beliefgym.models import ICA, ICAWarning
from beliefgym.models.ica import sgd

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


def sine_and_square():
    time = np.linspace(0, 8, 2000)
    sources = np.column_stack([np.sin(2 * np.pi * time), np.sign(np.sin(9.7 * time + 0.1))])
    return sources, sources @ [[1, 0.9], [0.9, 1]]


@pytest.mark.parametrize(
    "options", [{}, {"method": "sgd"}, {"method": "sgd", "density": "laplace"}]
)
def test_three_sounds_come_back(public_data, options):
    files = sorted((public_data / "sounds").glob("*.wav"))
    sounds = np.column_stack([wavfile.read(file)[1] for file in files]).astype(float)
    mixed = sounds @ [[1, 0.6, 0.5], [0.7, 1, 0.6], [0.5, 0.8, 1]]
    ica = ICA(**options).fit(mixed)
    assert ica.converged_
    assert recovery(sounds, ica.transform(mixed)) > 0.99


@pytest.mark.parametrize("seed", range(25))
def test_any_kinds_of_source_separate_by_default(seed):
    rng = np.random.default_rng(seed)
    sources, mixed = mixture(rng.choice(list(SOURCES), rng.integers(2, 8)), n=10_000, seed=seed)
    assert recovery(sources, ICA().fit_transform(mixed)) > 0.99


@pytest.mark.parametrize("seed", [269, 509, 744])
def test_a_source_of_wild_outliers_is_not_found_twice(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(list(SOURCES), rng.integers(2, 14))
    sources, mixed = mixture(kinds, rng.choice([3000, 10_000, 30_000]), seed)
    assert "cauchy" in kinds
    assert recovery(sources, ICA().fit_transform(mixed)) > 0.97


def test_light_tails_separate_by_default():
    sources, mixed = sine_and_square()
    assert recovery(sources, ICA().fit_transform(mixed)) > 0.99


def test_infomax_says_when_it_fails():
    sources, mixed = sine_and_square()
    with pytest.warns(ICAWarning, match="still mixed"):
        found = ICA(method="sgd").fit_transform(mixed)
    assert recovery(sources, found) == pytest.approx(0.71, abs=0.03)


@pytest.mark.parametrize("density", ["logistic", "laplace"])
def test_infomax_separates_heavy_tails(density):
    sources, mixed = mixture(["laplace"] * 4)
    assert recovery(sources, ICA(method="sgd", density=density).fit_transform(mixed)) > 0.99


def test_one_step_is_the_printed_rule():
    unmixing = np.array([[1, 0.3], [-0.2, 0.8]])
    x = np.array([0.5, -1.5])
    printed = np.outer(1 - 2 * expit(unmixing @ x), x) + np.linalg.inv(unmixing.T)
    assert sgd.step(unmixing, x[:, None], 0.1, "logistic") == pytest.approx(
        unmixing + 0.1 * printed
    )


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


def test_a_long_recording_gives_the_same_on_any_number_of_threads(monkeypatch):
    _, mixed = mixture(n=50_001)
    whole = ICA().fit_transform(mixed)
    monkeypatch.setattr("beliefgym.models.ica.blocks._MIN_VALUES_FOR_THREADS", 0)
    monkeypatch.setattr("beliefgym.models.ica.blocks._BLOCK_VALUES", 5000)
    found = []
    for threads in (1, 2):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        found.append(ICA().fit_transform(mixed))
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], whole, atol=1e-4)


def test_many_channels_give_the_same_on_any_number_of_blas_threads(monkeypatch):
    rng = np.random.default_rng(0)
    mixed = rng.laplace(size=(12_000, 100)) @ rng.normal(size=(100, 100))
    monkeypatch.setattr("beliefgym.models.ica.blocks._MIN_VALUES_FOR_THREADS", 0)
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(ICA().fit(mixed).components_)
    np.testing.assert_array_equal(*found)


def test_order_and_sign_ignore_the_seed_the_units_and_the_order_of_channels():
    _, mixed = mixture()
    expected = ICA().fit_transform(mixed)
    assert expected.std(axis=0) == pytest.approx(1, abs=1e-5)
    for seed in range(1, 6):
        changed = ((mixed + np.array([1e6, 0, -50])) * [1e-9, 1, 1e12])[:, ::-1]
        assert np.abs(ICA(random_state=seed).fit_transform(changed) - expected).max() < 0.01


def test_the_strongest_source_is_first_and_has_the_sign_of_its_channel():
    sources, _ = mixture()
    mixed = sources @ [[0.3, 0.1, 0.2], [-3, -2, 1], [0.5, -1, 2]]
    found = ICA().fit_transform(mixed)
    assert np.corrcoef(found[:, 0], sources[:, 1])[0, 1] < -0.99
    assert np.corrcoef(found[:, 1], sources[:, 2])[0, 1] > 0.99


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8])
def test_narrow_dtypes_are_unmixed(dtype):
    sources, _ = mixture(["uniform", "tone"])
    mixed = (128 + sources @ [[35, 20], [25, -40]]).astype(dtype)
    found = ICA().fit_transform(mixed)
    assert found.dtype == (np.float32 if dtype is np.float32 else np.float64)
    assert recovery(sources, found) > 0.99


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("extra", [lambda x: np.full(len(x), 0.1), lambda x: x[:, 0] + x[:, 1]])
def test_redundant_channels_add_no_component(extra, offset, dtype):
    sources, mixed = mixture()
    mixed = np.column_stack([mixed + offset, extra(mixed + offset)]).astype(dtype)
    ica = ICA().fit(mixed)
    assert ica.components_.shape == (3, 4)
    assert np.abs(ica.components_).max() < 100
    assert recovery(sources, ica.transform(mixed)) > 0.99
    assert np.abs(ica.inverse_transform(ica.transform(mixed)) - mixed).max() < 1e-3


@pytest.mark.parametrize("wanted", [3, 0.99])
def test_more_sensors_than_sources(wanted):
    sources, _ = mixture()
    rng = np.random.default_rng(1)
    mixed = sources @ rng.normal(size=(3, 10)) + rng.normal(0, 0.02, (len(sources), 10))
    found = ICA(wanted).fit_transform(mixed)
    assert found.shape[1] == 3
    assert recovery(sources, found) > 0.99


def test_a_source_that_fires_once_is_found():
    sources, _ = mixture(n=50_000)
    sources[:, 2] = np.arange(50_000) == 777
    mixed = sources @ np.random.default_rng(0).normal(size=(3, 3))
    assert recovery(sources, ICA().fit_transform(mixed)) > 0.99


def test_removing_a_component_leaves_the_rest():
    sources, _ = mixture()
    sources -= sources.mean(axis=0)
    mixing = np.array([[3, 2, 2], [1, -0.5, 0], [0, 0.5, -1]])
    mixed = sources @ mixing
    ica = ICA().fit(mixed)
    assert (ica.remove(mixed, 0) - sources[:, 1:] @ mixing[1:]).std() < 0.1
    assert np.array_equal(ica.remove(mixed, [0, 0]), ica.remove(mixed, 0))
    assert np.array_equal(ica.remove(mixed, []), mixed)
    with pytest.raises(ValueError, match="index"):
        ica.remove(mixed, [3])


def test_two_gaussians_are_named_and_one_is_fine():
    sources, _ = mixture()
    rng = np.random.default_rng(0)
    hidden = np.column_stack([sources, rng.normal(size=(len(sources), 2))])
    one = hidden[:, :4] @ rng.normal(size=(4, 4))
    assert recovery(hidden[:, :4], ICA().fit_transform(one)) > 0.99

    two = hidden @ rng.normal(size=(5, 5))
    with pytest.warns(ICAWarning, match="look Gaussian"):
        ica = ICA().fit(two)
    assert len(ica.gaussian_) == 2
    assert recovery(sources, np.delete(ica.transform(two), ica.gaussian_, axis=1)) > 0.99


def test_reports_a_search_cut_short():
    with pytest.warns(ICAWarning, match="did not converge"):
        assert not ICA(max_iter=1).fit(mixture()[1]).converged_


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


def loose_electrode(seed, violence):
    """Drifting channels. One lies at its rail until a knock, which shakes all of them."""
    rng = np.random.default_rng(seed)
    channels = 0.02 * rng.normal(size=(4000, 8)).cumsum(axis=0)
    channels += 0.1 * rng.laplace(size=(4000, 8)) @ rng.normal(size=(8, 8))
    channels[800:900] += violence * rng.normal(size=(100, 8)).cumsum(0) @ rng.normal(size=(8, 8))
    channels[:850, 6] = -100
    return channels


@pytest.mark.parametrize("recording", [(0, 0.3), (1, 0.3), (0, 3)])
def test_a_clipped_channel_converges_from_every_start(recording):
    channels = loose_electrode(*recording)
    for seed in range(4):
        ica = ICA(random_state=seed).fit(channels)
        assert ica.converged_
        assert np.abs(np.corrcoef(ica.transform(channels).T) - np.eye(8)).max() < 0.7


@pytest.mark.parametrize(
    "fault",
    [
        lambda own, other: np.full_like(own, 3),
        lambda own, other: np.where(np.arange(len(own)) < 800, -1e4, own),
        lambda own, other: other,
        lambda own, other: own + 1e12,
        lambda own, other: own + 1e5 * (np.arange(len(own)) % 499 == 7),
    ],
    ids=["dead", "saturated", "duplicated", "offset", "spiky"],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_faulty_spare_channel_hides_no_source(fault, seed):
    sources, mixed = mixture(seed=seed)
    channels = np.column_stack([mixed, fault(mixed.sum(axis=1), mixed[:, 0])])
    ica = ICA(random_state=seed).fit(channels)
    assert ica.converged_
    assert recovery(sources, ica.transform(channels)) > 0.99
