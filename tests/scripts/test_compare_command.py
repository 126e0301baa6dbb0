"""`beliefgym compare` as users run it: failing agents, being killed, a cluster, and the report."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from typer.testing import CliRunner

from beliefgym.agents.comparison.building import resolve_env
from beliefgym.agents.comparison.compare import run_study
from beliefgym.agents.comparison.execution import _JobQueue
from beliefgym.agents.comparison.study import Study
from beliefgym.scripts.cli import build_app
from beliefgym.scripts.report.cells import interval

# A suite that a shell runs in the background would hand down its deafness to Ctrl-C.
MAIN = """
import signal
from beliefgym.scripts.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""
COMMAND = [sys.executable, "-c", MAIN, "compare"]
SCORES = ["world", "agent", "seed", "return", "discounted"]
AGENTS = """
import logging, os, time
from pathlib import Path

import gymnasium as gym
import numpy as np

class Coin(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.np_random.normal(action), False, False, {}

gym.register("Coin-v0", Coin, max_episode_steps=5)

class Learner:
    def __init__(self, env, seed):
        self.rng, self.seed, self.bias = np.random.default_rng(seed), seed, 0.0

    def learn(self, steps):
        print("chatter")
        self.bias += self.rng.random() / 4
        gate = Path(GATE + "te")  # In pieces, or a study would take the file for an input.
        while self.seed == 2 and gate.exists():
            (gate.parent / "waiting").write_text(str(os.getpid()))
            time.sleep(0.05)

    def predict(self, observation, **_):
        return (self.rng.random(len(observation)) < self.bias).astype(int), None

class Blind(Coin):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}

    def render(self):
        raise RuntimeError("no graphics card")

gym.register("Blind-v0", Blind, max_episode_steps=5)

class Late(Coin):
    def reset(self, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        return 0, 100.0 * (self.steps == 1500), self.steps == 1500, False, {}

gym.register("Late-v0", Late)

def fickle(env, seed):
    import neighbour
    return Learner(env, neighbour.SEEDS[seed])

def raises(env):
    logging.getLogger("beliefgym.compiling").info("a kernel")
    raise KeyError("no such table")

def crashes(env):
    os._exit(1)
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A study with the user's own env and learner. Seed 2 trains only once `gate` is gone."""
    (tmp_path / "mine.py").write_text(f"GATE = {str(tmp_path / 'ga')!r}\n{AGENTS}")
    (tmp_path / "study.toml").write_text(
        'worlds = ["mine:Coin-v0"]\nagents = ["mine:Learner", "random"]\nseeds = 4\nepisodes = 20\n'
    )
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "study.toml"
    for module in ("mine", "neighbour", "boxed", "boxed.mine"):
        sys.modules.pop(module, None)
    for name in ("Coin-v0", "Blind-v0", "Late-v0"):
        sys.modules["gymnasium"].registry.pop(name, None)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def waiting_worker():
    return int(wait_for(lambda: Path("waiting").exists() and Path("waiting").read_text()))


def invoke(*arguments):
    return CliRunner().invoke(build_app(), ["compare", *arguments], catch_exceptions=False)


def test_failing_agents_are_reported_and_the_rest_finish(study):
    agents = ["--agents", "mine:raises,mine:crashes,mine:Learner", "--seeds", "1", "--workers", "1"]
    done = subprocess.run([*COMMAND, study, *agents, "--json"], capture_output=True, text=True)
    raised, crashed, fine = json.loads(done.stdout)["table"]
    assert done.returncode == 1
    assert re.fullmatch(r"KeyError: 'no such table' \(in mine, line \d+\)", raised["note"])
    assert (crashed["status"], crashed["discounted"]) == ("failed", None)
    assert (fine["status"], fine["steps"]) == ("done", 20_000)
    assert "Traceback" not in done.stderr
    assert done.stderr.count("Compiling") == 1


def test_the_table_is_printed_whatever_the_outputs_encoding(study):
    command = [*COMMAND, "mine:Coin-v0", "--agents", "random:label=虎", "--workers", "0"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, b"1,500 eps" in done.stdout) == (0, True)


def test_a_missing_episode_and_a_failed_seed_are_said_under_the_table(study):
    Path("neighbour.py").write_text("SEEDS = {0: 0, 2: 2}")
    done = invoke(
        *["mine:Blind-v0", "--agents", "random,mine:fickle", "--out", "out", "--workers", "0"]
    )
    for text in (done.stdout, Path("out/report.html").read_text(encoding="utf-8")):
        assert "random: No episode was recorded: RuntimeError: no graphics card" in text
        assert "mine:fickle failed on seed 1, which its row omits: KeyError" in text


def test_showing_a_folder_rebuilds_its_tables_and_figures_from_its_runs(study):
    invoke(str(study), "--out", "out", "--workers", "0")
    assert Path("out/figures/curves.pdf").exists()
    shutil.rmtree(next(Path("out/runs").glob("*/mine*")))
    invoke("out")
    assert list(pd.read_csv("out/table.csv").agent) == ["random"]
    assert {file.name for file in Path("out/figures").iterdir()} == {"scores.pdf", "scores.png"}


def test_episodes_that_the_default_horizon_cut_short_are_counted_beside_the_score(study):
    short = ["mine:Late-v0", "--agents=random", "--workers=0", "--episodes=2"]
    done = invoke(*short, "--out=out")
    for text in (done.stdout, Path("out/report.html").read_text(encoding="utf-8")):
        assert "cut short at 1,000 steps" in text
    assert re.search(r"cut short.*\n.*\nrandom +0\.000 +0\.000 +6 ", done.stdout)
    assert list(pd.read_csv("out/table.csv").cut_short) == [6]
    (row,) = json.loads(invoke(*short, "--horizon=1600", "--json").stdout)["table"]
    assert (row["return"], row["cut_short"]) == (100, 0)


def test_files_that_another_program_holds_are_named_after_the_table(study, monkeypatch):
    replace = Path.replace

    def as_on_windows(source, target):
        if target.name in ("table.csv", "scores.pdf"):
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    done = invoke("mine:Coin-v0", "--agents=random", "--workers=0", "--episodes=5", "--out=out")
    assert (done.exit_code, "15 eps" in done.stdout) == (1, True)
    assert re.search(r"table.csv was not updated.*\n.*scores.pdf was not updated", done.stderr)
    assert {"runs.csv", "report.html"} < {file.name for file in Path("out").iterdir()}


def test_a_log_gets_a_few_lines_of_progress(study):
    done = invoke("mine:Coin-v0", "--agents=random", "--workers=0", "--episodes=1", "--seeds=30")
    first, *later = done.stderr.splitlines()
    assert first == "runs: 30 to do"
    assert [line.split()[0] for line in later] == ["8", "16", "24", "31"]


@pytest.mark.parametrize("compiling", [False, True])
def test_two_workers_are_kept_from_compiling_for_the_same_agent(compiling):
    queue = _JobQueue([SimpleNamespace(family=name) for name in "aaabb"])
    queue.compiling = compiling
    assert [queue.take(), queue.take()] == [0, 3 if compiling else 1]
    queue.finish(3)
    assert list(iter(queue.take, None)) == ([4, 1, 2] if compiling else [2, 3, 4])


@pytest.mark.slow
def test_on_a_cluster_of_one_worker_only_the_run_that_kills_it_has_crashed(study):
    dask = pytest.importorskip("distributed")
    crashing = Study.of("mine:Coin-v0", "mine:crashes,mine:Learner", seeds=1, episodes=2)
    one_worker = {"n_workers": 1, "threads_per_worker": 1}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        sys.modules["dask"].config.set({"distributed.scheduler.allowed-failures": 0}),
        dask.LocalCluster(**one_worker, **local) as cluster,
    ):
        table = run_study(crashing, scheduler=cluster.scheduler_address).table
    assert list(table.status) == ["failed", "done"]


def test_an_empty_list_of_agents_is_not_taken_for_the_default():
    with pytest.raises(ValueError, match="at least one agent"):
        invoke("Tiger", "--agents", "")


@pytest.mark.slow
def test_without_the_extra_the_default_says_in_one_line_that_ppo_is_left_out():
    code = f"import sys; sys.modules['sb3_contrib'] = None{MAIN}"
    arguments = ["compare", "CartPole-v1", "--workers=0", "--horizon=1", "--episodes=1", "--json"]
    arguments += ["--steps=0", "--seeds=1"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    (notice,) = [line for line in done.stderr.splitlines() if "ppo" in line]
    assert re.search(r'ppo and ppo-stack are left out.*pip install.*"\.\[sb3\]"', notice)
    assert len(json.loads(done.stdout)["table"]) == 5


def test_a_worlds_options_may_be_longer_than_a_files_name():
    world = f"CartPole-v1:label={'long' * 99}"
    assert invoke(world, "--agents=random", "--workers=0", "--episodes=1").exit_code == 0


@pytest.mark.parametrize(("workers", "seeds", "threads"), [(2, 1, 4), (2, 2, 2), (1, 2, 4)])
@pytest.mark.slow
def test_the_workers_share_out_the_cores(study, monkeypatch, workers, seeds, threads):
    monkeypatch.setattr("loky.cpu_count", lambda: 4)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 8)
    study.write_text(f'worlds = ["mine:Coin-v0"]\nagents = ["random"]\nseeds = {seeds}')
    assert list(run_study(study, workers=workers).runs.threads) == [threads] * seeds


@pytest.mark.slow
def test_scores_do_not_depend_on_the_workers_or_their_threads():
    agents = "point-based,pomcp:simulations=50,qmdp:particles=300"
    study = Study.of("Tiger", agents, seeds=2, episodes=30, horizon=10)
    one, two = (run_study(study, workers=count).runs[[*SCORES, "log_loss"]] for count in (0, 2))
    assert one.discounted.notna().all()
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_a_malformed_scheduler_address_is_refused_before_a_client_is_made(study, monkeypatch):
    monkeypatch.delattr(pytest.importorskip("distributed"), "Client")
    with pytest.raises(ValueError, match="unknown address scheme"):
        run_study(study, scheduler="tpc://127.0.0.1:8786")


@pytest.mark.parametrize(
    ("mean", "margin", "text"),
    [
        (-603.14, 20.31, "-603.1 ± 20.3"),
        (3.46e-5, 1.1e-5, "0.000035 ± 0.000011"),
        (19.5, 0.0004, "19.5000 ± 0.0004"),
        (1e-17, 0, "0.000 ± 0.000"),
    ],
)
def test_small_scores_keep_their_figures(mean, margin, text):
    assert interval({"x": mean, "x_low": mean - margin, "x_high": mean + margin}, "x") == text


def test_a_lopsided_interval_shows_both_margins():
    assert interval({"x": 0.677, "x_low": 0.674, "x_high": 0.678}, "x") == "0.677 +0.001 -0.003"


def test_the_list_fits_a_terminal():
    lines = CliRunner().invoke(build_app(), ["list"], env={"COLUMNS": "80"}).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert any(line.split()[:1] == ["Tiger-v0"] for line in lines)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
@pytest.mark.slow
def test_a_stopped_study_goes_on_to_the_same_scores(study, how):
    psutil = pytest.importorskip("psutil")
    expected = run_study(study, workers=0).runs[SCORES]
    Path("gate").touch()
    command = [*COMMAND, study, "--out", "out", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        worker = psutil.Process(waiting_worker())
        (os.killpg if how == "SIGINT" else os.kill)(process.pid, getattr(signal, how))
        said = process.communicate(timeout=60)[1].decode()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    if how == "SIGINT":
        assert (process.returncode, "Traceback" in said) == (130, False)
    Path("gate").unlink()
    news = []
    run_study(study, "out", workers=0, progress=lambda *report: news.append(report[2]))
    assert news[0] == "runs: 6 to do, 2 done before"
    kept = pd.read_csv("out/runs.csv")[SCORES]
    pd.testing.assert_frame_equal(kept, expected, rtol=1e-14, atol=1e-14)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_and_shares_no_files_gives_the_local_scores(study):
    dask = pytest.importorskip("distributed")
    resolve_env("Tiger").unwrapped.model.write("tiger.pomdp")
    Path("boxed").mkdir()
    Path("mine.py").rename("boxed/mine.py")
    text = study.read_text().replace("mine:", "boxed.mine:")
    study.write_text(text.replace('"]\nagents', '", "tiger.pomdp"]\nagents') + "horizon = 3")
    expected = run_study(study, workers=0).runs[SCORES]
    Path("gate").touch()
    killed = []

    def interfere(done, total, news):
        if done == 0:
            Path("tiger.pomdp").unlink()
            shutil.rmtree("boxed")
        if done == 2:
            killed.append(waiting_worker())
            os.kill(killed[0], signal.SIGKILL)
            Path("gate").unlink()

    with dask.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        results = run_study(study, "out", scheduler=cluster.scheduler_address, progress=interfere)
    assert killed
    assert (results.runs.threads == 1).all()
    assert len(list(Path("out").glob("runs/*/*/seed-*.npz"))) == 16
    pd.testing.assert_frame_equal(results.runs[SCORES], expected, check_exact=True)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A study whose labels are HTML, a formula, mathematical text and Rich markup."""
    folder = tmp_path_factory.mktemp("report")
    (folder / "study.toml").write_text(
        "seeds = 2\nepisodes = 20\nhorizon = 3\n"
        "[[worlds]]\nname = 'Tiger'\nlabel = '<script>document.title=1</script> $\\nope$ 虎'\n"
        "[[agents]]\nname = 'random'\nlabel = '=1+1 [/bold] ../x'\n"
        "[[agents]]\nname = 'qmdp'\nsweep = { particles = [2, 200] }\n",
        encoding="utf-8",
    )
    done = invoke(str(folder / "study.toml"), "--out", str(folder / "out"), "--workers", "0")
    assert done.exit_code == 0
    return folder / "out", done.stdout


def test_names_stay_text_everywhere(report):
    out, printed = report
    assert "=1+1 [/bold] ../x" in printed
    assert "<script" not in (out / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(out / "table.csv").agent[0] == "'=1+1 [/bold] ../x"
    assert len(list(out.glob("runs/*/*/seed-*.npz"))) == 6


def test_the_page_holds_its_figures_and_episodes(report):
    out, _ = report
    page = (out / "report.html").read_text(encoding="utf-8")
    for name in ("scores", "differences", "sweeps"):
        assert base64.b64encode((out / "figures" / f"{name}.png").read_bytes()).decode() in page
        assert (out / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "<th>=1+1 [/bold] ../x = random</th><th>0, 1</th><td>20</td>" in page
    assert page.count("data:image/gif;base64,R0lGOD") == 3
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.{5})', page)
    )


def test_a_folder_is_shown_again_without_running(report):
    out, printed = report
    assert invoke(str(out)).stdout == printed


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_shows_the_names_as_text(report, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    page = (report[0] / "report.html").as_uri()
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}", page]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert "<title>out: a beliefgym study</title>" in dom
    assert "<h3>&lt;script&gt;document.title=1&lt;/script&gt;" in dom
