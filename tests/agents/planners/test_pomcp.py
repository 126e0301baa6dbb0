import itertools
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np
import pytest

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents.planners.pomcp import history_search
from beliefgym.agents.planners.pomcp import tree as pomcp_tree
from beliefgym.envs.inspection import make_env
from beliefgym.models import POMDP, FunctionModel, RockSample, StepModel

either_leaves = pytest.mark.parametrize("leaves", ["mdp", "rollout"])
LISTEN, OPEN_LEFT, OPEN_RIGHT = range(3)
HEAR_LEFT, HEAR_RIGHT, RESET = range(3)


def tree_of(state):
    return state.memory[0]


def first_values(agent, observation):
    return agent.insight(agent.predict(observation)[1]).action_values


def exhaustive_values(model, belief, steps):
    values = belief @ model.rewards
    for action in range(model.n_actions if steps > 1 else 0):
        joint = (belief @ model.transitions[action])[:, None] * model.observations[action].toarray()
        later = [exhaustive_values(model, column, steps - 1).max() for column in joint.T]
        values[action] += model.discount * sum(later)
    return values


@either_leaves
def test_it_converges_to_exhaustive_search(leaves):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        tables = rng.dirichlet([0.5] * 3, (2, 3)), rng.dirichlet([0.5] * 4, (2, 3))
        model = POMDP(*tables, rng.normal(size=(3, 2)), discount=0.25)
        agent = make_agent("pomcp", model, simulations=40_000, leaves=leaves)
        expected, found = exhaustive_values(model, model.start, 4), first_values(agent, 4)
        assert found.max() == pytest.approx(expected.max(), abs=0.03)
        assert expected[found.argmax()] >= expected.max() - 0.02


@pytest.mark.parametrize("filter", ["exact", "particle"])
def test_on_tiger_it_listens_until_it_is_sure(filter):
    agent = make_agent("pomcp", "Tiger", filter=filter)
    action, state = agent.predict(RESET)
    actions = [action]
    while actions[-1] == LISTEN and len(actions) < 6:
        action, state = agent.predict(HEAR_LEFT, state)
        actions.append(action)
    assert actions in ([LISTEN] * 2 + [OPEN_RIGHT], [LISTEN] * 3 + [OPEN_RIGHT])


@pytest.mark.parametrize("options", [{}, {"particles": 2000}])
def test_ten_simulations_never_deprive_it_of_particles(options):
    env = make_env("Tiger")
    for seed in range(20):
        agent = make_agent("pomcp", env, seed=seed, simulations=10, **options)
        assert evaluate(agent, env, episodes=1, seed=seed, horizon=10).lengths == [10]
        _, state = agent.predict(HEAR_LEFT, agent.with_actions(agent.predict(RESET)[1], LISTEN))
        assert agent.insight(state).belief == pytest.approx([0.85, 0.15], abs=0.03)


def test_it_gathers_the_information_that_qmdp_does_not():
    env = make_env("RockSample")
    searched, averaged = (evaluate(make_agent(name, env), env, 60) for name in ("pomcp", "qmdp"))
    assert searched.discounted_returns.mean() > 19 > averaged.discounted_returns.mean() + 5


@pytest.mark.slow
def test_a_world_too_large_to_tabulate_is_played_with_its_own_rollouts():
    env = make_env("RockSample", size=15, rocks=15)
    agent = make_agent("pomcp", env, simulations=300)
    assert agent.planner.leaves == "rollout"
    scores = evaluate(agent, env, 20).discounted_returns
    assert scores.min() > -10
    assert 12 < scores.mean() < env.unwrapped.model.optimistic_value()


def test_among_tied_actions_at_discount_one_it_makes_progress():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    agent = make_agent("pomcp", env, discount=1.0, simulations=50)
    assert evaluate(agent, env, 1).returns == [1]


def test_with_no_ending_at_discount_one_it_looks_as_far_as_the_time_limit():
    stay_or_invest = [np.eye(2), [[0, 1], [0, 1]]]
    model = POMDP(stay_or_invest, np.ones((2, 1)), [[1, -2], [3, 3]], discount=1.0, start=0)
    for steps, best in [(2, 2), (4, 7)]:
        env = make_env(model, max_episode_steps=steps)
        assert evaluate(make_agent("pomcp", env), env, 1).returns == [best]


@either_leaves
def test_the_subtree_of_the_step_taken_is_kept_whole(leaves):
    def histories(tree, node):
        """Each node's visits, by the actions and observations that lead to it."""
        found, first = {(): tree.nodes[node]["visits"]}, tree.nodes[node]["edges"]
        for action in range(3 if first >= 0 else 0):
            siblings = [tree.edges[first + action]["child"]]
            for child in siblings:
                if child >= 0:
                    siblings += [tree.nodes[child]["left"], tree.nodes[child]["right"]]
                    step = (action, tree.nodes[child]["observation"])
                    found |= {(step, *path): n for path, n in histories(tree, child).items()}
        return found

    agent = make_agent("pomcp", "Tiger", simulations=300, leaves=leaves)
    state = agent.with_actions(agent.predict(RESET)[1], LISTEN)
    everything, step = histories(tree_of(state), 0), (LISTEN, HEAR_RIGHT)
    below = {path[1:]: visits for path, visits in everything.items() if path[:1] == (step,)}
    assert histories(pomcp_tree.Tree.after(tree_of(state), *step, 3, 0), 0) == below
    assert tree_of(agent.predict(HEAR_RIGHT, state)[1]).nodes[0]["visits"] == below[()] + 300 > 300
    assert histories(tree_of(state), 0) == everything
    assert tree_of(agent.predict(RESET, state, episode_start=True)[1]).nodes[0]["visits"] == 300


@pytest.mark.parametrize(("action", "actions"), [(-1, 3), (3, 3), (LISTEN, 5)])
def test_nothing_is_kept_of_a_tree_that_has_no_such_step(action, actions):
    old = tree_of(make_agent("pomcp", "Tiger").predict(RESET)[1])
    old.edges[-1] = old.edges[3] = old.edges[LISTEN]
    assert pomcp_tree.Tree.after(old, action, HEAR_LEFT, actions, 10).used.tolist() == [1, 0]


@either_leaves
@pytest.mark.parametrize(("nodes", "edges"), [(40, 1000), (1000, 40)])
def test_a_full_tree_is_still_searched(monkeypatch, leaves, nodes, edges):
    monkeypatch.setattr(pomcp_tree, "MAX_NODES", nodes)
    monkeypatch.setattr(pomcp_tree, "MAX_EDGES", edges)
    agent = make_agent("pomcp", "Tiger", simulations=5000, leaves=leaves)
    action, state = agent.predict(RESET)
    tree = tree_of(agent.predict(HEAR_LEFT, state)[1])
    assert action == LISTEN
    assert np.all(tree.used <= [nodes, edges])
    assert tree.nodes[0]["visits"] >= 5000


def test_a_budget_in_seconds_follows_the_clock(monkeypatch):
    def simulations_in(seconds, **options):
        agent = make_agent("pomcp", "Tiger", seconds=seconds, **options)
        monkeypatch.setattr(history_search, "perf_counter", itertools.count().__next__)
        return tree_of(agent.predict(RESET)[1]).nodes[0]["visits"]

    assert 1 == simulations_in(1e-6) < simulations_in(8) < simulations_in(12)
    assert simulations_in(1000, simulations=77) == 77


def test_scores_depend_on_neither_batches_nor_threads_nor_saving(monkeypatch, tmp_path):
    env = make_env("Tiger")
    agent = make_agent("pomcp", env, leaves="rollout", depth=7, exploration=0.5)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    together = evaluate(agent, env, 12, horizon=8).returns
    monkeypatch.undo()
    agent.save(tmp_path / "agent.npz")
    loaded = load_agent(tmp_path / "agent.npz")
    loaded.batch_limit = 1
    assert np.array_equal(evaluate(loaded, env, 12, horizon=8).returns, together)


class Doors(NamedTuple):
    prize: int
    effort: float


def doors_step(state, action, rng):
    """Look for 1, or open a door and end the episode: the prize's pays 10, the other -10."""
    if action == 0:
        return Doors(state.prize, state.effort + 0.5), state.prize, -1.0, False
    return state, 0, 10.0 if action == state.prize + 1 else -10.0, True


def array_step(state, action, rng):
    state[1] += 1
    paid = 10.0 if action == state[0] + 1 else -10.0
    return state, state[0], paid if action else -state[1], action > 0


def dictionary_step(state, action, rng):
    state["looks"].append(action)
    paid = 10 if action == state["prize"] + 1 else -10
    return state, state["prize"], paid if action else -len(state["looks"]), action > 0


@pytest.mark.parametrize(
    ("make_state", "step", "compiled"),
    [
        (lambda prize: Doors(prize, 0.0), numba.njit(doors_step), True),
        (lambda prize: np.array([prize, 0]), array_step, True),
        (lambda prize: {"prize": prize, "looks": []}, dictionary_step, False),
        (lambda prize: Doors(prize, 0.0), lambda *given: doors_step(*given), False),
    ],
    ids=["jitted", "array changed in place", "dictionary changed in place", "plain helper"],
)
def test_it_plans_with_a_users_own_function(make_state, step, compiled):
    model = StepModel(lambda rng: make_state(int(rng.integers(2))), step, 3, 2)
    env = make_env(model)
    agent = make_agent("pomcp", env, simulations=400, particles=200)
    assert (agent.planner.why_interpreted is None) == compiled
    assert evaluate(agent, env, 6).returns.tolist() == [9] * 6


def test_compiled_or_not_a_function_gives_the_same_search():
    def drift(position, action, rng):
        position += 0.3 * action + 0.1 * rng.random()
        return position, position > 1, -abs(position - 1), position > 2

    def values(step):
        model = StepModel(lambda rng: 0, step, 2, 2, rollout=lambda x, rng: int(x < 1))
        agent = make_agent("pomcp", model, simulations=100, particles=10, depth=10)
        _, state = agent.predict(0, agent.predict(2)[1])
        return agent.planner.why_interpreted, agent.insight(state).action_values

    (reason, compiled), (other_reason, interpreted) = values(drift), values(lambda *a: drift(*a))
    assert reason is None is not other_reason
    assert compiled == pytest.approx(interpreted)


@pytest.mark.parametrize("action", [2, -1, 0.5, None])
def test_an_illegal_rollout_is_named(action):
    model = StepModel(lambda rng: "", lambda *_: ("", 0, 0, False), 2, 1, rollout=lambda *_: action)
    with pytest.raises(ValueError, match="`rollout` must give an action from 0 to 1"):
        make_agent("pomcp", model, particles=2).predict(1)


@pytest.mark.slow
def test_it_steers_a_numpy_simulator_with_continuous_states():
    model = FunctionModel(
        start=lambda count, rng: rng.choice([-3.0, 3.0], count),
        transition=lambda x, action, rng: x + action - 1 + 0.05 * rng.normal(size=len(x)),
        weigh=lambda x, action, seen: -50 * (x - seen) ** 2,
        observe=lambda x, action, rng: x + 0.1 * rng.normal(size=len(x)),
        reward=lambda x, action, reached: -np.abs(reached),
        action_names=("left", "stay", "right"),
        discount=0.5,
    )
    agent = make_agent("pomcp", model, simulations=100, particles=100, depth=3)
    assert evaluate(agent, make_env(model), 4, horizon=4).returns == pytest.approx(-3, abs=0.6)
    with pytest.raises(ValueError, match="no tables"):
        make_agent("pomcp", StepModel(lambda rng: Doors(0, 0.0), doors_step, 3, 2), leaves="mdp")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"simulations": 0}, "simulations"),
        ({"simulations": 10**12}, "over the limit"),
        ({"seconds": -1}, "seconds"),
        ({"seconds": "soon"}, "seconds"),
        ({"depth": 0}, "depth"),
        ({"exploration": float("nan")}, "exploration"),
        ({"leaves": "rollouts"}, "Did you mean 'rollout'"),
        ({"leaves": "mdp", "discount": 1.0}, "episodic"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make_agent("pomcp", "Tiger", **options)


def test_a_small_budget_does_not_trade_the_rollout_policy_for_noise():
    model = make_env("RockSample").unwrapped.model
    policy, states = model.rollout_policy, np.arange(model.n_states)
    agent, agreed = make_agent("pomcp", model, leaves="rollout"), []

    def compare(glimpse):
        beliefs = agent.beliefs(glimpse.agent_state).probabilities
        for belief, action in zip(beliefs, glimpse.actions, strict=True):
            agreed.append(
                action == policy.suggest(policy.summarise(states, belief), belief.argmax(), 0)
            )

    evaluate(agent, model, 4, watch=compare)
    assert np.mean(agreed) > 0.9


def test_a_small_budget_still_overrules_a_policy_that_is_clearly_wrong():
    # The policy fetches a rock five steps away; at this discount the exit next door is worth more.
    model = RockSample(6, [(0, 0)], start=(5, 0), discount=0.5)
    assert make_agent("pomcp", model, leaves="rollout").predict(0)[0] == 1
