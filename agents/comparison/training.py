"""Trains any kind of learner: a beliefgym agent, an SB3 model, or another object with `learn`."""

import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..base import Agent
from ..ica_agent import UnmixingAgent


def can_learn(agent: Any) -> bool:
    """Tell whether an agent is to be trained.

    Args:
        agent: any object with SB3's `predict`.

    Returns:
        Its attribute `learns` if it has one, and otherwise whether it has a method `learn`.
    """
    return bool(getattr(agent, "learns", hasattr(agent, "learn")))


def separate_log(agent: Any, default_root: Path | None, run_folder: Path) -> None:
    """Give one run of a study a TensorBoard folder of its own, if its agent can write a log.

    Args:
        agent: any learner. A baseline and an SB3 model have the attribute `tensorboard_log`.
        default_root: the folder of all the logs, for an agent that names none. None means no log.
        run_folder: the run's place within that folder.
    """
    learner = agent.inner if isinstance(agent, UnmixingAgent) else agent
    if hasattr(learner, "tensorboard_log") and (root := learner.tensorboard_log or default_root):
        learner.tensorboard_log = str(root / run_folder)


def learn_more(agent: Any, steps: int, **options: Any) -> None:
    """Continue an agent's training. By default SB3 would take each call for a new training.

    Args:
        agent: any object with `learn(steps)`.
        steps: how many more environment steps to learn from.
        options: passed on to `learn`.
    """
    can_continue = "reset_num_timesteps" in inspect.signature(agent.learn).parameters
    agent.learn(steps, **options, **({"reset_num_timesteps": False} if can_continue else {}))


def learn_in_stages(
    agent: Any, checkpoints: Sequence[int], at_checkpoint: Callable[[float], object]
) -> None:
    """Train any learner up to the last checkpoint, and pause at each so that it can be scored.

    SB3 spreads its schedules, such as a falling learning rate or DQN's epsilon, over one call of
    `learn`. Its models are therefore trained in one call, and paused from a callback.

    Args:
        agent: a beliefgym agent, an SB3 model, or any object with `learn(steps)`.
        checkpoints: rising totals of environment steps.
        at_checkpoint: called once for each checkpoint, with the steps learned from by then. SB3
            finishes its last rollout, so the last count may be past the last checkpoint.
    """
    if isinstance(agent, Agent):
        agent.learn_in_stages(checkpoints, at_checkpoint)
        return
    sb3 = sys.modules.get("stable_baselines3.common.base_class")
    is_sb3 = sb3 is not None and isinstance(agent, sb3.BaseAlgorithm)
    if is_sb3 and "callback" in inspect.signature(agent.learn).parameters:
        _learn_in_one_call(agent, checkpoints, at_checkpoint)
        return
    trained = steps_learned(agent, 0)
    for checkpoint in checkpoints:
        if checkpoint > trained:
            learn_more(agent, int(checkpoint - trained))
            trained = steps_learned(agent, checkpoint)
        at_checkpoint(trained)


def _learn_in_one_call(
    model: Any, checkpoints: Sequence[int], at_checkpoint: Callable[[float], object]
) -> None:
    """`learn_in_stages` for an SB3 model."""
    from ..baselines.generators import private_generators

    steps_before = model.num_timesteps
    waiting = list(checkpoints)

    def after_step(*_: object) -> bool:
        # One step past a checkpoint, the model has had every update from the steps up to it.
        while len(waiting) > 1 and model.num_timesteps > waiting[0]:
            checkpoint = waiting.pop(0)
            # Scoring must not use up random draws that the training would have had.
            with private_generators(checkpoint):
                at_checkpoint(max(checkpoint, steps_before))
        return True

    if checkpoints[-1] > steps_before:
        learn_more(model, checkpoints[-1] - steps_before, callback=after_step)
    for _ in waiting:
        at_checkpoint(model.num_timesteps)


def steps_learned(agent: Any, default: float) -> float:
    """Find how many environment steps an agent has learned from.

    Args:
        agent: any agent. Only beliefgym's and SB3's are known to keep count: another agent's
            attribute `steps` might mean anything.
        default: the answer for an agent that keeps no count.

    Returns:
        The number of steps.
    """
    count = agent.steps if isinstance(agent, Agent) else getattr(agent, "num_timesteps", None)
    return count if isinstance(count, int) else default
