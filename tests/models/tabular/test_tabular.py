import pickle

import gymnasium as gym
import numba
import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array
from scipy.stats import chisquare

from beliefgym.agents import solve_mdp
from beliefgym.models import MDP, POMDP
from beliefgym.models.io.archives import write_archive
from beliefgym.models.io.files import atomic_path
from beliefgym.models.tabular import sampling

T = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]]
SENSOR = [[0.9, 0.1], [0.2, 0.8]]
R = [[5, 10], [-1, 2]]


def sparse_rows(rng, *shape):
    weights = rng.random(shape) * (rng.random(shape) < 0.6)
    weights[..., 0] += weights.sum(axis=-1) == 0
    return weights / weights.sum(axis=-1, keepdims=True)


def random_tables(seed):
    rng = np.random.default_rng(seed)
    a, s, o = rng.integers(2, 6, size=3)
    return sparse_rows(rng, a, s, s), sparse_rows(rng, a, s, o), rng.normal(size=(a, s, s, o))


@pytest.mark.parametrize("seed", range(5))
def test_every_reward_layout_gives_its_mean(seed):
    moves, sensor, paid = random_tables(seed)
    by_move = np.einsum("ato,asto->ast", sensor, paid)
    expected = np.einsum("ast,ast->sa", moves, by_move)
    layouts = (paid, by_move, [csr_array(m) for m in by_move], expected, lambda *i: paid[i])
    for rewards in layouts:
        model = POMDP([csr_array(m) for m in moves], sensor, rewards)
        np.testing.assert_allclose(model.rewards, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_steps_follow_the_tables_and_pay_the_sampled_reward(seed):
    moves, sensor, paid = random_tables(seed)
    step = POMDP(moves, sensor, paid).sample_step(np.ones(40_000, int), 1, np.random.default_rng(0))
    np.testing.assert_array_equal(step.rewards, paid[1, 1, step.states, step.observations])
    joint, counts = moves[1, 1][:, None] * sensor[1], np.zeros(sensor[1].shape)
    np.add.at(counts, (step.states, step.observations), 1)
    assert not counts[joint == 0].any()
    if np.count_nonzero(joint) > 1:
        assert chisquare(counts[joint > 0], 40_000 * joint[joint > 0]).pvalue > 1e-4


def test_a_large_sparse_sensor_gives_the_same_likelihoods():
    rng = np.random.default_rng(0)
    sensor = sparse_rows(rng, 1100, 1100)
    model = POMDP([eye_array(1100)], sensor, np.zeros((1100, 1)))
    for observation in (0, 7, 1099):
        logs = model.log_likelihood(np.arange(1100), 0, observation)
        np.testing.assert_allclose(np.exp(logs), sensor[:, observation])


@pytest.mark.parametrize("seed", range(4))
def test_saving_loses_nothing(seed, tmp_path):
    moves, sensor, paid = random_tables(seed)
    names = [f"état {i}" for i in range(moves.shape[1])]
    model = POMDP(moves, sensor, paid, 0.9, 0, sensor[0], ["état 1"], state_names=names)
    model.save(tmp_path / "model")
    for copy in (POMDP.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy == model
        assert copy.state_names == tuple(names)
        assert copy.terminal.nonzero()[0].tolist() == [1]
        np.testing.assert_array_equal(copy.transition_table.data, model.transition_table.data)
        np.testing.assert_array_equal(copy.outcome_rewards, model.outcome_rewards)
        np.testing.assert_allclose(copy.first_observation.toarray(), sensor[0])
    assert model.replace(discount=0.5) != model


def test_files_of_the_wrong_kind_are_refused(tmp_path):
    path = tmp_path / "file"
    MDP(T, R).save(path)
    with pytest.raises(ValueError, match="not a POMDP"):
        POMDP.load(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="damaged"):
        MDP.load(path)
    write_archive(path, "agent", {})
    with pytest.raises(ValueError, match="holds a saved agent"):
        MDP.load(path)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")

    def fail():
        with atomic_path(path) as scratch:
            scratch.write_text("new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_models_are_immutable_and_own_their_data():
    given = [csr_array(np.array(matrix, float)) for matrix in T]
    model = MDP(given, R)
    given[0].data[:] = 0
    assert model.transitions[0][0, 0] == 0.5
    with pytest.raises(AttributeError, match="immutable"):
        model.discount = 0.5
    for array in (model.rewards, model.start, model.transitions[0].data, model.terminal):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


@pytest.mark.parametrize("row", [[0, 0, 0], [0, 1, 0], [0.2, 0.3, 0.5], [np.nan, 7, -1]])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_the_rows_of_a_terminal_state_are_ignored(row, form):
    given = np.array([[0.5, 0.5, 0], row, [0, 0, 1]])
    model = MDP([form(given)] * 2, [form(np.full((3, 3), 2.0))] * 2, terminal=1)
    for table in model.transitions:
        assert table.toarray().tolist() == [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]]
    assert model.rewards.tolist() == [[2, 2], [0, 0], [2, 2]]


def test_names_may_wait_until_they_are_needed():
    calls = []
    model = MDP(T, R, state_names=lambda: calls.append(1) or "ab")
    solve_mdp(model)
    assert not calls
    assert model == MDP(T, R, state_names="ab")


def test_large_tables_are_prepared_alike_in_pieces_and_threads(monkeypatch):
    moves, _, paid = random_tables(0)
    whole = MDP(moves, paid[..., 0])
    expected = whole.rewards, whole.dynamics.moves
    monkeypatch.setattr("beliefgym.models.tabular.rewards._REWARD_ENTRIES_PER_JOB", 2)
    monkeypatch.setattr(sampling, "_GUIDE_ENTRIES_PER_JOB", 5)
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        model = MDP(moves, paid[..., 0])
        np.testing.assert_equal((model.rewards, model.dynamics.moves), expected)


def test_rounded_rows_are_rescaled():
    model = MDP([np.full((3, 3), 0.333333)], np.zeros((3, 1)))
    np.testing.assert_allclose(model.transitions[0].toarray(), 1 / 3, rtol=1e-15)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": [T[0], [[0, 1], [0.1, 0.8]]]}, "action 'go' and state 'b' sums to 0.9"),
        ({"transitions": [T[0], [[np.nan, 1], [0, 1]]]}, "state 'a' holds nan"),
        ({"transitions": [T[0], [[-1, 2], [0, 1]]]}, "holds -1"),
        ({"transitions": T[0]}, r"shape \(actions, states, states\)"),
        ({"transitions": [[[1], [1, 0]]]}, "rectangular"),
        ({"observations": [[1, 0], [0.5, 0.4]]}, "observation row .* state 'b' sums to 0.9"),
        ({"observations": np.eye(3)}, "observations must have shape"),
        ({"first_observation": np.eye(3)}, "first observation must have shape"),
        ({"rewards": [[1, np.inf], [0, 0]]}, r"finite; got inf at index \(0, 1\)"),
        ({"rewards": [1, 2]}, "rewards must have shape"),
        ({"rewards": lambda *outcome: outcome[0][:, None]}, "function must return shape"),
        ({"transitions": eye_array(10**6)}, r"shape \(actions, states, states\)"),
        ({"transitions": [csr_array((0, 0))]}, "not empty"),
        ({"discount": 1.5}, "discount must be"),
        ({"start": [0.5, 0.6]}, "start sums to 1.1"),
        ({"start": "b", "terminal": ["b"]}, "terminal state 'b'"),
        ({"terminal": ["c"]}, "Unknown state 'c'"),
        ({"terminal": [2]}, "Illegal state 2"),
        ({"state_names": "aa"}, "'a' is used twice"),
    ],
)
def test_bad_input_is_named(changes, message):
    good = {"transitions": T, "observations": SENSOR, "rewards": R}
    with pytest.raises(ValueError, match=message):
        POMDP(**good | {"state_names": "ab", "action_names": ["stay", "go"]} | changes)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_toy_text_worlds_need_no_extra_state(name):
    env = gym.make(name)
    assert MDP.from_env(env).n_states == env.observation_space.n


def test_an_ending_in_a_state_that_also_goes_on_gets_its_own_state():
    class Table:
        unwrapped = property(lambda self: self)
        initial_state_distrib = (1.0, 0.0)
        P = {0: {0: [(1.0, 1, 1.0, False)]}, 1: {0: [(0.5, 1, 1.0, True), (0.5, 1, 1.0, False)]}}  # noqa: RUF012

    assert solve_mdp(MDP.from_env(Table(), 1.0)).values == pytest.approx([3, 2, 0])
    Table.P[0][0] = [(1.0, 2, 0.0, True)]
    with pytest.raises(ValueError, match="not one of its 2"):
        MDP.from_env(Table())
    with pytest.raises(ValueError, match="no toy-text"):
        MDP.from_env(gym.make("CartPole-v1"))


def test_new_transitions_never_get_rewards_that_nobody_gave():
    model = MDP([np.eye(2)], [[5], [7]])
    with pytest.raises(ValueError, match="give `rewards` too"):
        model.replace(transitions=[[[0, 1], [1, 0]]])
    assert MDP(T, R).replace(transitions=[np.eye(2)[::-1]] * 2).rewards.tolist() == R
    with pytest.raises(ValueError, match="no longer terminal"):
        MDP(T, R, terminal=1).replace(terminal=())
    with pytest.raises(ValueError, match="Did you mean 'discount'"):
        model.replace(discont=0.5)


@pytest.mark.parametrize(
    "last", [2, "2", np.array(2), {2}, np.array([2], np.uint8), [False, False, True], range(2, 3)]
)
def test_every_way_to_name_a_state(last):
    model = MDP([np.eye(3)], np.ones((3, 1)), start=np.array(1), terminal=last)
    assert (model.terminal.tolist(), model.start.tolist()) == ([False, False, True], [0, 1, 0])


@pytest.mark.parametrize(
    ("mask", "message"), [([0, 0, 1], "as booleans"), ([False, True], "needs 3 booleans")]
)
def test_a_doubtful_mask_is_refused(mask, message):
    with pytest.raises(ValueError, match=message):
        MDP([np.eye(3)], np.ones((3, 1)), terminal=mask)


@pytest.mark.parametrize("index", [2, -1])
def test_sparse_indices_outside_the_matrix_are_refused(index):
    broken = csr_array(([1.0, 1.0], [0, index], [0, 1, 2]), shape=(2, 2))
    with pytest.raises(ValueError, match="Transitions: the sparse matrix is malformed"):
        MDP([broken] * 2, R)
    for sensors in (
        {"observations": broken},
        {"observations": SENSOR, "first_observation": broken},
    ):
        with pytest.raises(ValueError, match="malformed"):
            POMDP(T, rewards=R, **sensors)


def test_sparse_matrices_in_an_object_array_as_mdptoolbox_holds_them():
    held = np.fromiter(map(csr_array, T), object)
    assert MDP(held, R) == MDP(T, R)
