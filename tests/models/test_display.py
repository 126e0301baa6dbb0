"""What models, beliefs and solutions show in a notebook. test_tutorials.py uses a real kernel."""

import base64
import io
import re
import subprocess
import sys
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from beliefgym.envs import make_env
from beliefgym.envs.registry import WORLDS
from beliefgym.models import (
    ICA,
    MDP,
    POMDP,
    BayesNet,
    CategoricalBelief,
    FunctionModel,
    GaussianBelief,
    GaussianPOMDP,
    LinearGaussian,
    ParticleFilter,
    StepModel,
    learn_parameters,
    solve_mdp,
    solve_pomdp,
)
from beliefgym.models.filters.beliefs import Particles
from beliefgym.models.gaussian.em import ModelFit
from beliefgym.models.solvers.reference import Reference

MARKUP = '<b>$5 & "$9"</b>'


def parsed(value):
    """The display as a tree. Parsing it as XML also shows that every tag is closed."""
    return ElementTree.fromstring(re.sub(r"(<img [^>]*)>", r"\1/>", value._repr_html_()))


def text_of(value):
    return " ".join(text.strip() for text in parsed(value).itertext() if text.strip())


def tables_of(value):
    """The cells of each table, by its caption."""
    blocks = (block for block in parsed(value) if block.find("table") is not None)
    return {
        block[0].text: [[cell.text or "" for cell in row] for row in block[1]] for block in blocks
    }


def machine(worn="worn", run="run", rattle="rattle"):
    return POMDP(
        [[[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]]],
        [[0.9, 0.1], [0.3, 0.7]],
        [[1, -2], [-1, -3]],
        start="sound",
        state_names=["sound", worn],
        action_names=[run, "repair"],
        observation_names=["quiet", rattle],
    )


def chain(names):
    parents = {child: [parent] for parent, child in pairwise(names)}
    tables = {name: [[0.9, 0.1], [0.2, 0.8]] if name in parents else [0.3, 0.7] for name in names}
    return BayesNet(dict.fromkeys(names, ("yes", "no")), parents, tables)


def particles(states, weights):
    weights = np.asarray(weights, float)
    return Particles(np.asarray(states), weights, np.log(weights), np.zeros(()), np.zeros(()))


def test_a_pomdp_shows_its_tables_and_equal_ones_once():
    tables = tables_of(machine())
    assert tables["mean reward of each action"][1:] == [["sound", "1", "-2"], ["worn", "-1", "-3"]]
    assert tables["P(next state | state) after run"][1] == ["sound", "0.9", "0.1"]
    assert tables["P(next state | state) after repair"][2] == ["worn", "1", "0"]
    assert tables["P(observation | state reached) after any action"] == [
        ["", "quiet", "rattle"],
        ["sound", "0.9", "0.1"],
        ["worn", "0.3", "0.7"],
    ]


@pytest.mark.parametrize("world", [name for name in WORLDS if name != "POMDP-v0"])
def test_the_model_of_every_world_shows_itself(world):
    model = make_env(world).unwrapped.model
    text = text_of(model)
    assert text.startswith(type(model).__name__)
    assert f"discount: {model.discount}" in text
    assert (model.action_names or ["actions: real, from"])[0] in text


def test_models_that_are_made_of_functions_show_themselves_without_being_run():
    def fail(*arguments):
        raise AssertionError

    assert "from -1 to 2, -1 to inf" in text_of(
        FunctionModel(fail, fail, fail, action_bounds=([-1, -1], [2, np.inf]))
    )
    assert "actions: stay, go" in text_of(StepModel(fail, fail, ["stay", "go"], 2))


def test_a_linear_model_shows_its_matrices_but_not_those_left_at_zero():
    cart = LinearGaussian(
        transition=[[1, 0.2], [0, 0.9]], sensor=[1, 0], transition_noise=1, sensor_noise=0.04
    )
    tables = tables_of(cart)
    assert tables["transition"] == [["1", "0.2"], ["0", "0.9"]]
    assert not {"control", "target", "state_cost"} & tables.keys()
    fit = ModelFit(cart, {"sensor_noise": cart.sensor_noise, "gain": 2.5}, -1234.5, False)
    assert tables_of(fit) == {"sensor_noise": [["0.04"]], "gain": [["2.5"]]}
    assert "-1,234.50 converged: no" in text_of(fit)


def test_a_net_shows_its_graph_and_a_row_for_each_combination_of_parents():
    table = np.arange(1, 7).reshape(2, 3) / 10
    net = BayesNet(
        {"a": ["x", "y"], "b": 3, "c": ["yes", "no"]},
        {"c": ["a", "b"]},
        {"a": [0.5, 0.5], "b": [1 - 2e-9, 2e-9, 0], "c": np.stack([table, 1 - table], -1)},
    )
    tables = tables_of(net)
    assert tables["P(c | a, b)"][4] == ["y, 0", "0.4", "0.6"]
    assert tables["P(b)"][1] == [">0.999", "<0.001", "0"]
    [image] = parsed(net).iter("img")
    png = Image.open(io.BytesIO(base64.b64decode(image.get("src").partition(",")[2])))
    assert png.getchannel("A").getextrema() == (255, 255)  # A dark page does not show through.
    assert "converged: yes" in text_of(learn_parameters(net.arcs, net.sample(50, 0)).report)


@pytest.mark.parametrize(
    "make",
    [
        lambda: machine(worn=MARKUP),
        lambda: machine(run=MARKUP),
        lambda: machine(rattle=MARKUP),
        lambda: solve_mdp(machine(worn=MARKUP, run=MARKUP)),
        lambda: chain([MARKUP, "b"]),
        lambda: CategoricalBelief(np.array([0.5, 0.5]), [MARKUP, "b"]),
        lambda: GaussianPOMDP(
            MDP([np.eye(2)], [[0], [1]], action_names=[MARKUP]), [[0], [1]], [[[1]], [[1]]]
        ),
        lambda: ICA().fit(
            pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=[MARKUP, "b"])
        ),
    ],
)
def test_names_stay_text(make):
    page = parsed(make())
    assert MARKUP in "".join(page.itertext())
    assert len(list(page.iter("b"))) == 1  # It is the title.
    assert set(page.get("class").split()) == {"tex2jax_ignore", "mathjax_ignore"}


def test_large_objects_have_short_displays_and_name_no_states():
    def names():
        raise AssertionError

    count = 150_000
    mdp = MDP([sparse.eye_array(count, format="csr")], np.ones((count, 1)), state_names=names)
    net = chain([f"{'long ' * 99}{number}" for number in range(500)])
    belief = CategoricalBelief(np.full(count, 1 / count))
    batch = CategoricalBelief(np.full((1000, 100), 0.01))
    for value, expected in [
        (mdp, "states: 150,000"),
        (solve_mdp(mdp, horizon=1), "12 of 150,000 rows"),
        (net, "12 of its 500 tables"),
        (belief, "the 12 likeliest"),
        (batch, "12 of 1,000 rows"),
    ]:
        assert expected in text_of(value)
        assert len(text_of(value)) < 5000
        assert not list(parsed(value).iter("img"))


def test_a_belief_shows_its_likeliest_states_in_order():
    probabilities = np.arange(20) / 190
    [rows] = tables_of(CategoricalBelief(probabilities, "abcdefghijklmnopqrst")).values()
    assert [row[0] for row in rows] == list("ijklmnopqrst")
    assert rows[-1][1] == "0.1"
    with pytest.raises(ValueError, match="20 states; got 2 names"):
        CategoricalBelief(probabilities, ["a", "b"])


def test_a_batch_of_beliefs_has_a_row_for_each_and_keeps_its_names():
    beliefs = CategoricalBelief(np.array([[0.25, 0.75], [1, 0]]), np.array(["a", "b"]))
    assert tables_of(beliefs)["P(state)"] == [
        ["", "a", "b"],
        ["0", "0.25", "0.75"],
        ["1", "1", "0"],
    ]
    assert [row[:2] for row in tables_of(beliefs[1])["P(state)"]] == [["a", "1"], ["b", "0"]]
    assert "beliefs: 0" in text_of(beliefs[:0])


def test_particles_in_one_state_add_their_weights():
    belief = particles([7, 3, 7], [0.25, 0.5, 0.25])
    assert [row[:2] for row in tables_of(belief)["P(state)"]] == [["3", "0.5"], ["7", "0.5"]]
    assert "effective sample size: 2.667" in text_of(belief)


def test_particles_may_be_any_python_values():
    model = StepModel(lambda rng: {"at": [1]}, lambda *_: (0, 0, 0.0, False), 1, 1)
    [rows] = tables_of(ParticleFilter(model, 10).start()).values()
    assert [row[:2] for row in rows] == [["{'at': [1]}", "1"]]


def test_real_particles_show_their_moments_and_a_histogram():
    tables = tables_of(particles([0.0, 12.0, 1e9], [0.25, 0.75, 1e-30]))
    assert tables["the state"][1] == ["x", "9", "5.196"]
    assert tables["P(x)"][0][:2] == ["0.0 to 1.0", "0.25"]
    assert tables["P(x)"][-1][:2] == ["11.0 to 12.0", "0.75"]
    assert "P(x)" not in tables_of(particles([2.0, 2.0], [0.5, 0.5]))


def test_a_gaussian_belief_shows_its_means_and_deviations():
    roots = np.broadcast_to([[2.0, 0], [3, 4]], (3, 5, 2, 2))
    beliefs = GaussianBelief(np.arange(30.0).reshape(3, 5, 2), roots, np.zeros((3, 5)))
    assert tables_of(beliefs[2, 4])["the state"][1:] == [["x[0]", "28", "2"], ["x[1]", "29", "5"]]
    tables = tables_of(beliefs)
    assert tables["mean (12 of 15 rows)"][7] == ["1, 1", "12", "13"]
    assert tables["standard deviation (12 of 15 rows)"][7] == ["1, 1", "2", "5"]


def test_solutions_show_their_values_and_their_policies():
    one_step = solve_mdp(machine(), horizon=1)
    assert tables_of(one_step)["each state"][1:] == [["sound", "1", "run"], ["worn", "-1", "run"]]
    tiger = solve_pomdp(make_env("Tiger").unwrapped.model)
    assert "earns at least: 19.37" in text_of(tiger)
    assert len(list(parsed(tiger).iter("img"))) == 1
    text = text_of(Reference(-3.0, None, 1.5, 2.0, "point-based"))
    assert "at least: 1.5 the optimum, at most: 2" in text
    assert "memoryless" not in text


def test_an_ica_shows_itself_before_it_is_fitted():
    assert text_of(ICA(2)) == "ICA(n_components=2) It is not fitted yet."


def test_every_kind_of_plot_gives_a_notebook_its_picture():
    from beliefgym.models.plotting.transitions import draw_matrices

    readings = GaussianPOMDP(MDP([np.eye(2)], [[0], [1]]), [[0], [1]], [[[1]], [[1]]])
    names = [r"$\nonsense$", "\U0010fffd"]  # No font has the second, and a warning would fail this.
    matrices = draw_matrices(names, {names[0]: np.eye(2)})
    for figure in (chain(names).plot(), readings.plot(), matrices):
        png, metadata = figure._repr_png_()
        assert Image.open(io.BytesIO(png)).width > metadata["width"] > 50


def test_a_script_that_plots_loads_neither_pyplot_nor_ipython():
    program = (
        "import sys; from beliefgym.models import BayesNet;"
        "BayesNet({'a': 2}, {}, {'a': [0.5, 0.5]})._repr_html_(); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "matplotlib.figure" in loaded
    assert not {"matplotlib.pyplot", "IPython"} & loaded
