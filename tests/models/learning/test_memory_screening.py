"""The screening of candidate memory variables, and those that a warm start offers."""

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


def test_a_hidden_variable_is_not_kept_once_its_sensor_has_more_values():
    """Its tables would be read out of bounds."""
    rng = np.random.default_rng(0)
    hidden = np.cumsum(rng.random(2000) < 0.03) % 2
    readings = 1.0 * (hidden ^ (rng.random(2000) < 0.2))
    actions = np.where(np.arange(2000) % 100, 0, START)
    rows = zip(actions, readings, 1.0 * hidden * (actions == 0), [False] * 2000, strict=True)
    episodes = Episodes.played(list(rows))

    def fit_with(size, warm_start):
        constraints = ModelConstraints.checked({"light": size}, 1, None, None, None)
        problem = LearningProblem([Column("light", size)], ["wait"], 0.99, constraints)
        fit = MemoryFamily.fit(TrainingData(problem, episodes), warm_start, 1.0, rng)
        return fit, {each.chain.n_readings for each in fit.export().model.variables if each.chain}

    first, sizes = fit_with(2, None)
    assert sizes == fit_with(2, first.warm_start())[1] == {2}
    assert 2 not in fit_with(3, first.warm_start())[1]
