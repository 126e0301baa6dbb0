"""`ICA` recovers the sources of many kinds of mixture, and says when it cannot."""

import numpy as np
import pytest
from scipy.io import wavfile
from scipy.special import expit
from threadpoolctl import threadpool_limits

from beliefgym.models import ICA, ICAWarning
from beliefgym.models.ica import sgd

from .mixtures import SOURCES, mixture, recovery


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
