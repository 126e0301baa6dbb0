"""A slip in the arguments of `learn_from_log` is named before any work is done."""

import pandas as pd
import pytest

from beliefgym.agents import learn_from_log

LOG = pd.DataFrame({"episode": 1, "light": ["red", "green"], "action": "go", "reward": 0})


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG, {"observation": ["light"]}, "Did you mean 'observations'"),
        (LOG, {"state": 2}, "Did you mean 'states'"),
        (LOG, {"labels": ["red", "green"]}, "labels must be a dict"),
        (LOG.to_dict("list"), {}, "Expected a DataFrame or a file, not a dict"),
    ],
)
def test_a_slip_is_named(log, options, message):
    with pytest.raises(ValueError, match=message):
        learn_from_log(log, **options)
