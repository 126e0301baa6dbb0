"""The scales of the report's figures, from made-up runs."""

import numpy as np
import pytest
from matplotlib.font_manager import findfont, get_font

from beliefgym.agents.comparison.records import RunRecord, WorldRecord
from beliefgym.agents.comparison.results import Results
from beliefgym.models.plotting.fonts import families_for
from beliefgym.scripts.report.figures import _figures


def panels(random):
    """A learner that is optimal all along, with seeds whose luck differs."""
    terms = {"name": "maze", "options": {}, "horizon": 9, "discount": 0.9, "step_factor": None}
    settings = {"name": "ppo", "options": {}, "checkpoints": [1, 2]}
    runs = []
    for seed, mean in enumerate([9.6, 10.1, 10.6]):
        scores = {"returns": np.array([mean]), "discounted_returns": np.array([mean])}
        curve = np.array([[1, mean, mean], [2, mean, mean]])
        runs.append(RunRecord("maze", "ppo", seed, settings, learns=True, curve=curve, **scores))
    results = Results([WorldRecord("maze", terms, random, None, 10.0, 10.0)], ["ppo"], runs)
    return {name: figure.axes[0] for name, _, _, figure in _figures(results)}


def test_a_learning_curve_does_not_magnify_luck_into_beating_the_optimum():
    low, high = panels(0.0)["curves"].get_ylim()
    assert low < 8.86 < 11.34 < high


@pytest.mark.parametrize(("random", "drawn"), [(8.0, True), (-600.0, False)])
def test_a_distant_random_policy_is_named_and_not_drawn(random, drawn):
    axes = panels(random)["scores"]
    assert (axes.get_xlim()[0] < random) == drawn
    assert ("random: -600" in axes.get_xlabel()) != drawn


@pytest.mark.parametrize("has_references", [True, False])
@pytest.mark.parametrize("name", ["scores", "curves", "differences"])
def test_a_hopeless_agent_is_named_and_does_not_flatten_the_others(name, has_references):
    terms = {"name": "maze", "options": {}, "horizon": 9, "discount": 0.9, "step_factor": None}
    settings = {"name": "ppo", "options": {}, "checkpoints": [1, 2]}
    runs = []
    for agent, level in (("good", 9.0), ("fair", 7.0), ("hopeless", -600.0)):
        for seed, mean in enumerate(level + np.array([-0.1, 0.0, 0.1])):
            scores = {"returns": np.array([mean]), "discounted_returns": np.array([mean])}
            curve = np.array([[1, mean - 1, mean - 1], [2, mean, mean]])
            runs.append(
                RunRecord("maze", agent, seed, settings, learns=True, curve=curve, **scores)
            )
    references = (0.0, None, 10.0, 10.0) if has_references else ()
    results = Results([WorldRecord("maze", terms, *references)], ["good", "fair", "hopeless"], runs)
    axes = {each: figure.axes[0] for each, _, _, figure in _figures(results)}[name]
    low, high = axes.get_ylim() if name == "curves" else axes.get_xlim()
    shift = 9 if name == "differences" else 0
    assert 0 < low + shift < 7 < 9 < high + shift < 12
    words = " ".join([axes.get_xlabel(), *(text.get_text() for text in axes.texts)])
    assert str(-600 - shift) in words


def test_a_letter_that_the_usual_font_lacks_is_taken_from_another():
    letter = "\N{MATHEMATICAL BOLD SCRIPT CAPITAL A}"  # In the STIX fonts that matplotlib ships.
    fonts = [get_font(findfont(family)) for family in families_for(f"a{letter}")]
    assert not fonts[0].get_char_index(ord(letter))
    assert len(fonts) == 2
