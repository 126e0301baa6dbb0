"""The search's budget, and every constant that steers it.

Nothing here affects whether the bounds hold, only how soon they close. Unless its comment says
otherwise, a constant is a round number that has not been tuned on its own: the set was judged as a
whole, by the bounds that it reaches on the models of benchmarks/bench_pomdp.py. Those models are
therefore no independent test of it. "The gap" is the upper minus the lower bound at the start.

The budget counts work and never reads the clock, so that a run can be repeated exactly. Each kernel
counts what it did: entries touched, multiply-adds, loops started, pivots and LPs. The weights below
turn those counts into one number, whose unit is one entry touched. They are rough ratios of CPU
time, and need only keep an iteration about equally long on every model. Changing one changes the
results for a given number of iterations.
"""

# The weights of the operations that are counted. Touching one array entry has weight 1.

MULTIPLY_ADD = 1 / 8
"""A multiply-add in a contiguous loop, which the processor does several at a time."""
INNER_LOOP = 15
"""Starting an inner loop, such as that over one link's states or one edge's terms."""
TABLEAU_COLUMN = 5
"""Visiting one column of the simplex tableau, apart from its multiply-adds."""
PIVOT = 50
"""A simplex pivot, or the entry of a new column, apart from the rows and columns it touches."""
LP_SETUP = 200
"""Setting up one interpolation LP, apart from the entries it touches."""
QUEUE_ITEM = 250
"""Putting one candidate in Python's priority queue."""
PYTHON_CALL = 3000
"""Calling a kernel from Python, or a step of NumPy code of about that length."""
LOWER_ROUND = 16 * PYTHON_CALL
"""The NumPy code that makes a controller's vectors the alpha set, apart from their entries."""
LOWER_ROUND_PER_ENTRY = 20
"""How many times that code touches each entry of the vectors."""
UPPER_ROUND = 40 * PYTHON_CALL
"""The NumPy code of one round of the upper bound, apart from its nodes and edges."""
UPPER_ROUND_PER_ENTRY = 5
"""How many times that code touches each node and edge."""
SLICED_ENTRY = 40
"""Computing, sorting and normalising one entry of a relaxed successor belief."""
SUCCESSOR_LOOKUP = 300
"""Looking a relaxed successor up in Python's dictionary of beliefs."""
RELAXED_ROUND = 400 * PYTHON_CALL
"""The NumPy code of one round of the relaxed bound, apart from its beliefs and transitions."""

# The budget.

WORK_PER_ITERATION = 1e6
"""The work in one of `solve_pomdp`'s iterations, chosen so that it takes about a millisecond."""
ROUND_SHARE_OF_WORK = 0.1
"""A round does this share of all the work so far, so the number of rounds grows as its log."""
MIN_ROUND_WORK = 3e5
"""The least work in a round. A shorter one would be mostly overhead."""
MAX_ROUND_WORK = 3e8
"""The most work that is planned for a round, so that Ctrl-C and time limits are noticed soon."""
MIN_THREADED_ROUND_WORK = 4e6
"""Handing work to a second thread would cost a shorter round more than it gains."""
MAX_OVERRUN = 4.0
"""The largest factor by which a round is expected to exceed the work that is asked of it."""
MAX_UPPER_CATCH_UP = 3
"""An upper bound that is behind its share of the work gets up to this many budgets more."""
EVALUATION_WORK_RATIO = 5
"""Evaluating the controller may take this many times the work of the round's backups."""
MAX_BACKUP_OVERRUN = 2
"""The backups along one episode are cut short at this multiple of the round's budget."""
SUGGESTED_BACKUP_SHARE = 0.2
"""The share of the backups' work that goes to beliefs that the upper bound suggests."""
INTERPOLATION_SHARE = 0.5
"""The share of the upper bound's work that goes to re-solving LPs. The rest adds beliefs."""
FIRST_LP_WORK = 1e5
"""The work that one LP is expected to take, until the first round has counted it."""
STALLED_ROUNDS = 20
"""A gap within round-off is given up once this many rounds in a row have not halved it."""

# Tolerances of both bounds.

MAX_TOLERANCE_HORIZON = 1000.0
"""Tolerances are divided by the effective horizon, but by no more than this."""
CUTOFF_GAP_SHARE = 0.02
"""The share of the gap that overlooking one unlikely state may cost in choosing a vector."""
MAX_CUTOFF = 1e-3
"""A state that is more probable than this is never overlooked."""
MAX_OVERLOOKED_MASS = 0.25
"""All the overlooked states of a belief together hold at most this much probability."""

# The lower bound.

QMDP_EPISODE_SHARE = 0.3
"""The share of the sampled episodes that follow the QMDP policy, not the alpha vectors."""
RANDOM_ACTION_RATES = (0.03, 0.1, 0.4)
"""Each sampled episode draws one of these as its probability of taking a random action."""
MAX_SAMPLED_STEPS = 500
"""The longest sampled episode. At discount 0.99, under 1% of episodes would go on."""
WIDE_BLOCK = 8000
"""With a block of this many states, episodes are a tenth as long, to keep them under 32 MB."""
LOWER_GAP_SHARE = 0.01
"""The share of the gap that may be lost to skipped backups."""
EVALUATION_GAP_SHARE = 3 * LOWER_GAP_SHARE
"""The share of the gap that may be lost to an unfinished evaluation of the controller."""
SETBACK_GAP_SHARE = 0.05
"""A controller that is this share of the gap below the best one does not replace the alpha set."""
EPISODIC_EVALUATION_GAP_SHARE = 1e-4
"""At discount 1, evaluation stops when a sweep changes values by this share of the gap."""
RISE_TOLERANCE_RATIO = 4
"""Values that still rise cannot break the bound, so their tolerance is this much looser."""
MIN_EVALUATION_SWEEPS = 20
"""The budget does not stop an evaluation before this many sweeps."""
EXTRAPOLATION_PERIOD = 5
"""The number of sweeps between two attempts at Aitken extrapolation."""
MIN_SQUARED_COSINE = 0.999
"""Two successive changes count as parallel, and are extrapolated, above this squared cosine."""

# The upper bound.

UPPER_GAP_SHARE = 0.05
"""The share of the gap that may be lost to inexact LPs."""
LP_TOLERANCE_PER_STATE = 1 / 8
"""A state is left out of an LP if it can change the value by under this share of the tolerance."""
MAX_UNINTERPOLATED_VISITS = 0.5
"""A round adds no beliefs while edges that were never interpolated get more visits than this."""
STALE_WORK_RATIO = 1.2
"""An edge's interpolation error is trusted until the total work has grown by this factor."""
FIRST_LP_PRIORITY = 0.1
"""A new edge is interpolated at once if its priority is this share of the last re-solved one's."""
MIN_EXPANSION_PRIORITY = 1e-3
"""A round stops adding beliefs at this share of the priority of its first."""
MAX_QUEUED_EXPANSIONS = 5000
"""The number of candidates with which a round's priority queue starts."""
MAX_FOLLOW_UPS = 8
"""The most candidates that each branch of a new node adds to that queue."""
MAX_SUGGESTED_BELIEFS = 10_000
"""The most beliefs that are suggested to the lower bound in a round."""
FIRST_SUGGESTED_BATCH = 32
"""The size of the first batch of suggested beliefs. Each later one is twice as large."""
NEAR_GREEDY_GAP_SHARE = 0.05
"""An action within this share of its branch's gap of the best one gets some of the visits."""
MIN_PROPAGATED_VISITS = 1e-6
"""A node does not pass on fewer visits than this."""
VISIT_TOLERANCE = 0.02
"""Counting visits stops when a sweep passes on fewer than this in all."""
VISIT_SWEEPS_PER_STEP = 3
"""It also stops after this many effective horizons, which hold 95% of the discounted visits."""
LONG_HORIZON = 100.0
"""With a longer effective horizon, value iteration gets more work in proportion, and visits are
counted for this horizon only. That is far enough to see which beliefs matter."""

# The relaxed bound. Its temperature was chosen on RockSample(7,8), where 0.01 to 0.08 all do well.

MIN_RELAXED_WIDTH = 32
"""It is used only if some block has this many states. Interpolation does well in narrower ones."""
RELAXED_GAP_SHARE = 0.02
"""It gets work only while it may still take this share off the gap."""
RELAXED_GROWTH = 0.1
"""A round expands this share of the number of beliefs that are expanded already."""
MIN_RELAXED_BATCH = 16
"""It expands this many more, so that the first rounds are not mostly overhead."""
MAX_RELAXED_BATCH_ENTRIES = 1_500_000
"""The successors in a round have about this many entries at most, which limits its time."""
RELAXED_SWEEPS = 6
"""The sweeps of value iteration in a round, and of counting visits. Both go on from the last."""
RELAXED_TEMPERATURE = 0.02
"""Visits follow a softmax policy, whose temperature is this share of the gap."""


def round_budgets(
    lower_work: float, upper_work: float, policy_share: float, affordable: float, overrun: float
) -> tuple[float, float]:
    """Decide how much work to ask of each bound in the next round.

    Args:
        lower_work: the work that the lower bound has done so far.
        upper_work: the same for the upper bound.
        policy_share: the share of all work that should go to the lower bound.
        affordable: the work that the user's limits still allow.
        overrun: the last round's work, divided by what was asked of it. Both bounds do more than
            they are asked, since they finish what they have begun.

    Returns:
        The budgets of the lower and of the upper bound.
    """
    done = lower_work + upper_work
    planned = max(min(ROUND_SHARE_OF_WORK * done, MAX_ROUND_WORK), MIN_ROUND_WORK)
    if policy_share == 1:
        return max(min(planned, affordable), MIN_ROUND_WORK), 0.0
    lower = planned * policy_share
    upper = planned * (1 - policy_share)
    # Whichever is behind catches up. Neither is cut back: a short round is mostly overhead.
    lead = lower_work - policy_share * done
    lower += min(max(-lead / (1 - policy_share), 0.0), lower)
    upper += min(max(lead / policy_share, 0.0), MAX_UPPER_CATCH_UP * upper)
    expected_overrun = min(max(overrun, 1.0), MAX_OVERRUN)
    most = max(min(affordable / expected_overrun, 2 * MAX_ROUND_WORK), MIN_ROUND_WORK)
    scale = min(most / (lower + upper), 1.0)
    return lower * scale, upper * scale


def affordable_work(done: float, work_limit: float, seconds: float, time_limit: float) -> float:
    """Estimate the work that the next round may do within the user's limits.

    Args:
        done: the work so far.
        work_limit: the limit on all work, which may be infinite.
        seconds: the time so far.
        time_limit: the limit on all time, which may be infinite.

    Returns:
        The work that is left or, if less, what fits in half the remaining time at the pace so far.
    """
    return min(work_limit - done, done * (time_limit / seconds - 1) / 2)
