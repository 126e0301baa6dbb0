"""The bootstrap particle filter, which needs only samples from a model and their likelihoods.

Each update resamples if the weights have grown uneven, moves every particle by a draw from the
model, and multiplies its weight by the likelihood of the observation. See Gordon, Salmond and Smith
(1993), "Novel approach to nonlinear/non-Gaussian Bayesian state estimation".

Ours differs in two ways. Resampling comes first, so that the belief that a planner sees has not yet
paid resampling's noise. And when no particle fits the evidence, new ones are drawn that do.

Shapes use B for the episodes of a batch and N for the particles of each.
"""

from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..discrete import DiscreteModel
from ..gaussian.base import AdditiveGaussian
from ..numerics.arrays import Array, Bools, Floats, Ints
from ..numerics.checks import require_count, require_probability
from ..numerics.draws import KeyedGenerator, children, derive, stream
from ..numerics.threads import COUNTING
from ..simulator import START, Simulator, bounds_of, require_model
from ..tabular.base import TabularModel
from . import particle_kernels as kernels
from .arguments import (
    action_codes,
    impossible_evidence,
    observation_codes,
    one_per_belief,
    real_action_per_belief,
    split_episodes,
)
from .beliefs import Particles
from .interface import Evidence, Filter
from .particle_propagation import Propagator
from .particle_smoother import NO_ANCESTORS, smooth_genealogy
from .particle_steps import EpisodeStep, ParticleUpdate, fitting_states, step_of
from .resampling import scheme_code

MAX_PARTICLES = 100_000_000
"""A belief of this many particles already takes 2.4 GB."""


class ParticleFilter(Filter):
    """Follows any `Simulator`, for one episode or a batch. Its beliefs are `Particles`.

    An observation of None is a skipped reading. When every weight is zero, the filter draws new
    particles that fit the observation. `start` and `update` raise `ImpossibleEvidenceError` only
    where the model's tables show that no state at all can give it.

    Args:
        model: the model to follow.
        particles: the number of particles, N.
        resampling: "systematic", "stratified", "residual" or "multinomial".
        threshold: resample when the effective sample size falls below this share of the
            particles: 1 is always, 0 never.
        seed: for the draws of `start` and `update`. An agent supplies its own.

    Attributes:
        recoveries: how often every weight was zero.
        on_update: None, or a function to call with the `ParticleUpdate` of every update. It
            changes no draw and no result.
    """

    def __init__(
        self,
        model: Simulator,
        particles: int = 1000,
        resampling: str = "systematic",
        threshold: float = 0.5,
        seed: int | None = None,
    ) -> None:
        require_model(model)
        self.model = model
        self.n_particles = require_count("particles", particles, most=MAX_PARTICLES)
        self.resampling = resampling
        self.threshold = require_probability("The resampling threshold", threshold)
        self.recoveries = 0
        self.on_update: Callable[[ParticleUpdate], None] | None = None
        self._scheme = scheme_code(resampling)
        self._root_key = stream(seed, "particle filter")
        self._episodes_started = 0
        self._generator = KeyedGenerator()
        self._discrete = model if isinstance(model, DiscreteModel) else None
        self._bounds = bounds_of(model)
        self._propagator = Propagator(model)
        # Nothing is known about whether a user's NumPy functions may run in several threads.
        self.thread_safe = self._discrete is not None

    def start(self, observation: Any = None, batch: int | None = None) -> Particles:
        """Return the belief at the start of an episode.

        Args:
            observation: the observation at reset, or one for each episode of a batch.
            batch: the number of episodes. Numbered observations, and the readings of a Gaussian
                model, show it by their shape.
        """
        if batch is None and self._discrete:
            codes = observation_codes(self._discrete, observation)
            batch = len(codes) if codes.ndim else None
        elif batch is None and isinstance(self.model, AdditiveGaussian):
            shape = self.model.batch_shape(observation)
            batch = shape[0] if shape else None
        count = 1 if batch is None else require_count("batch", batch)
        keys = children(self._root_key, self._episodes_started, count)
        self._episodes_started += count
        unused = replace(self.initial_beliefs(count), key=keys)
        bounds = self._bounds
        actions = np.zeros((count, len(bounds[0]))) if bounds else np.full(count, START)
        return self._update_or_raise(unused, True, actions, observation, False, batch is not None)

    def update(
        self,
        belief: Particles,
        action: Any = None,
        observation: Any = None,
        terminated: ArrayLike = False,
    ) -> Particles:
        """Return the belief after one step, as new `Particles`.

        Args:
            belief: the belief before the step, or a batch of them.
            action: the action taken, which is a (U,) vector if actions are real. A batch takes one
                for all, or one for each. It may be left out if the model has only one action.
            observation: what was seen after it.
            terminated: whether the step ended the episode.
        """
        try:
            batched = belief.weights.ndim == 2
        except AttributeError:
            raise ValueError(
                f"Expected the Particles that `start` gave; got {type(belief)}."
            ) from None
        if not batched:
            belief = Particles(
                belief.states[None],
                belief.weights[None],
                belief.log_weights[None],
                belief.log_likelihood[None],
                belief.key[None],
            )
        shape = belief.key.shape if batched else ()
        actions: Array
        if bounds := self._bounds:
            actions = real_action_per_belief(bounds, action, shape)
        else:
            actions = one_per_belief("action", action_codes(self.model, action), shape)
        return self._update_or_raise(belief, False, actions, observation, terminated, batched)

    def smooth(self, actions: Any, observations: Any, terminated: ArrayLike = False) -> Particles:
        """Return the belief at each step of an episode, given the later observations too.

        A batch of episodes lies along leading axes, and each gets the result that it would alone.

        Args:
            actions: the episode's T actions.
            observations: T + 1 of them, the first being the one at reset; or T without that one.
            terminated: whether the last step ended the episode. A batch takes one, or one for each.

        Returns:
            A batch of T + 1 beliefs. `particle_smoother.py` says how far each looks ahead.
        """
        batch, episodes = split_episodes(self._bounds, actions, observations, terminated)
        kept = self.n_particles * sum(len(taken) + 1 for taken, _, _ in episodes)
        require_count("The number of particles times steps", kept, most=MAX_PARTICLES)
        steps = [step for episode in episodes for step in self._filter_episode(*episode)]
        ancestors = np.full((len(steps), self.n_particles), NO_ANCESTORS, np.int32)
        for t, (_, is_descended) in enumerate(steps):
            if is_descended:
                ancestors[t] = self._next_ancestors(steps[t - 1][0])
        names = vars(steps[0][0])
        beliefs = Particles(*(np.array([vars(each)[name] for each, _ in steps]) for name in names))
        del steps
        smooth_genealogy(beliefs.weights, beliefs.log_weights, ancestors)
        arrays = vars(beliefs).values()
        return Particles(*(array.reshape(*batch, -1, *array.shape[1:]) for array in arrays))

    def log_likelihood(
        self, actions: Any, observations: Any, terminated: ArrayLike = False
    ) -> Floats:
        """Estimate log P(the observations, and the episode lasting as it did | the actions).

        Every call uses the same random numbers, so that models can be compared.

        Args:
            actions, observations, terminated: an episode or a batch, as for `smooth`.

        Returns:
            One number, or one for each episode.
        """
        batch, episodes = split_episodes(self._bounds, actions, observations, terminated)
        totals = []
        for episode in episodes:
            [(last, _)] = deque(self._filter_episode(*episode), maxlen=1)
            totals.append(last.log_likelihood)
        return np.array(totals).reshape(batch)[()]

    def _filter_episode(
        self, actions: Any, observations: Any, terminated: bool
    ) -> Iterator[tuple[Particles, bool]]:
        """Yield each step's belief, and whether its particles descend from the last step's."""
        actions = list(actions)
        observations = list(observations)
        if len(observations) == len(actions):
            observations.insert(0, None)
        if len(observations) != len(actions) + 1:
            raise ValueError(
                "An episode has as many observations as actions, or one more; got "
                f"{len(actions)} actions and {len(observations)} observations."
            )
        # A copy has its own counts of episodes and recoveries, so every call draws alike.
        tracker = copy(self)
        tracker._episodes_started = 0
        belief = tracker.start(observations[0])
        yield belief, False
        for step, action in enumerate(actions, 1):
            recoveries = tracker.recoveries
            ended = terminated and step == len(actions)
            belief = tracker.update(belief, action, observations[step], ended)
            yield belief, tracker.recoveries == recoveries

    def _next_ancestors(self, belief: Particles) -> Ints:
        """Return the (N,) ancestors that `update` draws from a single `belief`."""
        weights = belief.weights[None], belief.log_weights[None]
        step = np.zeros(1, np.int64), belief.key[None]
        ancestors, _, _ = kernels.select_ancestors(*weights, *step, self._scheme, self.threshold)
        return np.asarray(ancestors[0])

    def initial_beliefs(self, count: int) -> Particles:
        zeros = np.zeros((count, self.n_particles))
        if self._discrete:
            example = np.zeros(1, np.int64)
        else:
            example, _ = self.model.sample_start(1, self._generator.at(self._root_key))
        states = np.zeros(zeros.shape + example.shape[1:], example.dtype)
        return Particles(states, zeros, zeros, np.zeros(count), np.zeros(count, np.uint64))

    def update_batch(self, beliefs: Particles, evidence: Evidence) -> tuple[Particles, Bools]:
        return self._update(beliefs, evidence, may_raise=False)

    def _update_or_raise(
        self,
        old: Particles,
        starts: bool,
        actions: Array,
        observation: Any,
        terminated: ArrayLike,
        batched: bool,
    ) -> Particles:
        """Read a user's actions, observation and `terminated`, and update.

        `old` has a batch axis even if the user's belief was not `batched`.
        """
        shape = old.key.shape if batched else ()
        if self._discrete:
            codes = observation_codes(self._discrete, observation)
            observation = one_per_belief("observation", codes, shape)
        elif isinstance(self.model, AdditiveGaussian) and observation is not None:
            observation = self.model.checked_readings(observation, shape).reshape(len(old.key), -1)
        elif not batched or observation is None:
            observation = [observation] * len(old.key)
        elif len(observation) != len(old.key):
            raise ValueError(f"Expected {len(old.key)} observations; got {len(observation)}.")
        ended = None if terminated is False else np.full(shape, terminated, bool).reshape(-1)
        evidence = Evidence(np.full(len(actions), starts), actions, observation, old.key, ended)
        new, _ = self._update(old, evidence, may_raise=True)
        if batched:
            return new
        return Particles(
            new.states[0], new.weights[0], new.log_weights[0], new.log_likelihood[0], new.key[0]
        )

    def _update(
        self, old: Particles, evidence: Evidence, may_raise: bool
    ) -> tuple[Particles, Bools]:
        starts, actions, _, keys, ended = evidence
        if actions.ndim > 1:
            # The kernels that resample and normalise ask only which episodes start.
            actions = np.where(starts, START, 0)
        count = len(actions)
        shape = (count, self.n_particles)
        if not old.states.shape[:2] == old.weights.shape == old.log_weights.shape == shape:
            raise ValueError(
                f"Expected particles of shape {shape}; got states {old.states.shape}, weights "
                f"{old.weights.shape} and log weights {old.log_weights.shape}."
            )
        if not len(old.log_likelihood) == len(keys) == count:
            raise ValueError(f"Expected a key and a log-likelihood for each of {count} beliefs.")
        recovered = np.zeros(count, bool)
        if ended is None:
            ended = recovered.copy()

        ancestors, log_weights, weights = kernels.select_ancestors(
            old.weights, old.log_weights, actions, keys, self._scheme, self.threshold
        )
        if self.on_update:
            # The next stages overwrite their inputs.
            selected = ancestors.copy(), log_weights.copy()
        states = self._propagator.propagate(old.states, ancestors, log_weights, evidence, ended)
        if self.on_update:
            propagated = states.copy(), log_weights.copy()
        maxima, depleted = kernels.subtract_maxima(log_weights, weights)
        for row in depleted.tolist():
            rng = self._generator.at(derive(keys[row], kernels.RECOVERY_DRAWS))
            fitting = self._recover(old[row], step_of(evidence, row), rng, may_raise)
            if fitting is not None:
                states[row] = fitting
            log_weights[row] = weights[row] = 0.0  # Until the next line, both hold logarithms.
            recovered[row] = True
        np.exp(weights, weights)
        log_likelihoods, next_keys = kernels.normalise(
            weights, log_weights, maxima, old.log_likelihood, actions, keys
        )
        new = Particles(states, weights, log_weights, log_likelihoods, next_keys)
        if self.on_update:
            self.on_update(ParticleUpdate(*selected, *propagated, new, recovered))
        return new, recovered

    def _recover(
        self, old: Particles, step: EpisodeStep, rng: Generator, may_raise: bool
    ) -> Array | None:
        """Return N new states for a depleted belief, or None if there are none.

        If no state fits the step, this raises if it `may_raise` and the tables prove it. Otherwise
        it tries again without the observation.
        """
        fitting = fitting_states(self.model, old, step, rng)
        if fitting is None and may_raise and isinstance(self.model, TabularModel):
            raise impossible_evidence(self.model, step.action, step.observation)
        if fitting is None:
            fitting = fitting_states(self.model, old, step._replace(observation=None), rng)
        with COUNTING:
            self.recoveries += 1
        return fitting
