"""Logs that several test files read."""

import numpy as np
import pandas as pd
import pytest

from beliefgym.agents import record_log


@pytest.fixture(scope="module")
def grid():
    return record_log("SlipperyGrid", 10_000)


@pytest.fixture(scope="module")
def tiger():
    return record_log("Tiger", 1000)


@pytest.fixture(scope="module")
def machines():
    """Six machines over 40 days, with no column named as we would name it."""
    rng = np.random.default_rng(0)
    vibration, temp = rng.normal((3, 60), (1, 4), (240, 2)).round(2).T
    work = rng.choice(["run", "service"], 240)
    return pd.DataFrame(
        {
            "machine": np.repeat([f"P-{number}" for number in range(6)], 40),
            "day": np.tile(pd.date_range("2025-01-01", periods=40).strftime("%Y-%m-%d"), 6),
            "vibration": vibration,
            "temp": temp,
            "work": work,
            "profit": np.where(work == "run", 10.0 * np.sign(3 - vibration), 0.0),
        }
    )
