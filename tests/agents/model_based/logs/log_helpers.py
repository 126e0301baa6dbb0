"""Reading a log, comparing two that were read, and scoring what was learned from one."""

import numpy as np

from beliefgym import evaluate
from beliefgym.agents.model_based.logs.options import LogOptions
from beliefgym.agents.model_based.logs.table import read_log
from beliefgym.agents.task import Task
from beliefgym.envs import make_env


def read(log, env=None, **options):
    task = Task.of("bayes-net", make_env(env)) if env else None
    return read_log(log, LogOptions(**options), task)


def assert_same(log, other):
    for ours, theirs in zip(log.episodes, other.episodes, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def earns(agent, env="SlipperyGrid"):
    return evaluate(agent, env, 500).discounted_returns.mean()


MACHINE_OPTIONS = {
    "episode": "machine",
    "step": "day",
    "action": "work",
    "reward": "profit",
    "observations": ["vibration", "temp"],
    "endings": "truncated",
}
