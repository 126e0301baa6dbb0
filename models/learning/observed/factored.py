"""A world whose state is several observed variables: a factored MDP, or dynamic Bayes net (DBN).

Each variable depends on only a few of the others. Finding those few lets the model predict a
combination of values that it never saw. The method is score-based structure learning on a network
of two time slices, with a separate network for the start. Ours also has the action as a parent and
the episode's ending as a child, and follows the search with backward elimination.

Reference: Friedman, Murphy and Russell (1998), "Learning the structure of dynamic probabilistic
networks", UAI.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations, permutations

import numpy as np

from ...bayesnet.dataset import Dataset
from ...bayesnet.learning.scores import MAX_LEARNED_TABLE
from ...bayesnet.learning.structure import learn_structure
from ...decision.network import ACTION, DecisionNetwork, previous
from ...numerics.arrays import Bools, Floats, Ints
from ...numerics.codes import MISSING, number_rows
from ..coded import CodedEpisodes
from ..columns import Sensor, unused_name
from ..constraints import REWARD, ModelConstraints
from ..dirichlet import log_marginal_of_pairs
from ..family import ExportedModel
from ..penalties import untried_action_penalties
from .gaps import complete_starts, incomplete_steps_score
from .rewards import additive_rewards

# These are round numbers, and were not tuned.
_DBN_SEARCH_PATIENCE = 8
"""The `patience` of the structure search. It is low because the search runs after every round."""
_DBN_ARC_COST = 6.0
"""The nats charged for each parent. A prior fitted to the table makes an idle one almost free."""
_REWARD_DECIMALS = 4
"""Predicted rewards that agree to so many decimals count as one prediction in the score."""


class FactoredFit:
    """The structure of the steps from one complete observation to the next.

    Args:
        data: the episodes, which must have a complete step.
        sensors: their sensors, which are the state's variables.
        constraints: the parents and tables that the user has fixed.
        seed: the seed of the structure searches.

    Attributes:
        ending: the name of the variable that says whether the step terminated the episode.
        parents: the parents of each variable, and of the ending.
    """

    def __init__(
        self,
        data: CodedEpisodes,
        sensors: Sequence[Sensor],
        constraints: ModelConstraints,
        seed: int,
    ) -> None:
        self._data = data
        self._sensors = list(sensors)
        self._constraints = constraints
        self._seed = seed
        self._states = {sensor.name: sensor.labels for sensor in sensors}
        names = list(self._states)
        self._causes = [ACTION, *map(previous, names)]
        self.ending = unused_name("ended", names)

        episodes = data.episodes
        self._rows = rows = episodes.complete_steps()
        before = episodes.readings[rows - 1]
        after = episodes.readings[rows]
        # Where a log omits the last observation of an episode, nothing is taken to have changed.
        is_shown = (after != MISSING).all(axis=1)
        after = np.where(is_shown[:, None], after, before)
        self._shows_last_observations = bool(is_shown.all())
        columns = [episodes.actions[rows], *before.T, *after.T, 1 * episodes.ended[rows]]
        sizes = [data.n_actions, *data.sizes, *data.sizes, 2]
        self._columns = dict(zip([*self._causes, *names, self.ending], columns, strict=True))
        self._sizes = dict(zip(self._columns, sizes, strict=True))
        self._starts = complete_starts(episodes)

        self.parents = self._find_parents()
        self._terminal = self._terminal_states()
        # If the state reached does not show that the episode has ended, an added variable does.
        self._has_ending_variable = self._terminal is None and bool(episodes.ended.any())

    def _find_parents(self) -> dict[str, list[str]]:
        names = list(self._states)
        given = self._constraints.parents
        fixed = {name: given[name] for name in names if name in given}
        required = [(parent, name) for name, parents in fixed.items() for parent in parents]
        forbidden = list(permutations(self._causes, 2))
        for name, parents in fixed.items():
            forbidden += [(other, name) for other in self._columns if other not in (name, *parents)]
        if not self._shows_last_observations:
            # A table that the user fixed does not know that we filled those observations in.
            forbidden += [(name, self.ending) for name in fixed]
        net = learn_structure(
            Dataset(self._sizes, np.column_stack([*self._columns.values()])),
            tiers=[self._causes, names, [self.ending]],
            required=required,
            forbidden=forbidden,
            patience=_DBN_SEARCH_PATIENCE,
            seed=self._seed,
        )
        found = {n: self._by_elimination(n, net.parents[n]) for n in (*names, self.ending)}
        return found | {name: list(parents) for name, parents in fixed.items()}

    def _by_elimination(self, name: str, found: Sequence[str]) -> list[str]:
        """Return the parents `found`, or better ones from backward elimination.

        Adding parents one by one misses those that matter only together, as in a sum modulo n. So
        we also begin from every cause, where that fits in a table, and take parents away.
        """
        values = self._columns[name]
        options = [list(found)]
        parents = [other for other in self._columns if other in self._causes or other in found]
        if math.prod(self._sizes[each] for each in (name, *parents)) <= MAX_LEARNED_TABLE:
            options.append(parents)
            while parents:
                fewer = ([kept for kept in parents if kept != cut] for cut in parents)
                parents = max(fewer, key=lambda option: self._local_score(values, option))
                options.append(parents)
        return max(
            options, key=lambda each: self._local_score(values, each) - _DBN_ARC_COST * len(each)
        )

    def _local_score(self, values: Ints, parents: Sequence[str]) -> float:
        return log_marginal_of_pairs(self._contexts(parents), values)

    def _contexts(self, parents: Sequence[str]) -> Ints:
        """Number the joint values that the parents take in the complete steps."""
        constant = np.zeros_like(self._rows)
        return number_rows([constant, *(self._columns[name] for name in parents)])[1]

    def score(self, threshold: float) -> float:
        """Return the log marginal likelihood, or an upper bound on it that is below `threshold`."""
        data = self._data
        columns = self._columns
        goes_on = ~data.episodes.ended[self._rows]
        total = incomplete_steps_score(data) + self._endings_score()
        for name in self._states:
            contexts = self._contexts(self.parents[name])
            total += log_marginal_of_pairs(contexts[goes_on], columns[name][goes_on])
        for starts in data.readings[data.episodes.firsts].T:
            total += log_marginal_of_pairs(np.zeros_like(starts), starts + 1)
        if total < threshold:  # The rewards, which are costly to fit, can only lower it.
            return total

        # The class of reward is explained by the predicted reward, or by one table's variables.
        predicted = np.zeros(len(goes_on))
        for scope, table in self._rewards.items():
            predicted = predicted + table[tuple(columns[name] for name in scope)]
        predictions = np.unique(predicted.round(_REWARD_DECIMALS), return_inverse=True)[1]
        return total + max(
            log_marginal_of_pairs(contexts[goes_on], data.outcomes[self._rows[goes_on]])
            for contexts in (predictions, *map(self._contexts, self._rewards))
        )

    def _endings_score(self) -> float:
        """Return the score of whether each step ended its episode, and with which reward.

        No family is scored on the observation that comes with an ending, so it must not be used to
        predict the ending either. The parents are the best of the variables before the step.
        """
        data = self._data
        kinds = (1 + data.outcomes[self._rows]) * data.episodes.ended[self._rows]
        if not kinds.any():
            return 0.0
        parents = list(self._causes)
        best = self._local_score(kinds, parents)
        for cause in self._causes:
            fewer = [each for each in parents if each != cause]
            if (score := self._local_score(kinds, fewer)) >= best:
                best, parents = score, fewer
        return best

    def export(self, action_names: Sequence[str], discount: float) -> ExportedModel:
        """Return the network, with these `action_names` and this `discount`.

        Its tables are ratios of counts. In a case that was never seen, a variable keeps its value.
        """
        states = dict(self._states)
        step = {name: self._step_node(name) for name in self._states}
        start = self._start_nodes()
        ending = self._terminal
        if self._has_ending_variable:
            states[self.ending] = ("no", "yes")
            step[self.ending] = self._step_node(self.ending)
            start[self.ending] = [], np.array([1.0, 0.0])
            ending = [self.ending], np.array([False, True])
        utilities = {
            f"{REWARD} {number}" if len(self._rewards) > 1 else REWARD: (list(scope), table)
            for number, (scope, table) in enumerate(self._rewards.items(), 1)
        }
        model = DecisionNetwork(states, {}, action_names, step, start, utilities, ending, discount)
        penalties = untried_action_penalties(self._data.episodes, len(action_names))
        return ExportedModel(model, self._sensors, penalties)

    def _counts(self, names: Sequence[str]) -> Floats:
        shape = [self._sizes[name] for name in names]
        cells = np.ravel_multi_index([self._columns[name] for name in names], shape)
        return np.bincount(cells, minlength=math.prod(shape)).astype(np.float64).reshape(shape)

    def _step_node(self, name: str) -> tuple[list[str], Floats]:
        """Return a variable's parents and its table."""
        parents = self.parents[name]
        counts = self._counts([*parents, name])
        if (table := self._constraints.table(name, counts.shape)) is not None:
            return parents, table
        if name == self.ending:
            if_unseen = np.array([1.0, 0.0])
        elif previous(name) in parents:
            values = np.ix_(*map(range, counts.shape))
            if_unseen = values[parents.index(previous(name))] == values[-1]
        else:
            if_unseen = counts.reshape(-1, counts.shape[-1]).sum(axis=0)
        counts = np.where(counts.any(axis=-1, keepdims=True), counts, if_unseen)
        return parents, counts / counts.sum(axis=-1, keepdims=True)

    def _start_nodes(self) -> dict[str, tuple[list[str], Floats]]:
        """Learn the network of the first state.

        The variables that decide the ending keep their joint frequencies, so that no episode of
        the model starts in a terminal state.
        """
        joint = self._terminal[0] if self._terminal else []
        net = learn_structure(
            Dataset(self._states, self._starts),
            method="hill-climb",
            required=combinations(joint, 2),
            tiers=[joint, [name for name in self._states if name not in joint]],
            seed=self._seed,
        )
        return {name: (list(net.parents[name]), net.tables[name]) for name in self._states}

    def _terminal_states(self) -> tuple[list[str], Bools] | None:
        """Return the ending as a function of some variables of the state reached, if it is one."""
        names = list(self._states)
        used = [name for name in names if {name, previous(name)} & {*self.parents[self.ending]}]
        if not used or not self._shows_last_observations:
            return None
        # The last axis says whether the state was seen going on, and whether it was seen ending.
        seen = self._counts([*used, self.ending]) > 0
        seen[(*self._starts.T[[names.index(name) for name in used]], 0)] = True
        return None if seen.all(axis=-1).any() else (used, seen[..., 1])

    @cached_property
    def _rewards(self) -> Mapping[tuple[str, ...], Floats]:
        """The tables whose sum is the reward, by their variables."""
        given = self._constraints.parents.get(REWARD)
        if given is not None:
            table = self._constraints.table(REWARD, [self._sizes[name] for name in given])
            if table is not None:
                return {tuple(given): table}
        names = [*self._causes, *self._states]
        if self._has_ending_variable:
            names.append(self.ending)
        columns = {name: self._columns[name] for name in given or names}
        return additive_rewards(columns, self._sizes, self._data.episodes.rewards[self._rows])
