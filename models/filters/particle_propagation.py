"""The particle filter's prediction and weighting, for a batch of B beliefs of N particles each.

A discrete model and a `LinearGaussian` have compiled code for these. Any other simulator is called
through its NumPy methods, one episode at a time.
"""

from functools import partial
from typing import Any

import numpy as np

from ..discrete import DiscreteModel
from ..gaussian.dynamics import propagate_particles
from ..gaussian.linear import LinearGaussian
from ..numerics.arrays import Array, Bools, Floats, Ints, frozen
from ..numerics.draws import KeyedGenerator, derive, derive_each
from ..numerics.kernels import specialised
from ..simulator import Simulator
from . import particle_kernels as kernels
from .interface import Evidence
from .particle_steps import move, step_of, weigh


class Propagator:
    """Moves particles by draws from a `model`, and weighs them by the evidence's likelihood."""

    def __init__(self, model: Simulator) -> None:
        self._model = model
        self._discrete = model if isinstance(model, DiscreteModel) else None
        self._generator = KeyedGenerator()
        self._compiled: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_compiled": None}

    def propagate(
        self, states: Array, ancestors: Ints, log_weights: Floats, evidence: Evidence, ended: Bools
    ) -> Array:
        """Return the (B, N, ...) states that the ancestors move to, and add to their log weights.

        Args:
            states: (B, N, ...), the particles before the step.
            ancestors: (B, N), the index of each new particle's ancestor. It may be overwritten.
            log_weights: (B, N), to which the log-likelihoods are added in place.
            evidence: the step of each episode.
            ended: (B,), `evidence.terminated`, or all false if that is None.
        """
        starts, actions, observations, keys, _ = evidence
        if self._discrete:
            return self._propagate_compiled(
                states, ancestors, log_weights, actions, observations, ended, keys
            )
        if type(self._model) is LinearGaussian:
            return propagate_particles(
                self._model,
                states,
                ancestors,
                log_weights,
                starts,
                actions,
                self._model.checked_readings(observations, (len(actions),)),
                derive_each(np.ascontiguousarray(keys, np.uint64), kernels.TRANSITION_DRAWS),
            )
        return self._propagate_in_numpy(states, ancestors, log_weights, evidence)

    def _propagate_compiled(
        self,
        states: Array,
        ancestors: Ints,
        log_weights: Floats,
        actions: Ints,
        observations: Any,
        ended: Bools,
        keys: Array,
    ) -> Array:
        """Propagate a discrete model. The arguments are those of `particle_kernels.propagate`."""
        assert self._discrete is not None
        # A slice of a batch is strided, which the specialised kernel would not notice.
        states = np.ascontiguousarray(states, np.int64)
        keys = np.ascontiguousarray(keys, np.uint64)
        particle_keys = np.empty(ancestors.shape, np.uint64)
        arrays = (ancestors, log_weights, actions, observations, ended, keys, particle_keys)
        if self._compiled is None:
            model = (self._discrete.dynamics, min(self._discrete.n_states, 2**63 - 1))
            machine_code = specialised(kernels.propagate, *model, frozen(states.view()), *arrays)
            self._compiled = partial(machine_code, *model)
        self._compiled(states, *arrays)
        return ancestors

    def _propagate_in_numpy(
        self, states: Array, ancestors: Ints, log_weights: Floats, evidence: Evidence
    ) -> Array:
        """Propagate through the model's NumPy methods."""
        moved = []
        for row in range(len(ancestors)):
            step = step_of(evidence, row)
            rng = self._generator.at(derive(evidence.keys[row], kernels.TRANSITION_DRAWS))
            reached = move(self._model, states[row].take(ancestors[row], axis=0), step, rng)
            log_weights[row] += weigh(self._model, reached, step)
            moved.append(reached)
        return moved[0][None] if len(moved) == 1 else np.array(moved)
