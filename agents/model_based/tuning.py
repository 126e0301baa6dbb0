"""The heuristics of the learning agent's rounds, planning and exploration.

They are round numbers, chosen by trial on the worlds that docs/learning.md names. None was tuned by
a systematic search.
"""

# The rounds.
FIRST_ROUND_STEPS = 1000
"""The steps of random play before the first fit."""
ROUND_GROWTH = 1.5
"""Each round ends when the experience has grown by this factor."""
LEAST_ROUND_GROWTH = 1.18
"""A last round that would add less than this is joined to the one before."""
UNIT_EFFORT_ROWS = 10_000
"""The size of data at which a fit gets the user's `effort` as it is."""
EFFORT_EXPONENT = 0.6
"""The effort grows with this power of the data, since later fits start from earlier ones."""
FINAL_EFFORT_FACTOR = 2.5
"""The last fit of a call to `learn` gets this many times the effort, if a third of the data is new.
With less new data it gets less, by the square root, so that many short calls stay cheap."""

# Planning in a hidden-state model.
COLLECTION_SOLVER_ITERATIONS = 100
"""The point-based solver's budget for a plan that only collects the next round's episodes."""
FINAL_SOLVER_ITERATIONS = 600
"""Its budget for the plan that the agent keeps."""

# Planning in a memory network.
COLLECTION_SIMULATIONS = 60_000
"""The planner's `simulations` for a plan that only collects the next round's episodes."""

# Exploration.
EXPLORATION_RATES = (1.0, 0.1, 0.5, 0.25)
"""The probability of an exploring action. Episodes take their rate from this list in turn."""
PERSISTENT_EPISODE_PERIOD = 3
"""In one episode in this many, an exploring action is uniform, and is repeated for a while."""
MAX_REPEATS = 100
"""The longest such run. One of at least n steps has the probability 1 / n."""
BONUS_DISCOUNT = 0.95
"""The discount of the exploration bonus, which sets how far the agent goes for a rare pair."""
BONUS_LEARNING_RATE = 0.4
"""The least step size with which the values of the bonus follow the steps as they are taken."""
BONUS_SWEEPS = 40
"""The sweeps of value iteration over the bonus, at the start of each round."""
COUNT_OFFSET = 0.1
"""Under a hidden state, an action tried n times is drawn with odds 1 / (n + this)."""
RARE_STATE_VISITS = 4
"""The agent always explores in a hidden state with fewer visits than this for each action."""

# Absorbing states that the env does not call terminal.
ABSORBING_TRIES = 30
"""A state is taken to be absorbing once each action has been tried there so often, with no exit."""
ABSORBED_STEPS = 3
"""An episode is abandoned after this many steps in such a state."""
ABSORBING_CHECK_PERIOD = 16
"""One episode in this many goes on there all the same, in case there is a way out."""


def effort_for(n_rows: int) -> float:
    """Return the factor by which a fit to `n_rows` rows multiplies the user's `effort`."""
    return float((n_rows / UNIT_EFFORT_ROWS) ** EFFORT_EXPONENT)


def final_effort_factor(new_steps: int, all_steps: int) -> float:
    """Return the further factor for the last fit of a call that took `new_steps` of `all_steps`."""
    return float(FINAL_EFFORT_FACTOR * min(3 * new_steps / all_steps, 1) ** 0.5)
