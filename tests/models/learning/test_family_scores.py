"""The families' scores are log-probabilities of the same data, so they can be compared."""

import numpy as np
import pytest

from beliefgym.models.learning.columns import Column
from beliefgym.models.learning.constraints import ModelConstraints
from beliefgym.models.learning.episodes import Episodes
from beliefgym.models.learning.family import LearningProblem, TrainingData
from beliefgym.models.learning.hmm.family import HMMFamily
from beliefgym.models.learning.memory.family import MemoryFamily
from beliefgym.models.learning.observed.family import ObservedFamily
from beliefgym.models.simulator import START


@pytest.mark.parametrize("family", [ObservedFamily, MemoryFamily, HMMFamily])
def test_an_ending_that_the_last_observation_shows_is_still_paid_for(family):
    """Two dice are thrown until the first shows 2. Every throw is pure chance."""
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(1000):
        rows.append((START, [0, 0], 0.0, False))
        while not rows[-1][3]:
            dice = rng.integers((3, 2))
            rows.append((0, dice, 0.0, dice[0] == 2))
    episodes = Episodes.played([(a, np.array(o, float), r, e) for a, o, r, e in rows])
    columns = [Column("first", 3), Column("second", 2)]
    constraints = ModelConstraints.checked({"first": 3, "second": 2}, 1, None, None, None)
    data = TrainingData(LearningProblem(columns, ["throw"], 0.9, constraints), episodes)
    n_steps = len(episodes.steps)
    truth = -n_steps * np.log(3) - (n_steps - 1000) * np.log(2)
    assert truth - 80 < family.fit(data, None, 0.1, rng).score() < truth + 5
