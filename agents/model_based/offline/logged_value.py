"""The expected return of the behaviour that made a log.

Where the log has enough episodes that run to the horizon or terminate, this is the mean of their
returns, which assumes nothing. An episode whose record stops early is completed by the value of its
last belief, which is regressed on the logged steps themselves. That is right even if records stop
because of what they show. The model's predictions play no part, nor does the cloned behaviour.
"""

import numpy as np

from ....models.numerics.arrays import Floats, Ints
from .estimate import Estimate, degrees_of_freedom
from .linear_values import LinearValues
from .replay import NO_NEXT_ROW, BeliefSteps, Replay, times_of

MIN_CLUSTERS = 20
"""Standard errors rest on about so many independent parts of the log or more. A round number."""
_MIN_AVERAGED_EPISODES = 10
"""With fewer episodes, their own returns say too little, and the regression alone is used."""


def logged_value(replay: Replay, features: Floats, discount: float, horizon: int) -> Estimate:
    """Estimate the logged behaviour's discounted return.

    Args:
        replay: the log.
        features: (N, F), dense or sparse, of its beliefs.
        discount: the discount factor.
        horizon: the most steps that count.

    Returns:
        The estimate.
    """
    steps = replay.steps
    times = times_of(replay.episodes)[steps.rows]
    _, firsts, episodes = np.unique(steps.rows - times, return_index=True, return_inverse=True)
    n_episodes = len(firsts)
    if n_episodes >= _MIN_AVERAGED_EPISODES:
        counted = steps.rewards * discount**times * (times < horizon)
        returns = np.bincount(episodes, counted).astype(float)
        lasts = np.append(firsts[1:], len(times)) - 1
        last_rows, lengths = steps.next_rows[lasts], times[lasts] + 1
    else:
        returns = np.zeros(n_episodes)
        last_rows, lengths = steps.rows[firsts], np.zeros(n_episodes, np.int64)

    clusters = replay.clusters(MIN_CLUSTERS)
    influences = np.zeros(clusters.max() + 1)
    cut = np.flatnonzero((last_rows != NO_NEXT_ROW) & (lengths < horizon))
    if len(cut):
        rests, errors = _rests(steps, features, last_rows[cut], lengths[cut], discount, horizon)
        returns[cut] += rests
        influences += np.bincount(clusters, errors) / n_episodes
    deviations = (returns - returns.mean()) / n_episodes
    influences[clusters[firsts]] += deviations
    # Returns are often skewed, so one more episode like the most extreme is allowed for.
    variance = influences @ influences + np.max(deviations**2)
    n_parts = n_episodes if n_episodes >= _MIN_AVERAGED_EPISODES else len(influences)
    degrees = min(n_parts - 1, degrees_of_freedom(influences))
    return Estimate.of(returns.mean(), variance * n_parts / max(n_parts - 1, 1), degrees)


def _rests(
    steps: BeliefSteps, features: Floats, rows: Ints, lengths: Ints, discount: float, horizon: int
) -> tuple[Floats, Floats]:
    """Estimate what some episodes would still have earned.

    Args:
        steps, features: the n logged steps, and the features of their rows.
        rows, lengths: (m,) each: where each episode stops, and after how many steps.
        discount, horizon: as for `logged_value`.

    Returns:
        The (m,) rewards that are left, discounted to the episode's start; and the (n,) share of
        each logged step in the error of their sum.
    """
    values = LinearValues(features, steps, discount)
    stopping = {length: np.flatnonzero(lengths == length) for length in np.unique(lengths).tolist()}
    times = range(lengths.min(), horizon)

    # Going forwards gives the discounted total of the features over the steps that are missing.
    present = np.zeros(features.shape[1])
    totals = np.zeros(features.shape[1])
    for time in times:
        if time in stopping:
            present += discount**time * features[rows[stopping[time]]].sum(axis=0)
        totals += present
        present = values.one_step_later(present)

    # Going backwards gives the values, and the mean value function after those steps.
    rests = np.zeros(len(rows))
    mean_later = later = np.zeros(features.shape[1])
    shares = discount ** np.arange(len(times))
    shares /= shares.sum()
    for time, now in zip(reversed(times), values.coefficients(len(times)), strict=True):
        if time in stopping:
            rests[stopping[time]] = discount**time * (features[rows[stopping[time]]] @ now)
        mean_later = mean_later + shares[time - times[0]] * later
        later = now
    returns = steps.rewards + discount * np.append(features @ mean_later, 0)[steps.next_rows]
    return rests, values.weights(totals) * values.residuals(returns)
