"""The search move that invents a hidden variable.

A hidden variable shows in the data as a knot of arcs, because its effects depend on all its causes
and on one another. So for each knot, the move tries a new node in the middle: the knot's earlier
members become its parents, and the later ones its children, in place of their arcs from the knot.
The most promising tries are fitted by EM and refined by structural EM. The best is kept if the
description gets shorter, counting the bits that name the new node's arcs.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from .constraints import Constraints
from .dataset import Dataset
from .elimination import members
from .network import BayesNet
from .parameters import FitSettings, with_hidden
from .structural_em import Search, graph_of

_LARGEST_KNOT = 12
_MOST_STATES = 8
_FINALISTS = 3
_SCREENING_FIT = FitSettings(restarts=2, max_iterations=20, tolerance=1e-5)
_CAREFUL_FIT = FitSettings(restarts=4, max_iterations=100, tolerance=1e-7)


class _Proposal(NamedTuple):
    causes: int
    effects: int
    states: int


def invent_hidden(search: Search, data: Dataset, net: BayesNet) -> tuple[Dataset, BayesNet]:
    """Add hidden variables while they shorten the description. The data gains their columns."""
    while True:
        attempts = [_attempt(search, data, net, own) for own in _finalists(search, data, net)]
        best = min(attempts, key=lambda attempt: attempt.bits, default=None)
        if best is None or best.bits >= net.description_length(data):
            return data, net
        _, search, data, net = best


def _finalists(search: Search, data: Dataset, net: BayesNet) -> list[_Proposal]:
    """The proposals that save the most bits on a quick trial, each with its best size."""
    saved: dict[_Proposal, float] = {}
    for proposal in dict.fromkeys(_proposals(search.constraints, net)):
        best, most = proposal, -math.inf
        for states in range(2, _MOST_STATES + 1):
            bits = _screen(search, data, net, sized := proposal._replace(states=states))
            if bits <= most:
                break
            best, most = sized, bits
        if most > -math.inf:
            saved[best] = most
    return sorted(saved, key=saved.__getitem__, reverse=True)[:_FINALISTS]


def _proposals(constraints: Constraints, net: BayesNet) -> Iterator[_Proposal]:
    graph, order = graph_of(net), [net.index[name] for name in net.order]
    for centre, parents in enumerate(graph):
        family = near = blanket = parents | 1 << centre
        for child in (child for child, own in enumerate(graph) if own >> centre & 1):
            near, blanket = near | 1 << child, blanket | 1 << child | graph[child]
        for knot in (family, near, blanket):
            if not 3 <= knot.bit_count() <= _LARGEST_KNOT:
                continue
            causes = 0
            for member in [variable for variable in order if knot >> variable & 1][:-1]:
                effects = knot & ~causes
                if causes.bit_count() <= constraints.max_parents and all(
                    _may_mediate(constraints, causes, effect)
                    and (graph[effect] & ~knot | constraints.required[effect]).bit_count()
                    < constraints.max_parents
                    for effect in members(effects)
                ):
                    yield _Proposal(causes, effects, 2)
                causes |= 1 << member


def _may_mediate(constraints: Constraints, causes: int, effect: int) -> bool:
    """A hidden node must not carry an influence that is forbidden as an arc."""
    return not causes & ~constraints.allowed[effect] & ~(1 << effect)


def _rewired(graph: list[int], required: list[int], proposal: _Proposal) -> list[int]:
    """The graph with the new node, which comes last."""
    rewired, knot = [*graph, proposal.causes], proposal.causes | proposal.effects
    for effect in members(proposal.effects):
        rewired[effect] = graph[effect] & ~knot | required[effect] | 1 << len(graph)
    return rewired


def _screen(search: Search, data: Dataset, net: BayesNet, proposal: _Proposal) -> float:
    """The bits that a proposal saves on the families that it changes, or -inf if it is hopeless."""
    old = [*graph_of(net), 0]
    new = _rewired(old[:-1], search.constraints.required, proposal)
    sizes, changed = [*net.sizes, proposal.states], list(members(proposal.effects))

    def parameters(graph: list[int], variables: list[int]) -> int:
        return sum(
            (sizes[v] - 1) * math.prod(sizes[p] for p in members(graph[v])) for v in variables
        )

    # The data has not paid for more parameters here, so a much larger model will not win.
    if parameters(new, [*changed, len(net.names)]) > 1.25 * parameters(old, changed):
        return -math.inf
    involved = proposal.causes | proposal.effects
    for effect in changed:
        involved |= old[effect]
    kept = list(members(involved))
    local = data.aligned({net.names[v]: net.states[net.names[v]] for v in kept}).merged()
    extended = with_hidden(local, _new_variable(data, proposal))

    def bits(graph: list[int], variables: list[int], rows: Dataset) -> float:
        parents = [graph[v] if v in changed or v == len(net.names) else 0 for v in variables]
        renumbered = [sum(1 << variables.index(p) for p in members(own)) for own in parents]
        return search.fit(rows, renumbered, _SCREENING_FIT).description_length(rows)

    return bits(old, kept, local) - bits(new, [*kept, len(net.names)], extended)


def _new_variable(data: Dataset, proposal: _Proposal) -> dict[str, tuple[str, ...]]:
    name = next(name for n in count(1) if (name := f"hidden_{n}") not in data.names)
    return {name: tuple(f"h{state}" for state in range(proposal.states))}


class _Attempt(NamedTuple):
    bits: float
    search: Search
    data: Dataset
    net: BayesNet


def _attempt(search: Search, data: Dataset, net: BayesNet, proposal: _Proposal) -> _Attempt:
    """Fit and refine the whole network with one proposal."""
    old, node = search.constraints, len(net.names)
    sources = (1 << node) - 1
    for effect in members(proposal.effects):
        sources &= old.allowed[effect] | 1 << effect
    allowed = [own | _may_mediate(old, sources, v) << node for v, own in enumerate(old.allowed)]
    constraints = Constraints([*allowed, sources], [*old.required, 0], old.max_parents)
    search = replace(search, constraints=constraints, patience=search.patience and 10)
    extended = with_hidden(data, _new_variable(data, proposal))

    first = search.fit(extended, _rewired(graph_of(net), old.required, proposal), _CAREFUL_FIT)
    graph, completed = search.on_incomplete(extended, first)
    refined = search.fit(extended, graph, _CAREFUL_FIT, completed)

    def bits(candidate: BayesNet) -> float:
        own = graph_of(candidate)
        children = sum(parents >> node & 1 for parents in own)
        arcs = children + own[node].bit_count()
        # With one child, or only two neighbours, the node is just a way to shrink one table.
        if children < 2 or arcs < 3:
            return math.inf
        return candidate.description_length(extended) + arcs * math.log2(node)

    best = min(first, refined, key=bits)
    return _Attempt(bits(best), search, extended, best)
