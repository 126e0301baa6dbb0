"""The two ways to tighten the upper bound: find an edge a better mixture, or give it a node."""

from typing import NamedTuple

from ...models.arrays import Floats, Ints
from ...models.kernels import kernel
from .graph import BELIEFS, BRANCHES, EXPANDED, NODES, SHARES, Graph
from .problem import Tables, look_ahead
from .shelves import Shelves, best_vector, number_at, shelve
from .simplex import Tableau, mix


class Bench(NamedTuple):
    """What refining needs beside the graph.

    Attributes:
        points: the beliefs of the nodes that are not corners, with a shelf for each move.
        plans: the lower bound's vectors.
        floor: (P,) the floor at each place.
        lines: (3, widest block) working space.
    """

    points: Shelves
    plans: Shelves
    floor: Floats
    spread: Floats
    children: Floats
    masses: Floats
    lines: Floats
    costs: Floats


@kernel
def belief_of(graph: Graph, number: int, width: int, out: Floats) -> None:
    first = graph.nodes[number]["belief"]
    for i in range(width):
        out[i] = graph.beliefs[first + i] if first >= 0 else 1.0 * (i == ~first)


@kernel
def rate_nodes(graph: Graph, bench: Bench, nodes: Ints, cutoff: float) -> float:
    """Bring the nodes' lower bounds up to date. Returns the work done."""
    work, belief = 0.0, bench.lines[0]
    for number in nodes:
        block = graph.nodes[number]["move"] // graph.actions
        belief_of(graph, number, bench.plans.spans[block]["width"], belief)
        _, graph.nodes[number]["lower"], effort = best_vector(bench.plans, block, belief, cutoff)
        work += effort
    return work


@kernel
def unfold(tables: Tables, graph: Graph, bench: Bench, number: int) -> tuple[float, float]:
    """Put a node's next beliefs in `bench.children`. Returns its reward, and the work done."""
    move, belief = graph.nodes[number]["move"], bench.lines[0]
    belief_of(graph, number, bench.points.spans[move]["width"], belief)
    return look_ahead(tables, move, belief, bench.spread, bench.children, bench.masses)


@kernel
def expand(tables: Tables, graph: Graph, bench: Bench, number: int, cutoff: float) -> float:
    """Give a node its branches, with each edge valued by the corners. Returns the work done."""
    node, places = graph.nodes[number], len(bench.floor)
    node["reward"], work = unfold(tables, graph, bench, number)
    node["expanded"], node["first"] = 1, graph.used[BRANCHES]
    for index in range(tables.moves[node["move"]], tables.moves[node["move"] + 1]):
        link, mass = tables.links[index], bench.masses[index - tables.moves[node["move"]]]
        if mass == 0:
            continue
        child, branch = bench.children[link["child"] :], graph.branches[graph.used[BRANCHES]]
        _, branch["lower"], effort = best_vector(bench.plans, link["target"], child, cutoff)
        branch["node"], branch["link"], branch["mass"] = number, index, mass
        start, width = tables.starts[link["target"]], bench.plans.spans[link["target"]]["width"]
        for action in range(graph.actions):
            value, corners = 0.0, graph.values[action * places + start :]
            for i in range(width):
                value += child[i] * corners[i]
            edge = graph.edges[graph.used[BRANCHES] * graph.actions + action]
            edge["value"] = edge["constant"] = value
            edge["leak"], edge["solved"] = value - branch["lower"], 0.0
            edge["first"] = edge["count"] = edge["room"] = 0
        graph.used[BRANCHES] += 1
        work += effort + graph.actions * (20 + width)
    node["last"] = graph.used[BRANCHES]
    graph.expanded[graph.used[EXPANDED]] = number
    graph.used[EXPANDED] += 1
    return work


@kernel
def add_node(tables: Tables, graph: Graph, bench: Bench, index: int) -> int:
    """Make the belief of an unfolded edge a node, and its only share. Returns it, or -1."""
    edge, branch = graph.edges[index], graph.branches[index // graph.actions]
    link, number = tables.links[branch["link"]], graph.used[NODES]
    move = link["target"] * graph.actions + index % graph.actions
    child, span = bench.children[link["child"] :], bench.points.spans[move]
    if not shelve(bench.points, move, child, number):
        return -1
    node, floor = graph.nodes[number], bench.floor[tables.starts[link["target"]] :]
    node["move"], node["belief"], node["column"] = move, graph.used[BELIEFS], span["count"] - 1
    node["lower"], node["floor"], graph.values[number] = branch["lower"], 0.0, edge["value"]
    for i in range(span["width"]):
        graph.beliefs[node["belief"] + i] = child[i]
        node["floor"] += child[i] * floor[i]
    graph.used[NODES] += 1
    graph.used[BELIEFS] += span["width"]
    _make_room(graph, index, 1)
    edge["constant"] = edge["leak"] = 0.0
    graph.shares[edge["first"]]["node"], graph.shares[edge["first"]]["weight"] = number, 1.0
    return int(number)


@kernel
def _make_room(graph: Graph, index: int, count: int) -> None:
    edge = graph.edges[index]
    if count > edge["room"]:
        edge["first"], edge["room"] = graph.used[SHARES], count + count // 4
        graph.used[SHARES] += edge["room"]
    edge["count"] = count


@kernel
def remix(
    tables: Tables, graph: Graph, bench: Bench, tableau: Tableau, index: int, tolerance: float
) -> float:
    """Find the best mixture for an unfolded edge. Returns the work done."""
    edge, link = graph.edges[index], tables.links[graph.branches[index // graph.actions]["link"]]
    action, start = index % graph.actions, tables.starts[link["target"]]
    move, first_corner = link["target"] * graph.actions + action, action * len(bench.floor) + start
    span, child = bench.points.spans[move], bench.children[link["child"] :]
    corners, floor = graph.values[first_corner:], bench.floor[start:]
    penalties, rest = bench.lines[1], bench.lines[2]
    for i in range(span["width"]):
        penalties[i], rest[i] = corners[i] - floor[i], child[i]
    for column in range(span["count"]):
        number = number_at(bench.points, move, column)
        bench.costs[column] = graph.values[number] - graph.nodes[number]["floor"]
    hints = 0
    for i in range(edge["first"], edge["first"] + edge["count"]):
        node = graph.nodes[graph.shares[i]["node"]]
        if node["belief"] >= 0 and hints < len(tableau.candidates):
            tableau.candidates[hints] = node["column"]
            hints += 1
    height, work = mix(tableau, bench.points, move, child, bench.costs, penalties, hints, tolerance)

    # The new shares go to the unused end of the array, until they have proved better.
    shares, count, constant = graph.shares[graph.used[SHARES] :], 0, 0.0
    for r in range(height):
        row = tableau.rows[r]
        if row["variable"] >= 0 and row["level"] > 0:
            number = number_at(bench.points, move, row["variable"])
            shares[count]["node"], shares[count]["weight"] = number, row["level"]
            count += 1
            belief, weight = graph.beliefs[graph.nodes[number]["belief"] :], row["level"]
            for i in range(span["width"]):
                rest[i] -= weight * belief[i]
    for i in range(span["width"]):
        if rest[i] * penalties[i] > tolerance / 8:
            shares[count]["node"], shares[count]["weight"] = first_corner + i, rest[i]
            count += 1
        else:
            constant += rest[i] * (corners[i] if rest[i] > 0 else floor[i])
    value = constant
    for i in range(count):
        value += shares[i]["weight"] * graph.values[shares[i]["node"]]
    if value <= edge["value"] or edge["count"] == 0:
        _make_room(graph, index, count)
        edge["value"], edge["constant"] = min(value, edge["value"]), constant
        for i in range(count):
            graph.shares[edge["first"] + i] = shares[i]
    return work + 200 + 3 * span["count"] + span["width"] * (4 + 0.2 * count)


@kernel
def measure_leak(tables: Tables, graph: Graph, bench: Bench, index: int, cutoff: float) -> float:
    """How much of an unfolded edge's gap its nodes do not account for. Returns the work done."""
    edge, branch = graph.edges[index], graph.branches[index // graph.actions]
    link = tables.links[branch["link"]]
    child = bench.children[link["child"] :]
    _, branch["lower"], work = best_vector(bench.plans, link["target"], child, cutoff)
    leak = edge["constant"] - branch["lower"]
    for i in range(edge["first"], edge["first"] + edge["count"]):
        leak += graph.shares[i]["weight"] * graph.nodes[graph.shares[i]["node"]]["lower"]
    edge["leak"] = leak
    return work + 5 * edge["count"]
