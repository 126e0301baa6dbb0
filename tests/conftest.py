import gc
import os
from pathlib import Path

import pytest

# The suite runs one process a core, so threads inside each would only compete.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["MPLBACKEND"] = "Agg"

ROOT = Path(__file__).parents[1]

# With torch, Numba and thousands of tests in memory, Python's default would collect far too often.
gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def project_root():
    return ROOT


@pytest.fixture(scope="session")
def public_data():
    """The folder of other people's files, which are not part of the project."""
    folder = Path(os.environ.get("BELIEFGYM_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public test files: set BELIEFGYM_TEST_DATA to their folder")
    return folder.resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["BELIEFGYM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _test_files_are_no_part_of_a_study():
    """A study of a user's agent would otherwise read every test file, as that user's own code."""
    from beliefgym.agents.comparison import sources

    folders = (*sources._installation_folders(), f"{Path(__file__).resolve().parent}{os.sep}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "_installation_folders", lambda: folders)
        yield


@pytest.fixture
def brief_training(monkeypatch):
    """Cuts the fixed budgets for continuous states, for tests that need no close fit."""
    from beliefgym.agents.planners.fitted_value.planner import FittedValue
    from beliefgym.models.learning.state_space import identification, outcomes

    monkeypatch.setitem(FittedValue.__init__.__kwdefaults__, "iterations", 8)
    monkeypatch.setattr(identification, "_TRIAL_STEPS", 200)
    monkeypatch.setattr(identification, "_REFINING_STEPS", 200)
    monkeypatch.setattr(outcomes, "_REWARD_STEPS", 300)


@pytest.fixture(scope="session")
def random_linear():
    """A function that draws a stable `LinearGaussian` in which every parameter matters."""
    import numpy as np

    from beliefgym.models import LinearGaussian

    def draw(rng, size, channels, controls, singular=False):
        def covariance(rows, rank):
            root = rng.standard_normal((rows, rank))
            return root @ root.T / max(rank, 1)

        transition = rng.standard_normal((size, size))
        return LinearGaussian(
            transition=0.9 * transition / np.abs(np.linalg.eigvals(transition)).max(),
            control=rng.standard_normal((size, controls)),
            sensor=rng.standard_normal((channels, size)),
            transition_noise=covariance(size, size // 2 if singular else size + 2),
            sensor_noise=covariance(channels, channels + 2),
            start_mean=rng.standard_normal(size),
            start_covariance=covariance(size, size // 3 if singular else size + 2),
            transition_offset=rng.standard_normal(size),
            sensor_offset=rng.standard_normal(channels),
            state_cost=covariance(size, size),
            action_cost=covariance(controls, controls + 2),
            target=rng.standard_normal(size),
        )

    return draw


@pytest.fixture(scope="session")
def simulate():
    """A function that gives the random actions and the readings of some episodes of a model."""
    import numpy as np

    def run(model, episodes, steps, rng):
        if model.action_bounds is None:
            actions = rng.integers(len(model.action_names), size=(episodes, steps))
        else:
            actions = rng.uniform(-1, 1, (episodes, steps, len(model.action_bounds[0])))
        states, first = model.sample_start(episodes, rng)
        readings = [first]
        for t in range(steps):
            states, seen, _, _ = model.sample_step(states, actions[:, t], rng)
            readings.append(seen)
        return actions, np.stack(readings, axis=1)

    return run
