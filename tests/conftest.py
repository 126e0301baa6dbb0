import os
from pathlib import Path

import pytest

# The suite runs one process a core, so threads inside each would only compete.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["MPLBACKEND"] = "Agg"

ROOT = Path(__file__).parents[1]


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
