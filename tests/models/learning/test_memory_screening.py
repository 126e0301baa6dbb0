"""The screening of candidate memory variables."""

import numpy as np

from beliefgym.models.learning.columns import Column
from beliefgym.models.learning.constraints import ModelConstraints
from beliefgym.models.learning.episodes import Episodes
from beliefgym.models.learning.family import LearningProblem, TrainingData
from beliefgym.models.learning.memory.family import MemoryFamily
from beliefgym.models.simulator import START


def test_variables_that_only_tell_episodes_apart_do_not_crowd_out_the_cause():
    """Each episode draws new odds for 20 arms. Any early action nearly names the episode."""
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(10):
        odds = rng.random(20)
        rows.append((START, np.zeros(1), 0.0, False))
        for arm in rng.integers(20, size=400):
            won = float(rng.random() < odds[arm])
            rows.append((arm, np.array([won]), won, False))
    constraints = ModelConstraints.checked({"win": 2}, 20, None, None, None)
    problem = LearningProblem([Column("win", 2)], list(map(str, range(20))), 0.99, constraints)
    fit = MemoryFamily.fit(TrainingData(problem, Episodes.played(rows)), None, 1.0, rng)
    assert "when the action was the same as now" in str(fit.export().model)
