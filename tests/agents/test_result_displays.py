"""What an evaluation and a study's results show in a notebook."""

import html
import re

import numpy as np

from beliefgym.agents.comparison.records import RunRecord, WorldRecord
from beliefgym.agents.comparison.results import Results
from beliefgym.agents.evaluation.scores import Evaluation


def text_of(value):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", value._repr_html_())).split())


def test_an_evaluation_shows_its_means_and_their_standard_errors():
    returns = np.array([1.0, 5.0])
    text = text_of(Evaluation(returns, returns / 2, np.array([10, 30]), 0.9, 30, 0.0, cut_short=1))
    assert text.endswith("discounted return 1.5 1 0.5 2.5 return 3 2 1 5 steps 20 10 10 30")
    assert "cut short by the default horizon: 1" in text


def test_one_episode_has_no_standard_error():
    text = text_of(Evaluation(np.array([2.0]), np.array([2.0]), np.array([7]), 1.0, 30, 0.0))
    assert text.endswith("steps 7 7 7")
    assert "cut short" not in text


def test_results_show_the_scores_the_optimum_and_why_a_run_failed():
    scores = np.array([1.0, 2.0, 3.0])
    runs = [
        RunRecord("<i>", "$a$", 0, {}, returns=scores, discounted_returns=scores),
        RunRecord("<i>", "b", 0, {}, status="failed", note="<class 'KeyError'>"),
    ]
    text = text_of(Results([WorldRecord("<i>", {}, lower=2.5, upper=4.0)], ["$a$", "b"], runs))
    assert "<i>, where the optimum is at least 2.5 and at most 4" in text
    # Student's interval for three samples reaches 4.303 standard errors each way.
    assert "$a$ 2 -0.4841 4.484 1 3" in text
    assert "b on <i> (failed): <class 'KeyError'>" in text


def test_results_show_only_the_first_of_many_worlds():
    worlds = [WorldRecord(f"world {number}", {}) for number in range(50)]
    runs = [RunRecord(world.label, "a", 0, {}, status="skipped") for world in worlds]
    text = text_of(Results(worlds, ["a"], runs))
    assert "worlds: 50" in text
    assert "world 5" in text
    assert "world 6" not in text
