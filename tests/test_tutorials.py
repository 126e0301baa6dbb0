"""Runs the tutorials, and the displays that they rely on, each in a fresh IPython kernel."""

import re
from pathlib import Path

import jupytext
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "docs" / "tutorials"

# What each tutorial's prose says of its results. It runs as one more cell at the end.
CLAIMS = {
    "filtering": """
assert np.isclose(belief[1], 0.4375) and abs(particles.mean() - 0.4375) < 0.03
assert worn.filtered[2] > 0.5 and worn.smoothed[2] < 0.25
assert filter_error < 0.75 * sensor_error
""",
    "planning": """
model = grid.unwrapped.model
assert model.action_names[plan.policy[model.state_names.index("(3,1)")]] == "west"
assert abs(walker.discounted_returns.mean() - plan.values @ model.start) < 0.02
assert list(advice.values()) == ["open-left", "listen", "listen", "listen", "open-right"]
assert returns["qmdp"].equals(returns["point-based"]) and returns["mdp"].mean() < -800
""",
    "bayes_nets": """
assert liftable.round(2).tolist()[:3] == [0.7, 0.7, 0.26] and liftable["both"] > 0.45
assert np.abs(fitted.values - net.values).max() < 0.1
assert compare_graphs(learned.arcs, net.arcs).distance == 0
""",
    "learning_a_world": """
random, deep, learned, best = returns.mean()
assert random < deep < 13 and learned > 0.95 * best
assert len(learner.model.sensors) == 1 and 9 <= learner.model.n_states <= 13
""",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A function that executes a notebook, and returns the outputs of each of its code cells."""
    monkeypatch.delenv("MPLBACKEND")  # The kernel must choose its own, as it does for a user.
    for variable in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))

    def execute(text):
        notebook = jupytext.reads(text, "py:percent")
        NotebookClient(notebook, kernel_name="python3").execute(cwd=tmp_path)
        return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]

    return execute


def count_pictures(outputs):
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_a_tutorial_runs_and_bears_out_its_prose(path, run):
    text = path.read_text(encoding="utf-8")
    *cells, _ = run(f"{text}\n# %%{CLAIMS[path.stem]}")
    for outputs in cells:
        assert outputs, "Every cell should show something."
        for output in outputs:
            assert output.get("name") != "stderr", output.text
            shown = output.get("data", {})
            assert len(shown) > 1 or not shown.get("text/plain", "").startswith("<"), shown
    links = re.findall(r"\]\(([^)#]+)", text)
    assert not [link for link in links if not (FOLDER / link).exists()]


def test_a_plot_shows_once_before_and_after_pyplot_is_used(run):
    cells = [
        "from beliefgym.models import BayesNet\nnet = BayesNet({'a': 2}, {}, {'a': [0.5, 0.5]})",
        "net.plot()",
        "figure = net.plot('net.png')",
        "import matplotlib.pyplot as plt\nlines = plt.plot([0, 1])",
        "net.plot()",
        "for _ in range(2):\n    display(net.plot())",
        "assert not plt.get_fignums()",
    ]
    outputs = run("".join(f"# %%\n{cell}\n" for cell in cells))
    assert list(map(count_pictures, outputs)) == [0, 1, 0, 1, 1, 2, 0]
