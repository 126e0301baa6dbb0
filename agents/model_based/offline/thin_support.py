"""Where a policy acts on little evidence, in words for the user."""

from typing import NamedTuple

import numpy as np

from ....models.discrete import DiscreteModel
from ....models.gaussian.learned import StateSpaceModel
from ....models.learning.selection import LearnedModel
from ....models.numerics.arrays import Array
from ....models.numerics.codes import MixedRadix
from .policy_value import PolicyValue
from .support import Support, places_of

# These are round numbers.
_THIN_COUNT = 20
"""Evidence is thin if fewer logged steps than this bear on an action."""
_MIN_SHARE = 0.002
"""A place is listed only if the policy takes at least this share of its steps there."""
_MAX_PLACES = 10
"""The most places that are listed."""
_MAX_SENSORS = 4
"""The most readings by which one is described."""


class ThinSupport(NamedTuple):
    """A place where the policy's action rests on few logged steps.

    Attributes:
        state: the model's state, or the likeliest one, if its states are numbered.
        where: the state or the readings, in words.
        action: the action's name, or the range of a real action.
        logged: the effective number of logged steps that bear on it.
        share: the share of the policy's steps that it takes there, by their discounted weight.
    """

    state: int | None
    where: str
    action: str
    logged: float
    share: float


def thin_places(learned: LearnedModel, support: Support, value: PolicyValue) -> list[ThinSupport]:
    """List where a policy acts on little evidence.

    Args:
        learned: the model.
        support: the counts of the logged steps.
        value: holds the policy's simulated episodes.

    Returns:
        The places that matter most, by their share over the root of their count.
    """
    model = learned.model
    counts = support.counts(value.pairs)
    thin = np.flatnonzero(counts < _THIN_COUNT)
    points, actions = value.pairs
    observations = value.rollouts.observations
    is_observed = isinstance(model, DiscreteModel) and model.shows_state
    states = observations[:, 0] if is_observed else places_of(model, points)
    places = observations if states is None else states
    if observations.dtype.kind == "f" and states is None:
        places = np.zeros(len(points))
    keys = np.column_stack([places[thin], actions[thin] * (actions.ndim == 1)])
    groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    shares = np.bincount(groups, value.visits[thin]) / value.visits.sum()

    found = []
    for group in np.flatnonzero(shares >= _MIN_SHARE):
        rows = thin[groups == group]
        state = None if states is None else int(states[rows[0]])
        if state is None or is_observed:
            where = _readings(learned, observations[rows])
        else:
            where = f"state {(model.state_names or {state: state})[state]}"
        if model.action_bounds:
            action = ", ".join(map(_range, actions[rows].T))
        else:
            action = model.action_names[actions[rows[0]]]
        logged = float(np.median(counts[rows]))
        found.append(ThinSupport(state, where, action, logged, float(shares[group])))
    return sorted(found, key=lambda each: -each.share / np.sqrt(each.logged + 0.1))[:_MAX_PLACES]


def _readings(learned: LearnedModel, observations: Array) -> str:
    """Describe some `observations` of a `learned` model. Numbered ones are all the same."""
    model, sensors = learned.model, learned.sensors[:_MAX_SENSORS]
    if isinstance(model, StateSpaceModel):
        values = [_range(each) for each in observations.T]
    else:
        codes = observations[0]
        if isinstance(model, DiscreteModel):
            codes = MixedRadix(model.observation_sizes).decode(codes[0])
        pairs = zip(sensors, codes, strict=False)
        values = [[*sensor.labels, "missing"][code] for sensor, code in pairs]
    return ", ".join(f"{each.name} {text}" for each, text in zip(sensors, values, strict=False))


def _range(values: Array) -> str:
    """Describe the middle 80% of some real `values`."""
    low, high = np.quantile(values, [0.1, 0.9])
    return f"{low:.3g} to {high:.3g}"
