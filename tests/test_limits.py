"""Input past a limit is refused before it allocates: each case runs under a memory and CPU cap."""

import json
import subprocess
import sys

import pytest

ENTITIES = "".join(f'<!ENTITY e{i} "{f"&e{i - 1};" * 10}">' for i in range(1, 10))
PARENTS = [f"p{i}" for i in range(40)]
FILES = {
    "billion.pomdp": "discount: 0.9\nstates: 1000000000\nactions: 2\nobservations: 2\n",
    "dense.pomdp": "discount: 0.9\nstates: 1000000\nactions: 2\nobservations: 2\n"
    "T: * uniform\nO: * uniform\n",
    "dense.pomdpx": '<pomdpx><Discount>0.9</Discount><Variable><ActionVar vname="a"><NumValues>2'
    '</NumValues></ActionVar><StateVar vnamePrev="x" vnameCurr="y"><NumValues>1000000</NumValues>'
    "</StateVar></Variable><StateTransitionFunction><CondProb><Var>y</Var><Parent>x</Parent>"
    "<Parameter><Entry><Instance>* -</Instance><ProbTable>uniform</ProbTable></Entry></Parameter>"
    "</CondProb></StateTransitionFunction><RewardFunction/></pomdpx>",
    "parents.bif": "".join(
        f"variable {name} {{ type discrete [2] {{ a, b }}; }}\n" for name in [*PARENTS, "child"]
    )
    + "".join(f"probability ( {name} ) {{ table 0.5, 0.5; }}\n" for name in PARENTS)
    + f"probability ( child | {', '.join(PARENTS)} ) {{ default 0.5, 0.5; }}\n",
    "entities.xml": f'<?xml version="1.0"?><!DOCTYPE BIF [<!ENTITY e0 "ha">{ENTITIES}]>'
    '<BIF VERSION="0.3"><NETWORK><NAME>&e9;</NAME></NETWORK></BIF>',
}
CASES = {
    "POMDP.read('billion.pomdp')": "limit",
    "POMDP.read('dense.pomdp')": "limit",
    "POMDP.read('dense.pomdpx')": "limit",
    "POMDP.read('entities.xml')": "entit",
    "BayesNet.read('parents.bif')": "limit",
    "BayesNet.read('entities.xml')": "entit",
    "make_agent('lookahead', 'SlipperyGridFog', depth=50)": "limit",
    "make_agent('qmdp', 'Tiger', particles=10**12)": "limit",
    "make_agent('pomcp', 'Tiger', simulations=10**12)": "limit",
    "make_agent('qmdp', make_env('RockSample', size=30, rocks=30))": "limit",
    "make_env('SlipperyGrid', layout=['.' * 20_000] * 20_000)": "limit",
    "make_env('TemperatureTracker', high=10**9)": "limit",
    "gym.make_vec('beliefgym/Tiger-v0', num_envs=10**10)": "limit",
    "evaluate(make_agent('random', 'Tiger'), 'Tiger', 10**12)": "limit",
    "compare(['Tiger'], ['random'], seeds=10**9)": "limit",
    "learner(Box(0, 1, (17,)))": "16 continuous numbers, and these have 17",
    "learner(Tuple([Discrete(2)] * 49))": "1 to 48 numbers",
    "learner(Tuple([Discrete(1000)] * 5))": "48 bits, and these have 50",
    "learner(Discrete(10**12))": "1,000,000 values",
    "learner(Box(0, 255, (210, 160, 3), 'uint8'))": "100,000 numbers",
    "learner(Discrete(2), MultiBinary(100))": "1,000 actions",
    "learner(Discrete(2), Box(0, 1, (17,)))": "16 numbers, not 17",
    "learner(Discrete(2), Box(0, 5, (2,), int))": "box of floats",
    "learner(Discrete(10**6), Discrete(11))": "10,000,000 pairs",
    "make_agent('mppi', 'ContinuousThermostat', samples=10**9)": "limit",
    "record_log('Tiger', steps=10**12)": "limit",
    "ParticleFilter(LightDark(), particles=10**6).smooth([1] * 100, [0.0] * 100)": "limit",
    "explain(make_agent('random', e := make_env('RockSample', size=11, rocks=11)), e)": "2,000,000",
}
PROGRAM = """
import json, resource, sys
import gymnasium as gym
from gymnasium.spaces import Box, Discrete, MultiBinary, Tuple
from beliefgym import compare, evaluate, explain, make_agent
from beliefgym.agents import record_log
from beliefgym.envs import make_env
from beliefgym.models import POMDP, BayesNet, LightDark, ParticleFilter

def learner(observations, actions=Discrete(2)):
    env = gym.Env()
    env.observation_space, env.action_space = observations, actions
    return make_agent("bayes-net", env)

in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
outcomes = {}
for case in sys.argv[1:]:
    try:
        eval(case)
    except (ValueError, MemoryError) as error:
        outcomes[case] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are set as Linux does it")
def test_huge_requests_are_refused_with_the_reason(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-c", PROGRAM, *CASES]
    outcomes = json.loads(subprocess.check_output(command, cwd=tmp_path))
    unexplained = {
        case: outcomes.get(case)
        for case, reason in CASES.items()
        if reason not in outcomes.get(case, "").lower()
    }
    assert not unexplained
