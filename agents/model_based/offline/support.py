"""How many logged steps bear on taking an action in a situation.

A situation is a belief, here reduced to a *point*. Where the state is observed and recurs, the
point is the state, and the steps are simply counted. Elsewhere it is a vector, and steps in like
situations count too, as in a Gaussian process regression. The *effective count* is then the number
of steps in that very situation which would leave the same posterior variance.

The same regression says how to weigh the logged steps so that they stand in for another policy's.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from ....models.decision.network import DecisionNetwork
from ....models.discrete import DiscreteModel, FiniteModel
from ....models.filters.interface import Belief, weighted_histogram
from ....models.gaussian.learned import StateSpaceModel
from ....models.learning.family import Model
from ....models.numerics.arrays import Array, Floats, Ints
from .basis import Basis
from .replay import Replay

# These are round numbers, and were not tuned.
_MIN_VISITS_TO_TABULATE = 10
"""An observed state of several variables is counted as one if each recurs so often on average."""
_MAX_LINEAR_FEATURES = 400
"""The most linear features of a point."""
_MAX_COVARIANCE_ENTRIES = 2**22
"""There are fewer if the covariances of all the actions would have more entries than this."""
_GLOBAL_VARIANCE = 100.0
"""The prior variance of a constant or linear effect, as a multiple of the noise's. It is vague."""
_LOCAL_VARIANCES = (1e-6, 0.01, 0.1, 2.0, 30.0)
"""The same for a local effect. The marginal likelihood chooses among these."""
_CONTINUOUS_LOCAL_VARIANCE = 2.0
"""The least of them for a continuous state. Whatever happens in a numbered state is linear in the
belief, but nothing says that a continuous one behaves alike far from the data."""


class Pairs(NamedTuple):
    """n situations, each with an action.

    Attributes:
        points: (n,) or (n, D).
        actions: (n,), or (n, U) if actions are real.
    """

    points: Array
    actions: Array


class Reweighting(NamedTuple):
    """How n logged steps stand in for a policy's steps.

    Attributes:
        weights: (n,): the discounted number of the policy's steps for which each stands.
        unseen_variance: the variance of the total error over the policy's steps, from effects that
            the weighted steps cannot show.
    """

    weights: Floats
    unseen_variance: float


class TabularSupport(NamedTuple):
    """Counts for an observed state. A point is a row of the table.

    Attributes:
        states: (S,): the states in which the log acts, in ascending order.
        table: (S + 1, A): the counts. The last row stands for every other state.
    """

    states: Ints
    table: Floats

    def locate(self, model: Model, beliefs: Belief) -> Ints:
        """Return the (B,) points for some `beliefs` in a `model`."""
        states = likeliest_states(beliefs)
        places = np.searchsorted(self.states, states)
        return np.where(self.states.take(places, mode="clip") == states, places, len(self.states))

    def features(self, points: Ints) -> csr_array:
        """Return a constant and an indicator of each state, for a value function of `points`."""
        columns = np.column_stack([0 * points, points + 1]).ravel()
        starts = np.arange(0, len(columns) + 1, 2)
        shape = len(points), len(self.table) + 1
        return csr_array((np.ones(len(columns)), columns, starts), shape)

    def counts(self, pairs: Pairs) -> Floats:
        """Return the (n,) logged steps for some `pairs`."""
        return self.table[pairs]

    def reweighting(
        self, logged: Pairs, errors: Floats, wanted: Pairs, visits: Floats
    ) -> Reweighting:
        """Weigh some logged steps by how much more often a policy takes them.

        Args:
            logged: n logged steps.
            errors: (n,): the model's errors there, whose weighted sum is wanted.
            wanted: m steps of the policy.
            visits: (m,): the discounted number of steps in an episode for which each stands.

        Returns:
            The weights. The policy's steps that the log lacks are left out.
        """
        cells, wanted_cells = (np.ravel_multi_index(p, self.table.shape) for p in (logged, wanted))
        totals = np.bincount(wanted_cells, visits, self.table.size)
        return Reweighting(totals[cells] / np.bincount(cells)[cells], 0.0)


class SmoothSupport(NamedTuple):
    """Effective counts for a belief that is a vector. There is a regression for each of G groups.

    Each numbered action is a group. Real actions make one group, and join the point as its input.

    Attributes:
        basis: the features of a point.
        input_basis: the features of a regression's input. For numbered actions it is the same.
        local_variance: the prior variance of a local effect, as a multiple of the noise's.
        covariances: (G, F, F): the posterior covariances, in the same unit.
    """

    basis: Basis
    input_basis: Basis
    local_variance: float
    covariances: Floats

    @classmethod
    def of(cls, model: Model, logged: Pairs, rng: Generator) -> "SmoothSupport":
        """Return the support that some `logged` steps give in a `model`. `rng` draws landmarks."""
        n_groups = len(model.action_names) or 1
        size = min(math.isqrt(_MAX_COVARIANCE_ENTRIES // n_groups), _MAX_LINEAR_FEATURES)
        is_continuous = isinstance(model, StateSpaceModel)
        basis = input_basis = Basis.fitted(logged.points, is_continuous, size, rng)
        if model.action_bounds:
            input_basis = Basis.fitted(np.hstack(logged), True, size, rng)
        local_variance = _CONTINUOUS_LOCAL_VARIANCE if is_continuous else _LOCAL_VARIANCES[0]
        prior = _prior_variances(input_basis, local_variance)
        covariances = np.tile(np.diag(prior), (n_groups, 1, 1))
        support = cls(basis, input_basis, local_variance, covariances)
        for group, _, features in support._by_group(logged):
            covariances[group] = np.linalg.inv(features.T @ features + np.diag(1 / prior))
        return support

    def locate(self, model: Model, beliefs: Belief) -> Array:
        """Return the (B, D) points for some `beliefs` in a `model`."""
        return _vectors(model, beliefs)

    def features(self, points: Array) -> Floats:
        """Return the (B, F) features for a value function of `points`."""
        return self.basis(points)

    def counts(self, pairs: Pairs) -> Floats:
        """Return the (n,) effective counts for some `pairs`."""
        variances = np.empty(len(pairs.points))
        for group, rows, features in self._by_group(pairs):
            explained = np.einsum("nf,nf->n", features @ self.covariances[group], features)
            missed = self.input_basis.missed_variance(features)
            variances[rows] = explained + self.local_variance * missed
        return 1 / variances

    def reweighting(
        self, logged: Pairs, errors: Floats, wanted: Pairs, visits: Floats
    ) -> Reweighting:
        """Find weights under which some logged steps have the same total features as a policy's.

        The weighted sum of the errors is then the posterior mean of their sum over the policy's
        steps. The arguments and the result are as for `TabularSupport.reweighting`.
        """
        totals = {group: visits[rows] @ each for group, rows, each in self._by_group(wanted)}
        weights = np.zeros(len(errors))
        unseen_variance = 0.0
        priors = [
            _prior_variances(self.input_basis, variance)
            for variance in _LOCAL_VARIANCES
            if variance >= self.local_variance
        ]
        for group, rows, features in self._by_group(logged):
            if group in totals:
                gram = features.T @ features
                prior = _likeliest_prior(priors, gram, features.T @ errors[rows], errors[rows])
                solution = np.linalg.solve(gram + np.diag(1 / prior), totals[group])
                weights[rows] = features @ solution
                unseen_variance += np.mean(errors[rows] ** 2) * np.sum(solution**2 / prior)
        return Reweighting(weights, unseen_variance)

    def _by_group(self, pairs: Pairs) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield each group among the `pairs`, with its rows and their features."""
        if pairs.actions.ndim == 2:
            yield 0, np.arange(len(pairs.points)), self.input_basis(np.hstack(pairs))
            return
        for action in np.unique(pairs.actions).tolist():
            rows = np.flatnonzero(pairs.actions == action)
            yield action, rows, self.input_basis(pairs.points[rows])


Support: TypeAlias = TabularSupport | SmoothSupport


def support_of(model: Model, replay: Replay, rng: Generator) -> Support:
    """Count what a log shows.

    Args:
        model: the model whose filter made the `replay`.
        replay: the log.
        rng: draws the landmarks of smooth features.

    Returns:
        The kind of support that suits the model and the log.
    """
    beliefs = replay.beliefs[replay.steps.rows]
    actions = replay.steps.actions
    if isinstance(model, DiscreteModel) and model.shows_state:
        states, points = np.unique(likeliest_states(beliefs), return_inverse=True)
        do_recur = len(points) >= _MIN_VISITS_TO_TABULATE * len(states)
        if do_recur or not isinstance(model, DecisionNetwork):
            table = np.zeros((len(states) + 1, model.n_actions))
            np.add.at(table, (points, actions), 1)
            return TabularSupport(states, table)
    return SmoothSupport.of(model, Pairs(_vectors(model, beliefs), actions), rng)


def support_from_content(content: Sequence[Any]) -> Support:
    """Rebuild a support from the `content` of an archive, which is its fields as a list."""
    if len(content) == len(TabularSupport._fields):
        return TabularSupport(*content)
    basis, input_basis, *others = content
    return SmoothSupport(Basis(*basis), Basis(*input_basis), *others)


def places_of(model: Model, points: Array) -> Ints | None:
    """Number some `points` by their state, or the likeliest, if they stand for a `model`'s states.

    A `TabularSupport` numbers only the states of its table.
    """
    if points.ndim == 1:
        return points
    is_hidden = isinstance(model, FiniteModel) and not getattr(model, "shows_state", False)
    return points.argmax(axis=1) if is_hidden and points.shape[1] == model.n_states else None  # type: ignore[union-attr]


def likeliest_states(beliefs: Belief) -> Array:
    """Return the state of the highest weight in each of some `beliefs`."""
    states, weights = beliefs.weighted_states()
    return np.asarray(states[np.arange(len(states)), weights.argmax(axis=1)])


def _vectors(model: Model, beliefs: Belief) -> Array:
    """Return the (B, D) numbers that describe some `beliefs` in a `model`."""
    if isinstance(model, StateSpaceModel):
        vectors = beliefs.mean()
    elif isinstance(model, DecisionNetwork) and (model.shows_state or beliefs.is_sampled):
        # A state that was not shown is numbered -1. No step starts from it, so any will do.
        states, weights = beliefs.weighted_states()
        values = model.decode(np.maximum(states, 0))
        vectors = np.hstack(
            [weighted_histogram(values[n], weights, len(v)) for n, v in model.states.items()]
        )
    elif isinstance(model, FiniteModel):
        vectors = beliefs.histogram(model.n_states)
    else:
        vectors = beliefs.features()
    return vectors.astype(np.float32)


def _prior_variances(basis: Basis, local_variance: float) -> Floats:
    """Return the (F,) prior variance of the coefficient of each feature of a `basis`."""
    sizes = basis.n_global, basis.mixing.shape[1]
    return np.repeat([_GLOBAL_VARIANCE, local_variance], sizes)


def _likeliest_prior(priors: list[Floats], gram: Floats, moments: Floats, errors: Floats) -> Floats:
    """Return the one of the `priors` with the highest marginal likelihood, at the best noise.

    Args:
        priors: (F,) variances, as multiples of the noise's.
        gram: (F, F): the products of the features with each other.
        moments: (F,): their products with the errors.
        errors: (n,): what is regressed on them.
    """

    def log_marginal(prior: Floats) -> float:
        precision = gram + np.diag(1 / prior)
        unexplained = errors @ errors - moments @ np.linalg.solve(precision, moments)
        complexity = np.linalg.slogdet(precision)[1] + np.log(prior).sum()
        return float(-complexity - len(errors) * np.log(np.maximum(unexplained, 1e-300)))

    return max(priors, key=log_marginal)
