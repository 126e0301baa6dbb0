"""Every kind of memory variable, against its definition as a function of the whole history."""

import numpy as np
import pytest

from beliefgym.models.learning.episodes import Episodes
from beliefgym.models.learning.memory.candidates import propose
from beliefgym.models.learning.memory.history import History
from beliefgym.models.memory.description import NetworkNames, dependencies
from beliefgym.models.memory.filter import KnownMemory
from beliefgym.models.memory.hidden import CONFIDENCE_CUTS, HiddenChain
from beliefgym.models.memory.network import MemoryNetwork
from beliefgym.models.memory.registers import CAPACITY, RATE_LEVELS
from beliefgym.models.memory.trees import TreeNode, pack
from beliefgym.models.memory.variables import CLOCK, CONSIDERED, NONE, Layout, Operation, Variable
from beliefgym.models.simulator import START

LAYOUT = Layout(sensor_sizes=(3, 6), action_sizes=(2, 3), n_outcomes=1)
NAMES = NetworkNames(
    ["colour", "shape"], [["red", "green", "blue"], list("abcdef")], list("uvwxyz")
)
COLOUR, SHAPE = LAYOUT.readings
LAST_ACTION = LAYOUT.last_actions[0]
LATCH = Variable(Operation.LATCH, NONE, 0, LAYOUT.last_readings[1], ((0, 1), (2, 2), (5, 1)), 0)


def random_episodes(lengths, seed):
    rng = np.random.default_rng(seed)
    actions = np.concatenate([[START, *rng.integers(6, size=length)] for length in lengths])
    count = len(actions)
    readings = rng.integers(LAYOUT.sensor_sizes, size=(count, 2))
    readings[rng.random((count, 2)) < 0.1] = NONE
    return Episodes(actions, readings, np.zeros(count), np.zeros(count, bool), np.full(count, -1))


def history_of(episodes):
    return History.of(LAYOUT, episodes, np.zeros(len(episodes.actions), int))


def by_definition(variable, past):
    """The variable's value after the rows `past` of one episode, computed with lists."""
    now = past[-1]

    def code(row):
        if any(row[number] != value for number, value in variable.conditions):
            return 0
        if variable.trigger == NONE:
            return variable.default
        return dict(variable.codes).get(row[variable.trigger], variable.default)

    own = [
        (age, row)
        for age, row in zip(range(len(past) - 1, -1, -1), past, strict=True)
        if variable.key == NONE or row[variable.key] == now[variable.lookup]
    ]
    events = [(age, row) for age, row in own if code(row)]
    stored = [row[variable.source] for _, row in events]
    present = [value for value in stored if value != NONE]
    match variable.operation:
        case Operation.SIGNAL:
            return now[variable.source]
        case Operation.DELAY:
            return stored[-1 - variable.length] if len(stored) > variable.length else NONE
        case Operation.FIRST:
            return present[variable.length] if len(present) > variable.length else NONE
        case Operation.LAST:
            return present[-1] if present else NONE
        case Operation.LATCH:
            return code(events[-1][1]) if events else NONE
        case Operation.COUNT:  # A walk that is held at zero is its height above its lowest point.
            walk = np.cumsum([0, *(code(row) for _, row in events)])
            return walk[-1] - walk.min()
        case Operation.CYCLE:
            return sum(code(row) for _, row in events) % variable.length
        case Operation.SINCE:
            return events[-1][0] if events else NONE
        case Operation.RATE:
            return RATE_LEVELS * (len(events) + 1) // (len(own) + 2)
    items = []
    end = -1 if variable.operation == Operation.STACK else 0
    for row in past:
        removed = items.pop(end) if code(row) and items else NONE
        if not code(row):
            items = [*items, row[variable.source]][-CAPACITY:]
    return removed if variable.length else items[end] if items else NONE


def network_that_tests(variables):
    """A network whose reward's tree tests each of the variables."""

    def leaf(value):
        return TreeNode((), 0, np.zeros(0, int), np.array([value]), np.ones(1))

    chain = [
        leaf(1)._replace(feature=(each,), children=np.array([place + 1]))
        for place, each in enumerate(variables)
    ]
    tested, forest = pack([[leaf(0)], [*chain, leaf(1)], *[[leaf(0)]] * 5])
    return MemoryNetwork(LAYOUT, tested, forest, np.zeros((6, 1)), NAMES, 100, 0.99)


@pytest.fixture(scope="module")
def candidates():
    history = history_of(random_episodes([12] * 8, seed=0))
    return [*propose(history, [], np.random.default_rng(0)).variables, LATCH]


def test_every_candidate_has_the_value_of_its_definition(candidates):
    assert {each.operation for each in candidates} == set(Operation) - {Operation.HIDDEN}
    history = history_of(random_episodes([1, 18, 5], seed=1))
    rows = history.signals.tolist()
    values = history.values(candidates, history.steps)
    for variable, own in zip(candidates, values.tolist(), strict=True):
        pasts = (rows[row - rows[row][CLOCK] : row + 1] for row in history.steps)
        assert own == [by_definition(variable, past) for past in pasts], variable


@pytest.mark.parametrize("operation", [Operation.STACK, Operation.QUEUE])
def test_a_full_stack_or_queue_forgets_its_oldest_items(operation):
    variable = Variable(operation, SHAPE, 0, COLOUR, ((0, 1),), 0)
    history = history_of(random_episodes([900], seed=2))
    rows = history.signals.tolist()
    last = history.steps[-20:]
    expected = [by_definition(variable, rows[: row + 1]) for row in last]
    assert history.values([variable], last)[0].tolist() == expected


def test_the_filter_computes_what_the_search_was_shown(candidates):
    model = network_that_tests(candidates)
    episodes = random_episodes([20, 7], seed=3)
    history = history_of(episodes)
    expected = history.values(model.variables, np.arange(len(history.signals)))
    records = model.dynamics.records
    state = model.blank_states(1)
    for row, (action, readings) in enumerate(zip(episodes.actions, episodes.readings, strict=True)):
        state = model.updated(state, np.array([action]), readings[None])
        seen = state[0].copy()
        seen[: LAYOUT.actions.stop] = history.signals[row, : LAYOUT.actions.stop]
        entries = np.where(records["lookup"] == NONE, 0, seen[records["lookup"]] + 1)
        assert seen[records["address"] + entries].tolist() == expected[:, row].tolist()
        assert state[0, CLOCK] == history.signals[row, CLOCK]


@pytest.mark.parametrize("trigger", [NONE, LAST_ACTION])
def test_a_hidden_variable_is_tracked_as_the_forward_algorithm_does(trigger):
    rng = np.random.default_rng(4)
    n_inputs = 2 if trigger == NONE else 7
    transitions = rng.dirichlet([0.3] * 3, (n_inputs, 3))
    transitions[0] = transitions[0, 0]
    emissions = rng.dirichlet([0.5] * 6, (n_inputs, 3))
    chain = HiddenChain.of(transitions, emissions)
    variable = Variable(Operation.HIDDEN, SHAPE, 0, trigger, chain=chain)
    model = MemoryNetwork.from_content(network_that_tests([variable]).to_content())
    episodes = random_episodes([30, 10], seed=5)
    summaries = history_of(episodes).values([variable], np.arange(42))[0]

    state = model.blank_states(1)
    belief = np.array([1.0, 0, 0])
    for action, readings, summary in zip(
        episodes.actions, episodes.readings, summaries, strict=True
    ):
        given = min(action + 1, n_inputs - 1)
        belief = belief @ transitions[given]
        if readings[1] != NONE:
            belief *= emissions[given, :, readings[1]]
        belief /= belief.sum()
        state = model.updated(state, np.array([action]), readings[None])
        assert KnownMemory(state, model).features()[0, -3:] == pytest.approx(belief, abs=0.005)
        assert divmod(summary, 4) == (
            belief.argmax(),
            np.searchsorted(CONFIDENCE_CUTS, belief.max()),
        )


def test_a_beliefs_features_hold_the_readings_and_the_registers():
    taken = Variable(Operation.COUNT, key=LAST_ACTION, lookup=CONSIDERED)
    model = network_that_tests([Variable(Operation.DELAY, COLOUR, 1), taken])
    states = model.updated(model.blank_states(1), np.array([START]), np.array([[2, 0]]))
    states = model.updated(states, np.array([4]), np.array([[1, 5]]))
    colour, shape, earlier, counts = np.split(KnownMemory(states, model).features()[0], [3, 9, 12])
    assert [colour.argmax(), shape.argmax(), earlier.argmax()] == [1, 5, 2]
    assert (counts > counts.min()).tolist() == [False, False, False, False, True, False]


def test_different_candidates_have_different_words(candidates):
    model = network_that_tests(candidates)
    phrases = dependencies(LAYOUT, model.variables, model.forest, model.rewards, NAMES)["reward"]
    assert len(phrases) == len(set(candidates))


@pytest.mark.parametrize(
    ("variable", "phrase"),
    [
        (Variable(Operation.DELAY, COLOUR, 32), "the colour 32 steps ago"),
        (Variable(Operation.DELAY, LAST_ACTION, 0), "the action 1 step ago"),
        (Variable(Operation.FIRST, SHAPE), "the first shape"),
        (
            Variable(Operation.LAST, SHAPE, 0, COLOUR, ((2, 0),), 1),
            "the shape at the last step at which the colour was not blue",
        ),
        (
            Variable(Operation.COUNT, key=LAST_ACTION, lookup=CONSIDERED),
            "the number of steps at which the action was the same as now",
        ),
        (LATCH, "which of these the shape was most recently (a or f; c)"),
        (
            Variable(Operation.COUNT, NONE, 0, COLOUR, ((3, 0),), 1),
            "the number of steps at which the colour was not 3",  # A bin of an earlier fit.
        ),
    ],
)
def test_a_network_prints_in_words(variable, phrase):
    assert f"reward depends on {phrase}\n" in str(network_that_tests([variable]))
