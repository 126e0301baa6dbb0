"""The constants of the split-merge search and of growing a large model, and how work is counted.

None of them was tuned by a systematic search. They are round numbers, chosen by trial on the worlds
that docs/learning.md names.
"""

from typing import NamedTuple

from ...numerics.simd import WIDTH

# The size of a model.
MAX_HIDDEN_STATES = 64
"""The most states that the split-merge search tries."""
MAX_GROWN_STATES = 400
"""The most states to which `growth.py` then takes a model."""
MAX_TRANSITION_WEIGHTS = 5_000_000
"""Both also keep M * S * S under this, which bounds the memory when there are many actions."""
MAX_HMM_TABLE_ENTRIES = 4 * MAX_TRANSITION_WEIGHTS
"""A model that would need larger tables than this is refused."""


class EMSchedule(NamedTuple):
    """How long to run EM. The priors are fitted again after each batch of iterations.

    Attributes:
        variational: whether it is variational EM.
        iterations: the length of a batch.
        max_batches: the most batches.
        tolerance: it stops after a batch that adds fewer nats than this to the ELBO.
    """

    variational: bool
    iterations: int
    max_batches: int
    tolerance: float


# EM.
EM_MOMENTUM = 0.8
"""The fraction of the last change in the counts that each M-step adds again."""
PLAIN_EM = EMSchedule(variational=False, iterations=12, max_batches=5, tolerance=3.0)
"""The first phase on a new proposal, in which its states find their roles."""
VARIATIONAL_EM = EMSchedule(variational=True, iterations=8, max_batches=4, tolerance=2.0)
"""The second phase, which climbs the ELBO itself."""
EM_AFTER_MERGING = EMSchedule(variational=True, iterations=8, max_batches=3, tolerance=1.0)
"""The last phase, if any states were merged."""

# The outer loop.
MAX_FAILED_PROPOSALS = 10
"""The search stops after so many proposals in a row have failed."""
MIN_ELBO_GAIN = 1.0
"""A proposal succeeds if it adds more nats than this."""
PROPOSAL_PROBABILITIES = {
    "split": 0.45,
    "double": 0.15,
    "reward timing": 0.1,
    "perturb": 0.1,
    "observations": 0.12,
    "random": 0.08,
}
"""How often each kind of proposal is drawn, once a split has failed. `proposals.py` has them."""
UNTYING_PROBABILITY = 0.35
"""How often a proposal starts with no actions tied. A shared table can hide the very difference
between two actions that would justify a new state."""
CONSTRAINED_RESTARTS = 13
"""The further random starts for a model whose states the user has defined."""
MIN_ROWS_FOR_PARALLEL_PROPOSALS = 6000
"""On fewer rows most of the time goes to Python, and threads only get in each other's way."""

# Merging.
MAX_FAILED_MERGES = 3
"""After so many merges in a row have failed, deleting the least visited state is tried last."""
MERGE_EM_ITERATIONS = 4
"""The iterations of variational EM after which a merge is judged."""

# Proposals. To smooth counts is to spread a fraction of them over all the states.
PATH_SMOOTHING = 0.02
"""The smoothing of the counts of a sampled path, which are otherwise zero in many places."""
REWARD_TIMING_SMOOTHING = 0.1
"""The smoothing when the reward is moved to the other end of the step."""
OBSERVATION_SMOOTHING = 0.2
"""The smoothing when the states start as the observations."""
PERTURBATION_SMOOTHING = 0.3
"""The smoothing that is meant to shake EM out of a local optimum."""
MAX_STATES_TO_DOUBLE = 24
"""A larger model is split instead of doubled."""
MEMORY_BIT_PERSISTENCE = (0.9, 0.98)
"""The probability that the bit which doubling adds keeps its value is one of these."""
DOUBLING_NOISE_SHAPE = 8
"""The doubled counts are multiplied by gamma noise of this shape and mean 1, to break symmetry."""
MIN_RESTART_STATES = 16
"""The fewest states of a random restart. EM does better with states to spare."""
RESTART_EXTRA_STATES = 4
"""A random restart has at least so many more states than the best model so far."""
MAX_RESTART_STATES = 32
"""The most states of a restart, whether random or from the observations."""

# Splitting.
ACE_ITERATIONS = 8
"""The rounds of alternating conditional expectations."""
ACE_SHRINKAGE = 4.0
"""The pseudo-count that shrinks the mean of a rare context towards zero."""
ACE_DAMPING_DIVISOR = 3
"""Each round keeps the last one's function divided by this, which damps a flipping of its sign."""
MAX_SENSORS_PER_SPLIT = 4
"""A split looks at so many sensors, drawn at random."""
PRESENT_AS_PAST_PROBABILITY = 0.6
"""How often what a visit itself showed counts as its past, and not as its future."""
TWO_MEANS_ITERATIONS = 3
"""The rounds of k-means that divide a state's visits in two."""

# The last splits of the chosen model.
FINAL_SPLIT_PASSES = 3
"""One sampled path shows only about half of the real distinctions, so several are drawn."""
MIN_FINAL_SPLIT_Z = 5.0
"""The standard errors by which a state's past must predict its future."""
FINAL_SPLIT_EM_ITERATIONS = 40
"""The iterations of plain EM after each pass. Variational EM would undo the splits."""

# EM for a large model. These and the next were chosen on hallway, hallway2, mit, an office floor
# of the same kind, random mazes, the fog and the Thermostat.
BLOCK_ROWS = 256
"""A longer episode is cut into blocks of so many rows, which are treated as independent."""
N_FOLDS = 4
"""The folds of incremental EM. One of them is held out while the states are chosen."""
INCREMENTAL_EM_MOMENTUM = 0.7
"""The fraction of the change in the counts over the last pass that each M-step adds again."""
MIN_KEPT_PROBABILITY = 1e-3
"""The passes prune the states that are less probable than this."""
RESTORED_FRACTION = 0.1
"""The fraction of the pruned probability that they spread over all the states."""
MIN_MERGED_PROBABILITY = 3e-3
"""A row bears on the merges of the states that are more probable than this."""
MAX_MERGE_RATIO = 2.0
"""The most by which one row's likelihood is taken to grow in a merge. Otherwise a single surprise
would count in full at each of the rows around it."""

# The priors of a large model.
MIN_CONCENTRATION = 0.15
"""The pseudo-counts of a row of transitions in which nothing is rare."""
MAX_RARE_COUNT = 1.5
"""A transition with a lower expected count is rare, and adds that count to its row's."""
PSEUDO_COUNTS_PER_SUCCESSOR = 1.0
"""A row gets so many more for each successor, past the first, of its action's median row."""
COUNT_DISCOUNT = 0.3
"""A transition's count c is discounted to c * c / (c + this)."""
REVERSE_SUCCESSOR_WEIGHT = 0.5
"""The weight, in a state's base measure, of a state that surely leads to it. A successor's is 1."""
SELF_SUCCESSOR_WEIGHT = 0.25
"""The weight there of the state itself."""
NOVEL_SUCCESSOR_FRACTION = 0.04
"""The base measure also spreads this much over all the states."""
MAX_CLASS_PSEUDO_COUNTS = 1000
"""The readings of a state's class count as at most so many of its own."""
CLASS_EVIDENCE_WEIGHT = 0.5
"""Counts weigh so much when the classes are found. EM exaggerates the differences of states."""
MIN_SEEN_COUNT = 0.5
"""A transition with a lower expected count than this has not been seen."""
MIN_UNSEEN_PROBABILITY = 3e-3
"""Such a transition is exported only if it has this fraction of its row's largest probability."""

# Growing a large model.
MIN_STATES_TO_GROW = 8
"""A model with fewer states than this is left to the split-merge search."""
MIN_STATES_TO_SCORE_GROWN = 16
"""With fewer, the search has found the best ELBO itself, so growth waits until the family wins."""
SEARCH_EFFORT_BESIDE_GROWTH = 0.25
"""The fraction of its effort that the split-merge search keeps once growth has taken over."""
MAX_FAILED_CYCLES = 3
"""Growth stops after so many cycles in a row have failed."""
MIN_HELD_OUT_GAIN = 5.0
"""A cycle succeeds if it adds more nats than this to the best held-out log-likelihood so far."""
MIN_HELD_OUT_LEAD = 5.0
"""The grown model replaces the search's if its held-out log-likelihood is higher by this much."""
SETTLING_PASSES = 4
"""The passes of EM that give states to the rows which are new since the last fit."""
GROWTH_BIT_PERSISTENCE = 0.9
"""The probability, at first, that a step keeps the bit which doubling adds."""
GROWTH_NOISE_SHAPE = 4
"""The doubled transitions are multiplied by gamma noise of this shape and mean 1."""
PASSES_AFTER_DOUBLING = 24
"""The passes of EM in which the copies find their roles."""
MIN_MERGE_GAIN = -0.5
"""Two states are merged unless the held-out rows would lose more nats than this."""
MAX_TRAINING_LOSS_PER_PARAMETER = 3.0
"""Nor are they if the training rows would lose more nats than this for each parameter saved, which
is far more than overfitting gains. The held-out rows may hardly visit them."""
MERGE_ROUNDS = 4
"""The most rounds of merges in a cycle."""
PASSES_AFTER_MERGING = 2
"""The passes of EM after each such round."""
FINAL_PASSES = 5
"""The passes over all the folds that finish the model."""
GROWN_ELBO_ITERATIONS = 2
"""The iterations of exact variational EM that give a grown model its ELBO."""

# The budget. The unit of work is one multiply-add of the forward-backward pass. The other weights
# say how many of those each thing counts as. They are ratios from one profile, rounded.
WORK_PER_EFFORT = 1.25e10
"""The work that an effort of 1 allows."""
SPLIT_WORK_PER_ROW = 12_500
"""The work of finding a split, for each row."""
_WORK_PER_ROW = 300
"""What a row of the forward-backward pass counts as, beside its multiply-adds."""
_WORK_PER_TRANSITION_WEIGHT = 250
"""What the M-step counts as for each entry of a transition matrix."""
_WORK_PER_EMISSION_WEIGHT = 40
"""The same for each entry of an emission vector, and each sensor."""
_WORK_PER_TABLE = 600_000
"""What each table adds to an iteration, whatever its size. There are three besides the sensors'."""
_PRUNED_WORK_PER_ROW = 600
"""What a row of the pruned passes counts as. Each output adds an eighth to this and the next."""
_PRUNED_WORK_PER_STATE = 6
"""What each state adds to that."""
MERGE_GAINS_WORK_FACTOR = 4
"""Estimating the gains of all merges makes a pruned pass count so many times."""
_WORK_PER_SMOOTHED_TRANSITION = 40
"""What the M-step of a large model counts as, for each entry of a transition matrix."""
_SETUP_ITERATIONS = 5
"""Preparing a run of EM counts as so many iterations of that fixed work."""


def pruned_pass_work(n_rows: int, n_states: int, n_groups: int, n_outputs: int) -> float:
    """Count the work of a step of incremental EM.

    Args:
        n_rows: the rows of its fold.
        n_states, n_groups, n_outputs: the model's states, transition matrices and outputs.
    """
    per_row = (_PRUNED_WORK_PER_ROW + _PRUNED_WORK_PER_STATE * n_states) * (1 + n_outputs / 8)
    transitions = n_groups * n_states**2 * _WORK_PER_SMOOTHED_TRANSITION
    return n_rows * per_row + transitions + n_outputs * _WORK_PER_TABLE


def em_work(
    iterations: int, n_rows: int, n_states: int, n_matrices: int, n_emissions: int, n_sensors: int
) -> float:
    """Count the work of a run of EM.

    Args:
        iterations: its length.
        n_rows, n_states, n_sensors: N, S and K.
        n_matrices, n_emissions: how many transition matrices and emission vectors the data use.
    """
    matrix_entries = n_states * -(-n_states // WIDTH) * WIDTH  # Rows are padded to whole vectors.
    fixed = (3 + n_sensors) * _WORK_PER_TABLE
    inference = n_rows * (_WORK_PER_ROW + matrix_entries)
    transitions = n_matrices * matrix_entries * _WORK_PER_TRANSITION_WEIGHT
    emissions = n_sensors * n_emissions * n_states * _WORK_PER_EMISSION_WEIGHT
    return iterations * (inference + transitions + emissions + fixed) + _SETUP_ITERATIONS * fixed
