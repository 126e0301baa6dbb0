import itertools
import math

import numpy as np
import pytest

from beliefgym.envs.inspection import make_env
from beliefgym.models import POMDP, solve_pomdp
from beliefgym.scripts.solve_command import solve
from beliefgym.scripts.verify_command import verify


def entry(instance, cells, tag="ProbTable"):
    return f"<Entry><Instance>{instance}</Instance><{tag}>{cells}</{tag}></Entry>\n"


def table(name, parents, body, tag="CondProb", kind="TBL"):
    return (
        f"<{tag}><Var>{name}</Var><Parent>{parents or 'null'}</Parent>\n"
        f'<Parameter type="{kind}">\n{body}</Parameter></{tag}>\n'
    )


def document(variables, start, transitions, observations, rewards):
    sections = {
        "Discount": "0.9",
        "Variable": variables,
        "InitialStateBelief": start,
        "StateTransitionFunction": transitions,
        "ObsFunction": observations,
        "RewardFunction": rewards,
    }
    body = "".join(f"<{tag}>\n{text}</{tag}>\n" for tag, text in sections.items() if text)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<pomdpx version="1.0">\n{body}</pomdpx>\n'


# A machine that may wear out, in one of two halls. The hall can be seen.
VARIABLES = """<StateVar vnamePrev="hall0" vnameCurr="hall1" fullyObs="true">
<NumValues>2</NumValues></StateVar>
<StateVar vnamePrev="wear0" vnameCurr="wear1"><ValueEnum>sound worn</ValueEnum></StateVar>
<ObsVar vname="noise"><ValueEnum>quiet loud</ValueEnum></ObsVar>
<ActionVar vname="work"><ValueEnum>run fix</ValueEnum></ActionVar>
<RewardVar vname="profit"/><RewardVar vname="rent"/>
"""
START = table("hall0", "", entry("-", "uniform")) + table("wear0", "", entry("sound", 1))
HALL = table("hall1", "hall0", entry("- -", "identity"))
WEAR = table(
    "wear1",
    "work wear0",
    entry("* - -", "identity") + entry("run sound -", "0.75 0.25") + entry("fix * -", "1 0"),
)
NOISE = table("noise", "wear1", entry("* *", 0.5) + entry("worn -", "0.2 0.8"))
PROFIT = table("profit", "work wear0", entry("run -", "3 -1", "ValueTable"), "Func")
RENT = table("rent", "hall0", entry("s1", -2, "ValueTable"), "Func")
MACHINE = document(VARIABLES, START, WEAR + HALL, NOISE, PROFIT + RENT)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "model.pomdpx").write_bytes(text.encode(encoding))
        return POMDP.read(tmp_path / "model.pomdpx")

    return read


def test_a_factored_file_is_multiplied_out(read):
    model = read(MACHINE)
    assert model.state_names == ("s0,sound", "s0,worn", "s1,sound", "s1,worn")
    assert (model.action_names, model.discount) == (("run", "fix"), 0.9)
    assert model.start.tolist() == [0.5, 0, 0.5, 0]
    for moves, wear in zip(model.transitions, ([[0.75, 0.25], [0, 1]], [[1, 0]] * 2), strict=True):
        assert np.array_equal(moves.toarray(), np.kron(np.eye(2), wear))
    assert model.rewards.tolist() == [[3, 0], [-1, 0], [1, -2], [-3, -2]]


def test_a_fully_observed_variable_is_in_every_observation_and_in_the_first(read):
    model = read(MACHINE)
    names = [f"{hall},{noise}" for hall in ("s0", "s1") for noise in ("quiet", "loud", "start")]
    assert model.observation_names == tuple(names)
    noise = [[0.5, 0.5, 0], [0.2, 0.8, 0]]
    assert np.array_equal(model.observations[0].toarray(), np.kron(np.eye(2), noise))
    assert np.array_equal(model.first_observation.toarray(), np.kron(np.eye(2), [[0, 0, 1]] * 2))


def test_an_mdp_needs_no_start_and_no_observations(read):
    variables = """<StateVar vnamePrev="x0" vnameCurr="x1" fullyObs="1"><NumValues>3</NumValues>
        </StateVar><ActionVar vname="a"><NumValues>3</NumValues></ActionVar>
        <RewardVar vname="r"/>"""
    moves = table("x1", "", entry("-", "uniform"))
    rewards = table("r", "x0 a", entry("- -", "1 0 0 0 1 0 0 0 1", "ValueTable"), "Func")
    model = read(document(variables, "", moves, "", rewards))
    assert model.observation_names == model.state_names == ("s0", "s1", "s2")
    assert solve_pomdp(model, iterations=5).lower == pytest.approx(10)


def random_table(rng, name, parents, sizes, is_reward=False):
    """Random entries, and the dense array that results from applying them in order."""
    names = [*parents] + [name] * (not is_reward)
    dense, text = np.zeros([sizes[each] for each in names]), ""
    for number in range(5):
        marks = [rng.choice(["*", "-", "value"][: 3 if number else 2]) for _ in parents]
        marks += ["-"] * (not is_reward)
        shape = [sizes[each] if mark == "-" else 1 for each, mark in zip(names, marks, strict=True)]
        cells = rng.random(shape) * (rng.random(shape) < 0.6)
        if not is_reward:
            cells[..., rng.integers(shape[-1])] += 0.1
            cells /= cells.sum(axis=-1, keepdims=True)
        index, instance = [], []
        for each, mark in zip(names, marks, strict=True):
            value = rng.integers(sizes[each])
            index.append(slice(value, value + 1) if mark == "value" else slice(None))
            instance.append(f"{each[0]}{value}" if mark == "value" else mark)
        dense[tuple(index)] = cells
        numbers = " ".join(map(repr, np.ravel(cells).tolist()))
        text += entry(" ".join(instance), numbers, "ValueTable" if is_reward else "ProbTable")
    xml = table(name, " ".join(parents), text, "Func" if is_reward else "CondProb")
    return xml, lambda at: dense[tuple(at[each] for each in names)]


@pytest.mark.parametrize("seed", range(12))
def test_random_files_equal_their_tables_multiplied_cell_by_cell(seed, read):
    rng = np.random.default_rng(seed)
    sizes = {"sx0": 2, "sx1": 2, "sy0": 3, "sy1": 3, "a": 2, "ab": 2, "o": 2, "op": 3}
    variables = "".join(
        f'<StateVar vnamePrev="{v}0" vnameCurr="{v}1"><NumValues>{sizes[v + "0"]}</NumValues>'
        "</StateVar>"
        for v in ("sx", "sy")
    )
    for name, tag in (("a", "ActionVar"), ("ab", "ActionVar"), ("o", "ObsVar"), ("op", "ObsVar")):
        variables += f'<{tag} vname="{name}"><NumValues>{sizes[name]}</NumValues></{tag}>'
    variables += '<RewardVar vname="r"/><RewardVar vname="q"/>'

    def section(is_reward=False, **allowed):
        chosen = {n: rng.permutation(p.split())[: rng.integers(6)] for n, p in allowed.items()}
        parts = [random_table(rng, n, p.tolist(), sizes, is_reward) for n, p in chosen.items()]
        combine = sum if is_reward else math.prod
        return "".join(xml for xml, _ in parts), lambda at: combine(f(at) for _, f in parts)

    texts, (start, moves, senses, rewards) = zip(
        section(sy0="sx0", sx0=""),
        section(sy1="a ab sx0 sy0 sx1", sx1="a ab sx0 sy0"),
        section(o="a ab sx1 sy1", op="a sx1 sy1"),
        section(True, r="a sx0 sy0 ab", q="sy0 sx1 sy1 op"),
        strict=True,
    )
    model = read(document(variables, *texts))
    expected_rewards = np.zeros((6, 4))
    transitions = np.array([each.toarray() for each in model.transitions])
    sensors = np.array([each.toarray() for each in model.observations])
    for values in itertools.product(*map(range, sizes.values())):
        at = dict(zip(sizes, values, strict=True))
        state, to = at["sx0"] * 3 + at["sy0"], at["sx1"] * 3 + at["sy1"]
        action, seen = at["a"] * 2 + at["ab"], at["o"] * 3 + at["op"]
        assert math.isclose(model.start[state], start(at))
        assert math.isclose(transitions[action, state, to], moves(at))
        assert math.isclose(sensors[action, to, seen], senses(at))
        expected_rewards[state, action] += moves(at) * senses(at) * rewards(at)
    assert model.rewards == pytest.approx(expected_rewards)


def test_a_reward_may_depend_on_a_reading_beside_a_visible_variable(read):
    fine = table("rent", "noise", entry("loud", -10, "ValueTable"), "Func")
    model = read(MACHINE.replace(PROFIT + RENT, fine))
    assert model.rewards == pytest.approx(np.array([[-5.75, -5], [-8, -5]] * 2))


def node(name, **edges):
    inside = "".join(f'<Edge val="{value}">{below}</Edge>' for value, below in edges.items())
    return f'<Node var="{name}">{inside}</Node>'


def leaf(value):
    return f"<Terminal>{value}</Terminal>"


def shorthand(kind, name, value=""):
    return f'<SubDAG type="{kind}" var="{name}" val="{value}"/>'


def diagram(name, parents, top, templates="", tag="CondProb"):
    return table(name, parents, f"<DAG>{top}</DAG>{templates}", tag, "DD")


def test_decision_diagrams_give_the_same_model(read):
    half = node("wear0", sound=leaf(0.5))
    start = diagram("hall0 wear0", "", node("hall0", s0=half, s1=half))
    hall = diagram("hall1", "hall0", shorthand("persistent", "hall1"))
    wearing = node("wear1", sound=leaf(0.75), worn=leaf(0.25))
    running = node("wear0", sound=wearing, worn=shorthand("persistent", "wear1"))
    fixing = shorthand("deterministic", "wear1", "sound")
    wear = diagram(
        "wear1",
        "work wear0",
        node("work", run='<SubDAG type="template" idref="t"/>', fix=fixing),
        f'<SubDAGTemplate id="t">{running}</SubDAGTemplate>',
    )
    loud = node("noise", quiet=leaf(0.2), loud=leaf(0.8))
    noise = diagram("noise", "wear1", node("wear1", sound=shorthand("uniform", "noise"), worn=loud))
    rent = diagram("rent", "hall0", node("hall0", s1=leaf(-2)), tag="Func")
    assert read(document(VARIABLES, start, hall + wear, noise, PROFIT + rent)) == read(MACHINE)


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1", "UTF-16"])
def test_the_declared_encoding_is_used_and_entities_are_refused_in_each(encoding, read):
    text = MACHINE.replace("UTF-8", encoding).replace("\n", "\r\n")
    assert read(text.replace("fix", "répare"), encoding).action_names == ("run", "répare")
    with pytest.raises(ValueError, match="entities"):
        read(text.replace("<pomdpx", '<!DOCTYPE pomdpx [<!ENTITY a "b">]><pomdpx'), encoding)


LOOP = '<SubDAG type="template" idref="t"/>'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</pomdpx>", "", "not valid XML"),
        ("pomdpx", "BIF", "line 2: expected <pomdpx>"),
        ("<Variable>", "<Horizon>5</Horizon><Variable>", "line 5: <Horizon> is not supported"),
        ("<Variable>", "<Discount>1</Discount><Variable>", "given twice"),
        ("0.9<", "0,9<", "line 3: .*discount.*0,9"),
        ('"true"', '"yes"', "line 6: Unknown fullyObs 'yes'"),
        ('vname="noise"', 'vname="work"', "'work' is already in use"),
        ('vname="noise"', "", "no attribute 'vname'"),
        ("sound worn<", "worn worn<", "line 8: .*worn"),
        (">2</Num", ">two</Num", "whole number"),
        ('"TBL"', '"ADD"', "Unknown Parameter type 'ADD'"),
        ("0.75 0.25", "0.75 0.35", "wear1 given work=run, wear0=sound sums to 1.1"),
        ("0.75 0.25", "1.25 -0.25", "not a probability"),
        ("0.75 0.25", "0.75", "line 27: expected 2 numbers here, but found 1"),
        ("0.75 0.25", "0,75 0,25", "found '0,75'"),
        ("3 -1", "3 nan", "finite number"),
        ("3 -1", "uniform", "found 'uniform'"),
        ("run sound -", "run snd -", "Unknown value of wear0: 'snd'. Did you mean 'sound'"),
        ("run sound -", "run -", "a value for each of work, wear0, wear1"),
        (">s1<", ">s2<", "hall0 has the values s0 to s1"),
        ("* - -", "* * -", "'identity' needs two '-'"),
        (HALL, "", "needs a <CondProb> for hall1"),
        (HALL, HALL * 2, "repeated <Var>"),
        (START, "", "needs a <CondProb> for hall0"),
        ("<Parent>wear1<", "<Parent>wear0<", "Unknown <Parent> in <ObsFunction>: 'wear0'"),
        ("<Parent>wear1<", "<Parent>noise<", "listed twice"),
        (
            WEAR + HALL,
            table("wear1", "hall1", entry("* *", 0.5)) + table("hall1", "wear1", entry("* *", 0.5)),
            "depends on itself",
        ),
        (WEAR, table("wear1", "hall1", entry("s0 *", 0.5)), "state 's1,sound' sums to 0"),
        (HALL, diagram("hall1", "", shorthand("persistent", "hall1")), "previous value"),
        (HALL, diagram("hall1", "", node("hall1", s0=node("hall1", s0=leaf(1)))), "twice"),
        (
            HALL,
            diagram("hall1", "", LOOP, f'<SubDAGTemplate id="t">{LOOP}</SubDAGTemplate>'),
            "written out",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_named_with_its_line(old, new, message, read):
    assert old in MACHINE
    with pytest.raises(ValueError, match=rf"model\.pomdpx.*{message}"):
        read(MACHINE.replace(old, new))


def coins(count, values=2):
    """Independent variables that are drawn afresh at each step."""
    names = [f"c{number}_" for number in range(count)]
    variables = "".join(
        f'<StateVar vnamePrev="{name}0" vnameCurr="{name}1"><NumValues>{values}</NumValues>'
        "</StateVar>"
        for name in names
    )
    variables += '<ActionVar vname="a"><NumValues>1</NumValues></ActionVar>'
    start, moves = ("".join(table(n + t, "", entry("-", "uniform")) for n in names) for t in "01")
    return document(variables, start, moves, "", " ")


@pytest.mark.parametrize(
    ("count", "values", "message"),
    [(1, 10**30, "values"), (100, 2, "states times actions"), (16, 2, "non-zero entries")],
)
def test_a_model_that_is_too_large_is_refused(count, values, message, read):
    assert read(coins(3)).n_states == 8
    with pytest.raises(ValueError, match=f"{message}.*over the limit"):
        read(coins(count, values))


def test_the_file_is_a_world_for_envs_and_commands(read, tmp_path, capsys):
    model, path = read(MACHINE), str(tmp_path / "model.pomdpx")
    env = make_env(path)
    assert env.unwrapped.model == model
    assert {model.observation_names[env.reset(seed=seed)[0]] for seed in range(20)} == {
        "s0,start",
        "s1,start",
    }
    solve(path, iterations=5, out=tmp_path / "solved")
    verify(path, tmp_path / "solved/certificate.npz")
    assert "Proven" in capsys.readouterr().out
    with pytest.raises(FileNotFoundError):
        make_env(str(tmp_path / "missing.pomdpx"))
