"""Hidden variables for a memory network: a small hidden Markov chain behind each noisy sensor.

Each chain is fitted to one sensor's readings alone, by the split-merge search of the `hmm` family.
It is then a candidate like any other, and stays only if it raises the network's score. So a network
may have several hidden variables beside its delays and counts, where one flat hidden state would
need a value for every combination of them all.
"""

import numpy as np
from numpy.random import Generator

from ...memory.hidden import HiddenChain
from ...memory.variables import CLOCK, NONE, Operation, Variable
from ...numerics.arrays import Ints
from ...numerics.codes import MISSING, number_rows
from ...simulator import START
from ..coded import CodedEpisodes
from ..dirichlet import log_marginal_of_pairs
from ..episodes import Episodes
from ..hmm.em import HMMData, HMMFit
from ..hmm.search import SplitMergeSearch
from ..hmm.transitions import TRANSITION_TABLE
from .history import History

# These are round numbers, chosen so that one chain takes about a tenth of a second.
_MAX_CHAINS = 4
"""The most sensors that get a chain in one search."""
_MAX_STATES = 10
"""The most values of a hidden variable. More are left to the `hmm` family."""
_MAX_READINGS = 24
"""A sensor with more values gets no chain."""
_MAX_ACTIONS = 16
"""With more actions, a chain does not depend on them."""
_CHAIN_ROWS = 12_000
"""A chain is fitted to a sample of episodes of this size."""
_CHAIN_EFFORT = 0.1
"""The effort of the search for one chain."""
_CHAIN_PATIENCE = 2
"""That search also stops after so many proposals in a row have failed."""
_MIN_GAIN = 30.0
"""The nats by which a chain must predict its sensor better than the latest reading does."""


def hidden_variables(history: History, rng: Generator) -> list[Variable]:
    """Fit a chain to the sensors that have the most to gain from one.

    Args:
        history: the episodes.
        rng: draws the sample of episodes, and the search's proposals.

    Returns:
        A variable for each sensor whose readings are clearly not a Markov chain themselves.
    """
    layout = history.layout
    signals = history.signals[history.sample_episodes(_CHAIN_ROWS, rng)].astype(np.int64)
    action = layout.last_actions.start
    n_actions = layout.sizes[action] if layout.sizes[action] <= _MAX_ACTIONS else 1
    actions = np.where(signals[:, CLOCK] == 0, START, signals[:, action] % n_actions)
    zeros = np.zeros(len(actions))
    unknown = np.full(len(actions), MISSING)
    series = {}
    for source in layout.readings:
        if layout.sizes[source] <= _MAX_READINGS:
            episodes = Episodes(actions, signals[:, [source]], zeros, zeros > 0, unknown)
            series[source] = CodedEpisodes(episodes, [layout.sizes[source]], n_actions)
    scores = {source: _markov_scores(coded) for source, coded in series.items()}
    gains = {source: markov - independent for source, (independent, markov) in scores.items()}
    found = []
    for source in sorted(gains, key=gains.__getitem__, reverse=True)[:_MAX_CHAINS]:
        markov = scores[source][1]
        # Nothing is hidden behind readings that are independent, or already certain.
        if gains[source] > _MIN_GAIN and markov < -_MIN_GAIN:
            search = SplitMergeSearch(HMMData(series[source]), rng, _CHAIN_EFFORT)
            fit = search.run(None, _CHAIN_PATIENCE)
            if 1 < fit.n_states <= _MAX_STATES and fit.elbo > markov + _MIN_GAIN:
                found.append(_variable(fit, source, action))
    return found


def _markov_scores(coded: CodedEpisodes) -> tuple[float, float]:
    """The log marginal likelihood of one sensor without its previous reading, and with it.

    Each is the better of those with the action and without it.
    """
    actions = coded.episodes.actions
    readings = coded.readings[:, 0]
    previous = np.where(actions == START, MISSING, np.roll(coded.episodes.readings[:, 0], 1))
    shown = readings != MISSING

    def score(*contexts: Ints) -> float:
        if not shown.any():
            return 0.0
        rows = (number_rows([*contexts, inputs])[1] for inputs in (actions, np.minimum(actions, 0)))
        return max(log_marginal_of_pairs(each[shown], readings[shown]) for each in rows)

    return score(), score(previous)


def _variable(fit: HMMFit, source: int, action: int) -> Variable:
    """The variable that tracks a `fit` to the signal `source`; `action` is the last action's."""
    initial = np.tile(fit.initial.probabilities()[0].ravel(), (1, fit.n_states, 1))
    transitions = np.concatenate([initial, fit.transitions.probabilities()[TRANSITION_TABLE]])
    emissions = np.roll(fit.emissions.probabilities()[0], 1, axis=0)  # The reset came last.
    if all(np.allclose(table[1:], table[1]) for table in (transitions, emissions)):
        chain = HiddenChain.of(transitions[:2], emissions[:2])
        return Variable(Operation.HIDDEN, source, 0, NONE, chain=chain)
    return Variable(
        Operation.HIDDEN, source, 0, action, chain=HiddenChain.of(transitions, emissions)
    )
