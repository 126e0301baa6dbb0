"""Episodes as the moves and symbols of a chain, and its weights as tables.

A hidden-state model has these tables, in this order, each as (actions, rows, values):

    start        (1, 1, S)        P(s)
    transitions  (A, S, S + E)    P(s' | s, a); the last E columns are endings, each with its reward
    rewards      (A, S, C)        P(class of reward | a, and either s or s')
    sensors      (A + 1, S, O)    P(o | s', a), one table a sensor; the last "action" is the reset

What is shown as an episode ends can inform no decision, so it is left out.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats, Ints
from ..simulator import START
from .chain import FLOOR, STRETCH, Chain, Weights
from .episodes import MISSING, Episodes, RewardClasses, number_rows

TRANSITIONS, REWARDS, SENSORS = 1, 2, 3
_ENOUGH_RESETS = 20


class Evidence:
    """Coded episodes, ready for EM. Move 0 starts an episode; those that end one come last.

    Attributes:
        outcomes: (N,): each row's class of reward or, after the C of those, its kind of ending.
        readings: (N, K), with `MISSING` where they say nothing of use.
        reward_values, ending_values: (A, C) and (A, E).
    """

    def __init__(self, episodes: Episodes, sizes: Sequence[int], n_actions: int) -> None:
        self.episodes, self.sizes, self.n_actions = episodes, tuple(sizes), n_actions
        actions, ended = episodes.actions, episodes.ended
        going = (actions != START) & ~ended
        paid = RewardClasses.of(episodes.rewards[going], actions[going], n_actions)
        last = RewardClasses.of(episodes.rewards[ended], actions[ended], n_actions)
        self.reward_values = paid.values if going.any() else np.zeros((n_actions, 1))
        self.ending_values = last.values
        self.outcomes = np.full(len(actions), MISSING)
        self.outcomes[going] = paid.codes
        self.outcomes[ended] = self.n_classes + last.codes
        self.readings = np.where(ended[:, None], MISSING, episodes.readings)
        firsts = episodes.firsts
        # A reading that is the same at every reset would otherwise get a state to itself.
        usual = self.readings == self.readings[0]
        settled = ~usual[going].any(axis=0) | (len(firsts) >= _ENOUGH_RESETS)
        self.readings[np.ix_(firsts, usual[firsts].all(axis=0) & settled)] = MISSING
        bounds = firsts[np.unique(firsts // STRETCH, return_index=True)[1]]
        self.chain = Chain(
            self._number_moves(), self._number_symbols(), np.append(bounds, len(actions))
        )

    @property
    def n_classes(self) -> int:
        return len(self.reward_values.T)

    @property
    def n_endings(self) -> int:
        return len(self.ending_values.T)

    def _number_moves(self) -> Ints:
        examples, moves = number_rows([self.outcomes, self.episodes.actions])
        actions, outcomes = self.episodes.actions[examples], self.outcomes[examples]
        split = np.count_nonzero(outcomes < self.n_classes)
        self._going, self._ending = slice(1, split), slice(split, None)
        self._paid = actions[self._going], slice(None), outcomes[self._going]
        self._ends = actions[self._ending], slice(None), outcomes[self._ending] - self.n_classes
        places = actions[self._going], np.arange(split - 1)
        self._by_action = csr_array((np.ones(split - 1), places), (self.n_actions, split - 1))
        self.n_moves = len(examples)
        return moves

    def _number_symbols(self) -> Ints:
        """Also a matrix that says which entry of which sensor's table each symbol involves."""
        actions = self.episodes.actions % (self.n_actions + 1)
        logged = np.where(self.episodes.ended, MISSING, self.episodes.states)
        examples, symbols = number_rows([actions, logged, *self.readings.T])
        self._logged = logged[examples]
        self._offsets = np.cumsum([0, *self.sizes]) * (self.n_actions + 1)
        readings = self.readings[examples]
        entries = self._offsets[:-1] + actions[examples, None] * self.sizes + readings
        shown = np.nonzero(readings != MISSING)
        self._entries = np.where(readings != MISSING, entries, self._offsets[-1])
        self._involved = csr_array(
            (np.ones(len(shown[0])), (entries[shown], shown[0])),
            shape=(self._offsets[-1], len(examples)),
        )
        self.n_symbols = len(examples)
        return symbols

    def path_counts(self, path: Ints, size: int) -> Weights:
        """The counts of one path of states, which may cover only the first rows."""
        moves, symbols = self.chain.moves[: len(path)], self.chain.symbols[: len(path)]
        cells = (moves * size + np.roll(path, 1)) * size + path
        by_move = np.bincount(cells, minlength=self.n_moves * size**2).reshape(-1, size, size)
        by_symbol = np.bincount(symbols * size + path, minlength=self.n_symbols * size)
        return Weights(by_move.astype(np.float64), by_symbol.reshape(-1, size).astype(np.float64))

    def tables(self, counts: Weights, pays_on_arrival: bool) -> list[Floats]:
        """The chain's counts, as counts for each table."""
        size, going = counts.symbols.shape[1], counts.moves[self._going]
        transitions = np.zeros((self.n_actions, size, size + self.n_endings))
        onward = np.asarray(self._by_action @ going.reshape(len(going), size**2))
        transitions[..., :size] = onward.reshape(-1, size, size)
        transitions[..., size:][self._ends] = counts.moves[self._ending].sum(axis=2)
        rewards = np.zeros((self.n_actions, size, self.n_classes))
        rewards[self._paid] = np.einsum("mij->mj" if pays_on_arrival else "mij->mi", going)
        stacked = np.asarray(self._involved @ counts.symbols)
        sensors = [
            stacked[first:last].reshape(self.n_actions + 1, -1, size).transpose(0, 2, 1)
            for first, last in pairwise(self._offsets)
        ]
        return [counts.moves[0].sum(axis=0)[None, None], transitions, rewards, *sensors]

    def weights(self, tables: Sequence[Floats], pays_on_arrival: bool) -> Weights:
        """The chain's weights. Each symbol's are scaled to a peak of 1, which favours no path."""
        start, transitions, rewards, *sensors = tables
        size = start.shape[-1]
        moves = np.zeros((self.n_moves, size, size))
        moves[0] = start[0, 0]
        paid = np.expand_dims(rewards[self._paid], 1 if pays_on_arrival else 2)
        moves[self._going] = transitions[self._paid[0], :, :size] * paid
        np.maximum(moves, FLOOR, out=moves)
        # An ending leads to one state only, and it does not matter which.
        moves[self._ending] = 0.0
        moves[self._ending, :, 0] = np.maximum(transitions[..., size:][self._ends], FLOOR)
        entries = [table.transpose(0, 2, 1).reshape(-1, size) for table in sensors]
        stacked = np.maximum(np.concatenate([*entries, np.ones((1, size))]), FLOOR)
        symbols = stacked[self._entries].prod(axis=1)
        if self._logged.max() != MISSING:
            symbols *= (self._logged[:, None] == np.arange(size)) | (self._logged[:, None] < 0)
        peaks = symbols.max(axis=1, keepdims=True) + 1e-300
        return Weights(moves, np.maximum(symbols / peaks, FLOOR**2))
