"""The LaTeX and Markdown table of a study, from made-up runs."""

import re
import string
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt

from beliefgym.agents.comparison.paper_table import to_latex, to_markdown
from beliefgym.agents.comparison.records import RunRecord, WorldRecord
from beliefgym.agents.comparison.results import Results


def world(label, **references):
    return WorldRecord(label, {"horizon": 100, "discount": 0.95}, **references)


def learner(where, agent, means, steps=20_000):
    """One run for each mean. The margin over three seeds d apart is 4.303 d / sqrt(3) = 2.484 d."""
    scores = [np.array([mean - 1, mean + 1]) for mean in means]
    return [
        RunRecord(where, agent, seed, {}, "done", "", True, each, each, measures={"steps": steps})
        for seed, each in enumerate(scores)
    ]


def results(worlds, runs):
    return Results(worlds, list(dict.fromkeys(run.agent for run in runs)), runs)


def rendered(markdown):
    """The cells of each row, as a Markdown parser finds them."""
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    return [re.findall("<t[hd][^>]*>(.*?)</t[hd]>", row) for row in html.split("<tr>")[1:]]


@pytest.fixture
def study():
    worlds = [world("Fog", lower=0.6831, upper=0.6949), world("Tiger", upper=-1.04)]
    runs = [
        *learner("Fog", "ours", [0.67, 0.68, 0.69]),
        *learner("Fog", "close", [0.68, 0.66, 0.67]),
        *learner("Fog", "poor", [0.101, 0.102, 0.103]),
        *learner("Tiger", "ours", [-18.0, -19.0, -20.0], steps=60_000),
        *learner("Tiger", "poor", [-600.0, -610.0, -620.0]),
        RunRecord("Tiger", "poor", 3, {}, "failed"),
        RunRecord("Tiger", "unsuited", 0, {}, "skipped"),
    ]
    return results(worlds, runs)


def test_the_markdown_has_a_row_for_each_agent_and_one_precision_for_each_world(study):
    assert rendered(to_markdown(study)) == [
        ["Agent", "Steps", "Fog", "Tiger"],
        ["ours", "20,000 to 60,000", "<strong>0.680</strong> ± 0.025", "<strong>-19</strong> ± 2"],
        ["close", "20,000", "<strong>0.670</strong> ± 0.025", "\N{EN DASH}"],
        ["poor", "20,000", "0.102 ± 0.002", "-610 ± 25 †"],
        ["Optimum", "", "0.683 to 0.695", "at most -1"],
    ]
    for phrase in ("discount 0.95, horizon 100", "3 training seeds", "† leaves out seeds"):
        assert phrase in to_markdown(study)


def test_the_latex_has_the_same_cells(study):
    latex = to_latex(study)
    assert r"The 95\% intervals" in latex
    assert [line.strip() for line in latex.splitlines()[4:-1]] == [
        r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r"Agent & Steps & Fog & Tiger \\",
        r"\midrule",
        r"ours & 20,000 to 60,000 & $\mathbf{0.680} \pm 0.025$ & $\mathbf{-19} \pm 2$ \\",
        r"close & 20,000 & $\mathbf{0.670} \pm 0.025$ & -- \\",
        r"poor & 20,000 & $0.102 \pm 0.002$ & $-610 \pm 25$\dag{} \\",
        r"Optimum &  & 0.683 to 0.695 & at most $-1$ \\",
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def test_a_lopsided_interval_shows_both_margins_and_neither_as_zero(study):
    study.table.loc[0, ["discounted_low", "discounted_high"]] = 0.65, 0.6801
    assert r"$\mathbf{0.680}^{+0.001}_{-0.030}$" in to_latex(study)
    assert "**0.680** (+0.001, -0.030)" in to_markdown(study)


def test_labels_stay_text():
    label = f"[x] **a** <b>c</b> &amp; \\| ~~d~~ --\n{string.punctuation}e"
    study = results([world(label)], learner(label, label, [1.0, 2.0]))
    heading, row = rendered(to_markdown(study))
    shown = MarkdownIt("zero").renderInline(label.replace("\n", " "))
    assert heading[2] == row[0] == shown
    latex_row = to_latex(study).splitlines()[9].strip()
    assert latex_row.startswith(r"{[}x] {*}{*}a{*}{*} \textless{}b\textgreater{}c")
    text = re.sub(r"\\text[a-z]+\{(\\char34)?\}|\\[&%$#_{}]|\{[\[*]?\}", "X", latex_row)
    assert text.count(" & ") == 2
    assert not re.search(r'[\\&%$#_{}~^<>|"`]|--', text.split(" & ")[0])


def test_greek_letters_become_commands_that_pdflatex_knows():
    study = results([world("a")], learner("a", "ε-greedy λ=0.9 Λ", [1.0, 2.0]))
    assert r"$\epsilon$-greedy $\lambda$=0.9 $\Lambda$ &" in to_latex(study)


def test_many_worlds_become_the_rows():
    worlds = [world(label) for label in "abcde"]
    runs = [run for each in worlds for run in learner(each.label, "ppo", [1.0])]
    rows = rendered(to_markdown(results(worlds, runs)))
    assert [row[0] for row in rows] == ["World", "Steps", *"abcde"]


def test_a_study_with_no_score_has_a_table_of_headings_alone():
    study = results([world("a")], [replace(learner("a", "ppo", [1.0])[0], status="failed")])
    assert rendered(to_markdown(study)) == [["Agent"]]
    assert r"\begin{tabular}{l}" in to_latex(study)
