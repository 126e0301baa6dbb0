"""Decision networks through each of their interfaces, and the SB3 baselines beside plain SB3."""

import operator
from functools import partial, reduce

import gymnasium as gym
import numpy as np
from harness import Row, best_time, once

from beliefgym import make_agent
from beliefgym.models import DecisionNetwork, ParticleFilter
from beliefgym.models.decision.flatten import flatten

FOG = "beliefgym/SlipperyGridFog-v0"


def chain(length, size=3, seed=0):
    """Each variable depends on its past, its neighbour and the action; every third has a sensor."""
    rng, names = np.random.default_rng(seed), [f"x{i}" for i in range(length)]

    def table(*parents):
        return parents, rng.dirichlet(np.ones(size), (size,) * len(parents))

    step = {
        name: table(f"previous {name}", "action", *names[max(i - 1, 0) : i])
        for i, name in enumerate(names)
    }
    sensors = {f"e{name}": table(name) for name in names[::3]}
    utilities = {f"u{name}": ([name], rng.random(size)) for name in names}
    sizes = dict.fromkeys(names, size), dict.fromkeys(sensors, size)
    return DecisionNetwork(*sizes, size, step | sensors, utilities=utilities)


def tangle(count, seed=0):
    """Variables of mixed sizes, each with one to four parents picked at random."""
    rng, names = np.random.default_rng(seed), [f"x{i}" for i in range(count)]
    states = {name: int(rng.choice([2, 3, 5, 8])) for name in names}
    sensors = {f"e{name}": states[name] for name in names[::3]}
    earlier = {f"previous {name}": size for name, size in states.items()}
    sizes = states | sensors | earlier | {"action": 3}

    def table(name, candidates):
        parents = rng.permutation(candidates)[: rng.integers(1, 5)].tolist()
        return parents, rng.dirichlet(np.ones(sizes[name]), [sizes[each] for each in parents])

    step = {name: table(name, [*earlier, "action", *names[:i]]) for i, name in enumerate(names)}
    step |= {name: table(name, names) for name in sensors}
    utilities = {f"u{name}": ([name], rng.random(states[name])) for name in names[::3]}
    return DecisionNetwork(states, sensors, 3, step, utilities=utilities)


def models():
    yield "Thermostat", gym.make("beliefgym/Thermostat-v0").unwrapped.model
    yield "30 variables", chain(30)
    yield "20 variables, tangled", tangle(20)


def agrum_network(net):
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    peer = pyagrum.BayesNet()
    for name, size in zip(net.names, net.sizes, strict=True):
        peer.add(name, size)
    # pyAgrum's axes are in the reverse order of a node's arcs.
    peer.addArcs(net.arcs[::-1])
    for name, table in net.tables.items():
        peer.cpt(name).fillWith(table.ravel().tolist())
    return peer


def building():
    ours, net = best_time(partial(chain, 30)), chain(30).two_slices
    theirs = best_time(partial(agrum_network, net))
    yield Row("build a network of 30 variables", ours, "call", "pyAgrum", theirs)
    model = chain(6)
    peer = agrum_network(model.two_slices)
    theirs = partial(reduce, operator.mul, [peer.cpt(name) for name in model.states])
    axes = [*map("previous {}".format, model.states), "action", *model.states]
    table = model.tabulate().transition_table.toarray()
    assert np.allclose(theirs().reorganize(axes[::-1]).toarray().ravel(), table.ravel())
    ours = best_time(lambda: flatten(model._tables(), model.discount))
    note = "the peer gives only the transitions, as a dense array"
    yield Row("flatten 729 states", ours, "call", "pyAgrum", best_time(theirs), note=note)


def playing():
    """The peer samples the network of one step, and so must draw the previous state too."""
    import pyagrum

    actions = np.random.default_rng(0).integers(3, size=4096)
    for label, model in models():
        env = gym.make("beliefgym/POMDP-v0", model=model)
        envs = gym.make_vec("beliefgym/POMDP-v0", len(actions), model=model)
        envs.reset(seed=0)
        peer = agrum_network(model.two_slices)
        draw = partial(pyagrum.BNDatabaseGenerator(peer).drawSamples, len(actions))
        theirs = best_time(draw) / len(actions)

        def episode(env=env):
            env.reset()
            for _ in range(100):
                env.step(1)

        note = f"{best_time(episode) / 100 * 1e6:.2g} µs in one env"
        seconds = best_time(lambda envs=envs: envs.step(actions)) / len(actions)
        yield Row(f"4,096 envs, {label}", seconds, "step", "pyAgrum", theirs, note=note)


def filtering():
    for label, model in models():
        seen, seconds = model.n_symbols - 1, []
        for count in (100_000, 100):
            own = ParticleFilter(model, particles=count, seed=0)
            seconds.append(best_time(partial(own.update, own.start(seen), 0, seen)) / count)
        note = f"{seconds[1] * 1e9:.0f} ns with 100 particles"
        yield Row(f"100,000 particles, {label}", seconds[0], "particle-step", note=note)


def baseline_predict():
    """SB3 is handed its inputs ready made."""
    in_the_fog = ("ppo", "a2c", "dqn", "recurrent-ppo", "ppo-stack", "ppo-belief")
    for name in (*in_the_fog, "sac", "td3"):
        env = gym.make(FOG if name in in_the_fog else "beliefgym/Localization-v0")
        agent = make_agent(name, env).learn(2000 if name in in_the_fog else 100)
        times = []
        for count in (1, 1024):
            seen = np.array([env.reset(seed=seed)[0] for seed in range(count)])
            actions, state = agent.predict(seen)
            rows = agent.inputs.rows(state.inputs)

            def theirs(policy=agent.policy, rows=rows):
                return policy.predict(rows, deterministic=True)[0]

            np.testing.assert_allclose(actions, theirs(), atol=1e-5)
            times.append((best_time(partial(agent.predict, seen, state)), best_time(theirs)))
        (ours, peer), (our_batch, peer_batch) = times
        note = f"{peer_batch / our_batch:.1f}x in a batch of 1,024"
        yield Row(f"`predict`, {name}", ours, "call", "SB3's predict", peer, note=note)


def baseline_training():
    from sb3_contrib import RecurrentPPO
    from stable_baselines3 import PPO

    peers = {
        "ppo": (PPO, "MlpPolicy", 4096),
        "recurrent-ppo": (RecurrentPPO, "MlpLstmPolicy", 512),
    }
    for name, (algorithm, policy, steps) in peers.items():
        agent, plain = make_agent(name, FOG).learn(1000), algorithm(policy, gym.make(FOG), seed=0)
        yield Row(
            f"{name}: train in the fog",
            once(lambda agent=agent: agent.learn(20_000))[0] / 20_000,
            "step",
            "SB3's defaults",
            once(lambda plain=plain, steps=steps: plain.learn(steps))[0] / steps,
            note="the settings differ",
        )


BENCHMARKS = [building, playing, filtering, baseline_predict, baseline_training]
