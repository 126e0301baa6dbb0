"""ICA beside FastICA and Picard, its wrappers beside NormalizeObservation, and its readers."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from harness import Row, best_time, once

from beliefgym.envs import ICAObservation, MixObservation
from beliefgym.models import ICA

MIXED = "beliefgym/TemperatureTrackerMixed-v0"


def problem(channels, samples, seed=0):
    """Half Laplace and half uniform sources of unit variance: the signals, and their mix."""
    rng, shape = np.random.default_rng(seed), (samples, channels // 2)
    sources = np.hstack([rng.laplace(size=shape), rng.uniform(-1, 1, shape)])
    mixing = rng.normal(size=(channels, channels))
    return sources / sources.std(axis=0) @ mixing.T, mixing


def amari(product):
    """How far a matrix is from a scaled permutation: 0 for a perfect separation, at most 1."""
    sizes, count = np.abs(product), len(product)
    excess = sum((sizes.sum(axis) / sizes.max(axis) - 1).sum() for axis in (0, 1))
    return excess / (2 * count * (count - 1))


def fitting():
    from picard import picard
    from sklearn.decomposition import FastICA

    def picard_o(signals):
        whitening, rotation, _ = picard(signals.T, random_state=0)
        return rotation @ whitening

    solvers = {
        "ours": lambda signals: ICA().fit(signals).components_,
        "FastICA": lambda signals: FastICA(random_state=0).fit(signals).components_,
        "Picard-O": picard_o,
    }
    for channels, samples, seeds, target in (
        (8, 20_000, 5, 2),
        (32, 100_000, 2, 2),
        (4, 2_000, 5, None),
        (64, 200_000, 1, None),
    ):
        names = list(solvers) if target else ["ours", "FastICA"]
        times, errors = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
        for seed in range(seeds):
            signals, mixing = problem(channels, samples, seed)
            for name in names:
                fit = partial(solvers[name], signals)
                seconds, unmixing = once(fit)
                times[name] += (best_time(fit) if seconds < 1 else seconds) / seeds
                errors[name] += amari(unmixing @ mixing) / seeds
        assert errors["ours"] < 1.05 * min(errors[name] for name in names[1:])
        peer = min(names[1:], key=times.get)
        note = "Amari " + ", ".join(f"{name} {error:.4f}" for name, error in errors.items())
        job = f"ICA.fit, {channels} x {samples:,}"
        yield Row(job, times["ours"], "fit", peer, times[peer], target, note)


def applying():
    from sklearn.decomposition import FastICA

    signals, _ = problem(8, 200_000)
    ours, theirs = ICA().fit(signals), FastICA(random_state=0).fit(signals)
    for rows in (1, 200_000):
        times = [best_time(partial(each.transform, signals[:rows])) for each in (ours, theirs)]
        yield Row(f"ICA.transform, 8 x {rows:,}", times[0], "call", "FastICA", times[1])


def following():
    """The peer refits the same window, from its last answer."""
    from sklearn.decomposition import FastICA

    signals, _ = problem(8, 60_000)
    ours = ICA().fit(signals[:20_000])
    peer = FastICA(random_state=0).fit(signals[:20_000])
    ends = range(21_000, 60_001, 1000)

    def refit(end):
        peer.set_params(w_init=peer._unmixing).fit(signals[end - 20_000 : end])

    seconds, _ = once(lambda: [ours.partial_fit(signals[end - 1000 : end]) for end in ends])
    theirs, _ = once(lambda: list(map(refit, ends)))
    job = "ICA.partial_fit, 8 x 1,000"
    yield Row(job, seconds / len(ends), "call", "FastICA", theirs / len(ends))


def infomax():
    """The peer is handed signals that are already white."""
    from mne.preprocessing import infomax

    for channels, samples in ((3, 5000), (16, 50_000)):
        rng = np.random.default_rng(0)
        mixing = rng.normal(size=(channels, channels))
        signals = rng.laplace(size=(samples, channels)) @ mixing.T
        whitening = np.linalg.inv(np.linalg.cholesky(np.cov(signals.T)))
        white = (signals - signals.mean(axis=0)) @ whitening.T
        ours, fitted = once(partial(ICA(method="sgd").fit, signals))
        theirs, rotation = once(partial(infomax, white, extended=False, verbose=False))
        errors = amari(fitted.components_ @ mixing), amari(rotation @ whitening @ mixing)
        note = "Amari ours {:.4f}, MNE {:.4f}".format(*errors)
        job = f"ICA.fit by sgd, {channels} x {samples:,}"
        yield Row(job, ours, "fit", "MNE's infomax", theirs, note=note)


def step_time(env, action):
    env.reset(seed=0)
    return best_time(lambda: [env.step(action) for _ in range(100)]) / 100


def wrappers():
    """Each time is a whole step: the wrapper and the env inside it."""
    for job, make, normalize, action in (
        ("one env", partial(gym.make, MIXED), gym.wrappers.NormalizeObservation, 0),
        *(
            (
                f"{count:,} envs",
                partial(gym.make_vec, MIXED, count),
                gym.wrappers.vector.NormalizeObservation,
                np.zeros(count, int),
            )
            for count in (8, 4096)
        ),
    ):
        ours = step_time(ICAObservation(make()), action)
        theirs = step_time(normalize(make()), action)
        yield Row(f"ICAObservation, {job}", ours, "step", "NormalizeObservation", theirs, 1)
    yield Row("ICAObservation, calibrating", best_time(lambda: ICAObservation(gym.make(MIXED))))
    pendulum, torque = partial(gym.make, "Pendulum-v1"), np.zeros(1, np.float32)
    ours = step_time(MixObservation(pendulum()), torque)
    theirs = step_time(gym.wrappers.NormalizeObservation(pendulum()), torque)
    yield Row("MixObservation, Pendulum", ours, "step", "NormalizeObservation", theirs)


def sb3_wrapper():
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    times = []
    for wrap in (ICAObservation, partial(VecNormalize, norm_reward=False)):
        envs = wrap(DummyVecEnv([partial(gym.make, MIXED)] * 8))
        envs.reset()
        times.append(best_time(partial(envs.step, np.zeros(8, int))))
    yield Row("ICAObservation, DummyVecEnv of 8", times[0], "step", "VecNormalize", times[1])


def command():
    from scipy.io import wavfile

    from beliefgym.scripts.unmix_command import unmix

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, channels, samples in (
            ("small.wav", 2, 40_000),
            ("large.wav", 4, 60 * 48_000),
            ("small.csv", 4, 2_000),
            ("large.csv", 8, 200_000),
        ):
            signals, _ = problem(channels, samples)
            if name.endswith(".wav"):
                wavfile.write(name, 48_000, (signals * 500).astype(np.int16))
            else:
                np.savetxt(name, signals, "%.6f", ",")
            run = partial(unmix, [Path(name)])
            with contextlib.redirect_stdout(io.StringIO()):
                seconds = best_time(run, 1) if name.startswith("small") else once(run)[0]
            yield Row(f"unmix, {name[-3:].upper()} of {channels} x {samples:,}", seconds, "run")


BENCHMARKS = [fitting, applying, following, infomax, wrappers, sb3_wrapper, command]
