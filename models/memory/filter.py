"""The exact filter of a `MemoryNetwork`. The state is a function of the history, so it is known."""

from dataclasses import dataclass

import numpy as np

from ..filters.interface import Belief, Evidence, Filter
from ..numerics.arrays import Array, Floats
from .hidden import CERTAIN
from .network import MemoryNetwork
from .registers import RATE_LEVELS
from .variables import NONE, Operation, Variable


@dataclass
class KnownMemory(Belief):
    """Certainty about the state of a memory network.

    Attributes:
        states: (B, D), the latest readings and the contents of the registers.
        model: the network.
    """

    states: Array
    model: MemoryNetwork

    def weighted_states(self) -> tuple[Array, Floats]:
        states = self.states[..., None, :]
        return states, np.ones(states.shape[:-1])

    def features(self) -> Floats:
        """Return (B, F) inputs for a neural network: the readings, and each memory variable.

        A count or a rate is scaled to about 1, and any other value is one-hot. An array that is
        read at the action being considered gives all its entries, and a hidden variable its belief.
        """
        model = self.model
        layout = model.layout
        states = np.atleast_2d(self.states)
        parts = [np.arange(layout.sizes[each]) == states[:, each, None] for each in layout.readings]
        for variable, record in zip(model.variables, model.dynamics.records, strict=True):
            if not variable.is_memory:
                continue
            entries = np.zeros((1, 1), np.int64)
            if variable.chain:
                entries = 1 + np.arange(variable.chain.n_states)[None]
            elif variable.lookup in layout.actions:
                entries = np.arange(1, record["width"])[None]
            elif variable.lookup != NONE:
                entries = states[:, variable.lookup, None] + 1
            values = states[np.arange(len(states))[:, None], record["address"] + entries]
            parts.append(_encoded(values, variable, model).reshape(len(states), -1))
        return np.hstack(parts, dtype=np.float64).reshape(*self.states.shape[:-1], -1)


def _encoded(values: Array, variable: Variable, model: MemoryNetwork) -> Array:
    match variable.operation:
        case Operation.SIGNAL | Operation.COUNT | Operation.SINCE:
            return np.asarray(np.log(values + 2.0) / np.log(model.longest_episode + 2))
        case Operation.RATE:
            return values / RATE_LEVELS
        case Operation.HIDDEN:
            return values / CERTAIN
        case Operation.LATCH:
            size = max(code for _, code in variable.codes) + 1
        case Operation.CYCLE:
            size = variable.length
        case _:
            size = model.layout.sizes[variable.source]
    return np.asarray(np.arange(size) == values[..., None])


class MemoryFilter(Filter):
    """Updates the registers with each action and observation. No evidence is impossible for it.

    Args:
        model: the network.
    """

    thread_safe = True

    def __init__(self, model: MemoryNetwork) -> None:
        self.model = model

    def initial_beliefs(self, count: int) -> KnownMemory:
        return KnownMemory(self.model.blank_states(count), self.model)

    def update_batch(self, beliefs: KnownMemory, evidence: Evidence) -> tuple[KnownMemory, bool]:
        states = self.model.updated(beliefs.states, evidence.actions, evidence.observations)
        return KnownMemory(states, self.model), False
