"""Moves and weighs one episode's particles through a simulator's NumPy methods.

The particle filter does so for a model that has no compiled draws, and for any model when it must
recover from evidence that none of its particles fits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ..discrete import DiscreteModel
from ..numerics.arrays import Array, Bools, Floats, Ints
from ..simulator import SKIPPED, Action, Simulator
from ..tabular.base import TabularModel
from .beliefs import Particles
from .interface import Evidence
from .resampling import resample

_MIN_RECOVERY_CANDIDATES = 1000
"""A recovery draws at least this many states, to find some that fit. A round number."""


class EpisodeStep(NamedTuple):
    """One episode's part of the `Evidence`. Its action is in the form that the model is given."""

    starts: bool
    action: Action
    observation: Any
    terminated: bool


class ParticleUpdate(NamedTuple):
    """The stages of one update of B beliefs with N particles each, in the order that they ran.

    Attributes:
        ancestors: (B, N), the old particle that each new one is a copy of. Where the filter did
            not resample, particle i is its own ancestor.
        prior_log_weights: (B, N), the log weights after that choice.
        moved: (B, N, ...), the states that the copies moved to, or the first states of an episode.
        weighed_log_weights: (B, N), the prior log weights plus the evidence's log-likelihoods.
        beliefs: the result, which is `moved` with those weights normalised, unless it recovered.
        recovered: (B,), true where every weight was zero, so that new particles were drawn.
    """

    ancestors: Ints
    prior_log_weights: Floats
    moved: Array
    weighed_log_weights: Floats
    beliefs: Particles
    recovered: Bools


def step_of(evidence: Evidence, row: int) -> EpisodeStep:
    """Return the step of the episode in this `row` of `evidence`."""
    starts = bool(evidence.starts[row])
    action: Action
    if evidence.actions.ndim == 1:
        action = int(evidence.actions[row])
    else:
        action = None if starts else evidence.actions[row].copy()
    terminated = evidence.terminated is not None and bool(evidence.terminated[row])
    return EpisodeStep(starts, action, evidence.observations[row], terminated)


def move(model: Simulator, states: Array, step: EpisodeStep, rng: Generator) -> Array:
    """Draw the states that follow some states, or as many first states if the episode starts.

    Args:
        model: the simulator.
        states: (N, ...), which may be overwritten.
        step: gives the action.
        rng: the source of the draws.
    """
    if step.starts:
        moved, _ = model.sample_start(len(states), rng)
    else:
        moved = model.sample_next(states, step.action, rng)
    if moved.shape[:1] != states.shape[:1]:
        raise ValueError(f"The model turned {len(states)} states into shape {moved.shape}.")
    return moved


def weigh(model: Simulator, states: Array, step: EpisodeStep) -> Floats:
    """Return the (N,) log-likelihoods of a step's observation and ending.

    Args:
        model: the simulator.
        states: (N, ...), the states reached.
        step: the step.
    """
    _, action, observation, ended = step
    is_skipped_code = isinstance(observation, np.integer) and observation == SKIPPED
    if observation is None or (is_skipped_code and isinstance(model, DiscreteModel)):
        logs = np.zeros(len(states))
    else:
        observation = np.asarray(observation) if type(observation) is list else observation
        logs = np.asarray(model.log_likelihood(states, action, observation))
    if logs.shape != states.shape[:1]:
        raise ValueError(
            f"The model must give one log-likelihood for each of {len(states)} states; "
            f"got shape {logs.shape}."
        )
    terminal = model.is_terminal(states)
    if terminal is None:
        return logs
    return np.where(terminal, logs, -np.inf) if ended else np.where(terminal, -np.inf, logs)


def fitting_states(
    model: Simulator, old: Particles, step: EpisodeStep, rng: Generator
) -> Array | None:
    """Draw N states that fit a step, as near to the old particles as can be found.

    The first candidates are more moves from the old particles, which keeps what they knew.
    The next are all the states or, for a model without tables, moves from fresh starts.

    Args:
        model: the simulator.
        old: the single belief before the step.
        step: the step to fit.
        rng: the source of the draws.

    Returns:
        (N, ...) states of equal weight, or None if no candidate fits.
    """
    count = max(_MIN_RECOVERY_CANDIDATES, len(old.weights))
    if step.starts:
        ancestors: Ints = np.zeros(count, int)
    else:
        ancestors = resample(old.weights, rng.random(count))
    for from_anywhere in (False, True):
        if not from_anywhere:
            candidates = move(model, old.states[ancestors], step, rng)
        elif isinstance(model, TabularModel):
            candidates = np.arange(model.n_states)
        else:
            first_states, _ = model.sample_start(count, rng)
            candidates = move(model, first_states, step, rng)
        logs = weigh(model, candidates, step)
        if (largest := logs.max()) > -np.inf:
            return candidates[resample(np.exp(logs - largest), rng.random(len(old.weights)))]
    return None
