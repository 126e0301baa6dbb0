"""Say in words what a model fails to predict, when its plan is no better than random play.

The model's filter follows the latest episodes. At each step, states drawn from the belief are moved
on in the model by the action that was really taken. The draws' mean predicts the reward, the ending
and each reading. A prediction's *skill* is the share of the variance that it explains: R squared
for the reward, and the Brier skill score for the others. Only the `Simulator` and `Belief`
interfaces are used, so this holds for every family of models.
"""

from collections import defaultdict

import numpy as np
from numpy.random import Generator

from ...models.discrete import DiscreteModel
from ...models.learning.columns import codes_of
from ...models.learning.episodes import Episodes
from ...models.numerics.arrays import Array
from ...models.numerics.codes import MISSING, MixedRadix
from ...models.simulator import START, Simulator
from .acting import PlanFollower
from .race import Race

# These are round numbers, and were not tuned.
_CHECKED_ROWS = 1000
"""About how many of the latest steps are predicted."""
_PREDICTIVE_DRAWS = 50
"""The draws behind each prediction. Their noise costs a skill at most 0.02."""
_GOOD_SKILL = 0.8
"""What is predicted with less skill than this is named."""


def failure_note(race: Race, episodes: Episodes, rng: Generator) -> str:
    """Describe a race in which the best plan did not beat random play.

    Args:
        race: the finished race.
        episodes: all the experience.
        rng: the source of the predictions' draws.

    Returns:
        A few sentences for the user.
    """
    ours = race.best_plan.returns.discounted
    theirs = race.random.returns.discounted
    verdict = "Not clearly better than random play"
    if race.winner is race.random:
        verdict = "It acts at random, since its plan did worse"
    scores = (
        f"{verdict}: a discounted return of {np.mean(ours):.3g} in {len(ours)} episodes, against "
        f"{np.mean(theirs):.3g} in {len(theirs)}."
    )
    rewards = episodes.rewards[episodes.steps]
    if not np.ptp(rewards) and not episodes.ended.any():
        return f"{scores} Every reward has been {rewards[0]:g}, so there is nothing to plan for."
    follower = race.best_plan.agent
    assert isinstance(follower, PlanFollower)
    skills = prediction_skills(follower, episodes, rng)
    poor = [
        f"{max(skill, 0):.0%} for {name}" for name, skill in skills.items() if skill < _GOOD_SKILL
    ]
    if not poor:
        return (
            f"{scores} The model predicts the latest steps well. Either the plan needs steps that "
            "have seldom been seen, so that more learning will help, or no policy does much better."
        )
    return (
        f"{scores} The model fails to predict what follows an action. The share of the variance "
        f"that it explains is {', '.join(poor)}. The rest is noise, or has a cause that the search "
        "did not find."
    )


def prediction_skills(
    follower: PlanFollower, episodes: Episodes, rng: Generator
) -> dict[str, float]:
    """Measure how well a model predicts each of the latest steps from those before it.

    Args:
        follower: holds the model and its filter.
        episodes: the experience.
        rng: the source of the predictions' draws.

    Returns:
        By its name in words, the skill for each thing that varied in those steps.
    """
    policy = follower.policy
    model = policy.learned.model
    sensors = policy.learned.sensors
    firsts = episodes.firsts
    begin = firsts[firsts <= max(len(episodes.actions) - _CHECKED_ROWS, 0)].max()
    codes = codes_of(sensors, episodes.readings)
    errors: dict[str, list[float]] = defaultdict(list)
    truths: dict[str, list[float]] = defaultdict(list)
    state = follower.initial_state(np.zeros(1, np.uint64))
    is_following = False

    def note(name: str, truth: float, squared_error: float) -> None:
        truths[name].append(truth)
        errors[name].append(squared_error)

    for row in range(begin, len(codes)):
        is_first = episodes.actions[row] == START
        action = (episodes.actions if episodes.controls is None else episodes.controls)[row]
        if not is_first and is_following:
            states, weights = policy.agent.beliefs(state)[0].support(np.uint64(row))
            drawn = rng.choice(len(states), _PREDICTIVE_DRAWS, p=weights / weights.sum())
            step = model.sample_step(states[drawn], action, rng)
            ended = episodes.ended[row]
            note(
                "the reward",
                episodes.rewards[row],
                (step.rewards.mean() - episodes.rewards[row]) ** 2,
            )
            note("the ending", float(ended), (step.terminated.mean() - ended) ** 2)
            predicted = _sensor_codes(model, step.observations).T
            for sensor, code, draws in zip(sensors, codes[row], predicted, strict=False):
                if code != MISSING and not ended:
                    shares = np.bincount(draws, minlength=code + 1) / len(draws)
                    note(repr(sensor.name), code, shares @ shares - 2 * shares[code] + 1)
        rows = episodes.readings[row, None]
        is_following = (is_following or is_first) and follower.can_read(rows)
        if is_following and not episodes.ended[row]:
            if not is_first:
                state = policy.agent.with_actions(state, np.array([action]))
            _, state = follower.act(rows, state, np.array([is_first]), True)

    skills = {}
    for name, values in truths.items():
        shares = np.unique(values, return_counts=True)[1] / len(values)
        is_number = name in ("the reward", "the ending")
        if len(shares) > 1:
            variance = np.var(values) if is_number else 1 - shares @ shares
            skills[name] = float(1 - np.mean(errors[name]) / variance)
    return skills


def _sensor_codes(model: Simulator, observations: Array) -> Array:
    """Return (N, sensors) codes for a model's N observations. Real readings have no columns."""
    if isinstance(model, DiscreteModel):
        return MixedRadix(model.observation_sizes).decode(observations)
    if model.observation_sizes is None:
        return np.zeros((len(observations), 0), np.int64)
    return observations.reshape(len(observations), -1)
