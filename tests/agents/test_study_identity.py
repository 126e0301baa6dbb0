"""A study notices changes that a world's name and its own module do not show."""

import sys

import gymnasium as gym
import pytest

from beliefgym import compare

LAKE = """
import gymnasium as gym
from gymnasium.envs.toy_text import FrozenLakeEnv
from pathlib import Path
import lake_helper

def make():
    return FrozenLakeEnv(desc=Path("map.txt").read_text().split())

gym.register("OwnLake-v0", make)
"""


@pytest.mark.parametrize(("file", "text"), [("map.txt", "SH FG"), ("lake_helper.py", "X = 22")])
def test_a_changed_map_or_helper_module_is_noticed(tmp_path, monkeypatch, file, text):
    monkeypatch.chdir(tmp_path)
    for name, content in (("own_lake.py", LAKE), ("lake_helper.py", "X = 1"), ("map.txt", "SF FG")):
        (tmp_path / name).write_text(content)
    study = {"seeds": 1, "episodes": 1, "horizon": 1, "workers": 0, "out": "out"}
    try:
        for _ in range(2):
            compare("own_lake:OwnLake-v0", "random", **study)
        (tmp_path / file).write_text(text)
        with pytest.raises(ValueError, match="other code or files"):
            compare("own_lake:OwnLake-v0", "random", **study)
    finally:
        del sys.modules["own_lake"], sys.modules["lake_helper"], gym.registry["OwnLake-v0"]
