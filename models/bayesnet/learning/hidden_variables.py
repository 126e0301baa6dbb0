"""The search for hidden variables, after the structure-based approach of Elidan and others.

A hidden variable shows in a learned graph as a densely connected cluster, because its effects
depend on all its causes and on one another. So for each cluster we propose a new node in the
middle. The cluster's earlier members become its parents, and the later ones its children, in place
of their arcs from the cluster. The original makes the node a parent of the whole cluster.

Proposals are screened on the cluster alone. The best few are fitted by EM and refined by structural
EM. One is kept if the description gets shorter, counting the bits that name the new node's arcs, at
no real loss of fit, and if the node is identifiable.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache, reduce
from itertools import count
from operator import or_
from typing import NamedTuple

import numpy as np

from ...numerics.threads import in_threads
from ..dataset import Dataset
from ..graph import ancestors, markov_blanket, members
from ..network import BayesNet
from . import tuning
from .constraints import ArcConstraints
from .identifiability import is_identifiable
from .parameters import FitSettings, with_hidden
from .structural_em import StructureSearch, graph_of

_SCREENING_FIT = FitSettings(restarts=2, max_iterations=20, tolerance=1e-5, compiled=True)
"""A quick fit, good enough to rank proposals."""
_CAREFUL_FIT = FitSettings(restarts=4, max_iterations=100, tolerance=1e-7, compiled=True)
"""The fit by which a finalist is kept or dropped."""

_MOST_PARAMETER_GROWTH = (1.25, 12)
"""A proposal is tried only if it has at most this many times the cluster's parameters, plus this
many. The data has not paid for more there, so a much larger model will not win."""


class _NodeProposal(NamedTuple):
    """A hidden variable: bit masks of its parents and of its children, and its number of states."""

    causes: int
    effects: int
    states: int


def invent_hidden(
    search: StructureSearch, data: Dataset, net: BayesNet
) -> tuple[Dataset, BayesNet]:
    """Add hidden variables, one at a time, while they shorten the description.

    Args:
        search: how graphs are searched and fitted.
        data: the rows.
        net: the best network without hidden variables.

    Returns:
        The data with a column of gaps for each new variable, and the network.
    """
    while True:
        attempts = [_attempt(search, data, net, own) for own in _finalists(search, data, net)]
        bits = net.description_length(data)
        shorter = [each for each in attempts if each.is_plausible and each.bits < bits]
        shorter.sort(key=lambda each: each.bits)
        best = next((each for each in shorter if is_identifiable(each.net, data.total)), None)
        if best is None:
            return data, net
        rival = _without_newest(search, data, best.net)
        if rival.description_length(data) < bits - 1:
            net = rival
        else:
            search = best.search
            data = best.data
            net = best.net


def _without_newest(search: StructureSearch, data: Dataset, net: BayesNet) -> BayesNet:
    """Search again without the new node, so that it gets no credit for repairs made elsewhere."""
    graph = [parents & ~(1 << len(data.names)) for parents in graph_of(net)[:-1]]
    if data.complete:
        return search.fit(data, search.on_complete(data, graph), _CAREFUL_FIT)
    graph, completed = search.on_incomplete(data, search.fit(data, graph, _CAREFUL_FIT))
    return search.fit(data, graph, _CAREFUL_FIT, completed)


def _finalists(search: StructureSearch, data: Dataset, net: BayesNet) -> list[_NodeProposal]:
    """The proposals that save the most bits on a quick trial, each with its best size."""
    graph = graph_of(net)
    screen = _Screening(search, data, net)

    @cache
    def trial(sides: tuple[int, int]) -> tuple[float, _NodeProposal]:
        causes, effects = sides
        best = -math.inf, _NodeProposal(causes, effects, 2)
        if _permitted(search.constraints, graph, best[1]):
            for states in range(2, tuning.MOST_INVENTED_STATES + 1):
                saved = screen.bits_saved(sized := _NodeProposal(causes, effects, states))
                if saved <= best[0]:
                    break
                best = saved, sized
        return best

    def climb(best: tuple[float, _NodeProposal]) -> tuple[float, _NodeProposal]:
        """The arcs of a cluster often point the wrong way, so let its members change sides."""
        causes, effects, _ = best[1]
        swaps = [(causes ^ 1 << v, effects ^ 1 << v) for v in members(causes | effects)]
        swapped = max(in_threads(trial, swaps))
        return climb(swapped) if swapped[0] > best[0] else best

    divisions = list(dict.fromkeys(_divisions(net)))
    leaders = sorted(in_threads(trial, divisions), reverse=True)[: tuning.FINALIST_PROPOSALS]
    climbed = {climb(leader) for leader in leaders if leader[0] > -math.inf}
    return [proposal for _, proposal in sorted(climbed, reverse=True)]


def _divisions(net: BayesNet) -> Iterator[tuple[int, int]]:
    """The ways to cut a variable's surroundings into earlier causes and later effects."""
    graph = graph_of(net)
    order = [net.index[name] for name in net.order]
    for centre, parents in enumerate(graph):
        family = parents | 1 << centre
        children = sum(1 << child for child, own in enumerate(graph) if own >> centre & 1)
        blanket = wider = markov_blanket(centre, graph)
        for member in members(blanket):
            wider |= graph[member]
        for cluster in (family, family | children, blanket, wider):
            if not 3 <= cluster.bit_count() <= tuning.LARGEST_CLUSTER:
                continue
            causes = 0
            for member in [variable for variable in order if cluster >> variable & 1][:-1]:
                yield causes, cluster & ~causes
                causes |= 1 << member


def _permitted(constraints: ArcConstraints, graph: list[int], proposal: _NodeProposal) -> bool:
    """Whether the proposal has two effects or more, closes no cycle, and obeys the constraints."""
    rewired = _rewired(graph, constraints.required, proposal)
    effects = proposal.effects
    return (
        effects.bit_count() >= 2
        and not ancestors(proposal.causes, rewired) & effects
        and max(parents.bit_count() for parents in rewired) <= constraints.max_parents
        and all(_may_mediate(constraints, proposal.causes, effect) for effect in members(effects))
    )


def _may_mediate(constraints: ArcConstraints, causes: int, effect: int) -> bool:
    """A hidden node must not carry an influence that is forbidden as an arc."""
    return not causes & ~constraints.allowed[effect] & ~(1 << effect)


def _rewired(graph: list[int], required: list[int], proposal: _NodeProposal) -> list[int]:
    """The graph with the new node, which comes last."""
    rewired = [*graph, proposal.causes]
    cluster = proposal.causes | proposal.effects
    for effect in members(proposal.effects):
        rewired[effect] = graph[effect] & ~cluster | required[effect] | 1 << len(graph)
    for cause in members(proposal.causes):
        rewired[cause] = graph[cause] & ~proposal.effects | required[cause]
    return rewired


class _Screening:
    """Tries proposals quickly, on only the families that they change. Threads may share it."""

    def __init__(self, search: StructureSearch, data: Dataset, net: BayesNet):
        self._search = search
        self._data = data
        self._net = net
        self._old = [*graph_of(net), 0]
        self._seed = int(search.generator.integers(2**63))
        self._present_fit = lru_cache(16)(self._local_fit)

    def bits_saved(self, proposal: _NodeProposal) -> float:
        """How much shorter the description gets, or -inf if the proposal is hopeless."""
        node = len(self._net.names)
        cluster = proposal.causes | proposal.effects
        new = _rewired(self._old[:-1], self._search.constraints.required, proposal)
        sizes = [*self._net.sizes, proposal.states]

        def parameters(graph: list[int], variables: int) -> int:
            return sum(
                (sizes[v] - 1) * math.prod(sizes[p] for p in members(graph[v]))
                for v in members(variables)
            )

        factor, extra = _MOST_PARAMETER_GROWTH
        if parameters(new, cluster | 1 << node) > factor * parameters(self._old, cluster) + extra:
            return -math.inf
        kept, rows, bits = self._present_fit(cluster)
        extended = with_hidden(rows, _new_variable(self._data, proposal.states))
        return bits - self._bits(new, cluster | 1 << node, [*kept, node], extended)

    def _local_fit(self, cluster: int) -> tuple[list[int], Dataset, float]:
        """A cluster and its parents, their rows, and their description length."""
        kept = members(reduce(or_, (self._old[v] for v in members(cluster)), cluster))
        names = [self._net.names[v] for v in kept]
        rows = self._data.aligned({name: self._net.states[name] for name in names}).merged()
        return kept, rows, self._bits(self._old, cluster, kept, rows)

    def _bits(self, graph: list[int], changed: int, variables: list[int], rows: Dataset) -> float:
        """The description length of some variables' rows, in which only the `changed` ones have
        their parents from the graph.
        """
        parents = [graph[v] if changed >> v & 1 else 0 for v in variables]
        renumbered = [sum(1 << variables.index(p) for p in members(own)) for own in parents]
        # Each fit has its own generator, so that their order does not matter.
        generator = np.random.default_rng([self._seed, *renumbered, *rows.sizes.tolist()])
        fitted = replace(self._search, generator=generator).fit(rows, renumbered, _SCREENING_FIT)
        return _fitted_bits(fitted, rows)


def _fitted_bits(net: BayesNet, data: Dataset) -> float:
    """`description_length` with no pass over the rows: without a prior, EM reports the fit."""
    assert net.report
    cost = net.n_parameters * math.log(max(data.total, 1)) / 2
    return (cost - net.report.objective[-1]) / math.log(2)


def _new_variable(data: Dataset, states: int) -> dict[str, tuple[str, ...]]:
    name = next(name for n in count(1) if (name := f"hidden_{n}") not in data.names)
    return {name: tuple(f"h{state}" for state in range(states))}


class _Attempt(NamedTuple):
    """A proposal after its full fit.

    Attributes:
        bits: the description length.
        is_plausible: whether it has several effects, and lost no more fit than it should.
        search, data, net: the same as before, with the new variable.
    """

    bits: float
    is_plausible: bool
    search: StructureSearch
    data: Dataset
    net: BayesNet


def _attempt(
    search: StructureSearch, data: Dataset, net: BayesNet, proposal: _NodeProposal
) -> _Attempt:
    """Fit the net with one proposal, then let the search refine its arcs and its size."""
    old = search.constraints
    node = len(net.names)
    # The new node's parents must be allowed as parents of all its effects.
    sources = (1 << node) - 1
    for effect in members(proposal.effects):
        sources &= old.allowed[effect] | 1 << effect
    allowed = [own | _may_mediate(old, sources, v) << node for v, own in enumerate(old.allowed)]
    constraints = ArcConstraints([*allowed, sources], [*old.required, 0], old.max_parents)
    search = replace(
        search, constraints=constraints, patience=search.patience and tuning.REFINEMENT_PATIENCE
    )
    fit_without = net.log_likelihood(data)

    def fitted(graph: list[int], states: int, guess: Dataset | None = None) -> _Attempt:
        extended = with_hidden(data, _new_variable(data, states))
        candidate = search.fit(extended, graph, _CAREFUL_FIT, guess)
        children = sum(own >> node & 1 for own in graph)
        arcs = graph[node].bit_count() + children
        bits = candidate.description_length(extended) + arcs * math.log2(node)
        fit_lost = fit_without - candidate.log_likelihood(extended)
        # A node can also shorten a description just by compressing tables. One that is really
        # there joins several effects, and loses no more fit than its fewer parameters explain.
        is_plausible = children >= 2 and fit_lost <= net.n_parameters - candidate.n_parameters
        return _Attempt(bits, is_plausible, search, extended, candidate)

    best = fitted(_rewired(graph_of(net), old.required, proposal), proposal.states)
    while True:
        states = best.net.sizes[node]
        graph, completed = search.on_incomplete(best.data, best.net)
        others = [
            size for size in (states - 1, states + 1) if 2 <= size <= tuning.MOST_INVENTED_STATES
        ]
        trials = [fitted(graph, states, completed), *(fitted(graph, size) for size in others)]
        if (shortest := min(trials, key=lambda trial: trial.bits)).bits > best.bits - 1:
            return best
        best = shortest
