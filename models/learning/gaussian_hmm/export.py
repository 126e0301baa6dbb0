"""A fitted HMM with real readings, as a `GaussianPOMDP`.

The hidden process is exported as for any HMM, by `../hmm/export.py`, and is then given its sensors.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from ...gaussian_pomdp.model import GaussianPOMDP
from ...numerics.arrays import Floats
from ...numerics.codes import MISSING
from ...tabular.mdp import MDP
from ..family import ExportedModel, TrainingData
from ..hmm.em import HMMFit
from ..hmm.export import decision_network, planning_penalties
from ..hmm.priors import TiedPrior
from ..hmm.transitions import REWARD_TABLE, TRANSITION_TABLE
from ..model_inputs import observations_for
from .emissions import GaussianEmissions, emissions_of

# These are round numbers, chosen on the worlds that docs/real-readings.md names.
_EXPORTED_PRIOR_STEPS = 0.1
"""In the exported transitions and rewards, the fitted priors count as so many steps at most."""
_SELF_LOOP_STEPS = 0.5
"""The exported transitions also count so many steps in which each action changed nothing."""


def exported(fit: HMMFit, data: TrainingData) -> ExportedModel:
    """Return the model of a `fit` to some `data`, with its sensors and its planning penalties."""
    problem = data.problem
    constraints = replace(problem.constraints, states={"state": fit.n_states})
    cautious = _with_cautious_priors(fit)
    network = decision_network(cautious, constraints, [], problem.action_names, problem.discount)
    model = _with_sensors(cast(MDP, network.tabulate()), emissions_of(fit), data)
    return ExportedModel(model, data.sensors, planning_penalties(cautious, constraints))


def in_order(fit: HMMFit) -> HMMFit:
    """Number the states of `fit` by the mean of the first real reading, which is easier to read."""
    moments = emissions_of(fit).last.moments
    order = np.argsort(moments.sums[..., 0].sum(axis=0) / (moments.weights.sum(axis=0) + 1e-9))
    emissions = emissions_of(fit).reordered(order)
    transitions = fit.counts.transitions[:, order][:, :, order]
    counts = fit.counts._replace(transitions=transitions, emissions=emissions.counts)
    return replace(fit, emissions=emissions).with_counts(counts)


def _with_cautious_priors(fit: HMMFit) -> HMMFit:
    """Keep the priors of `fit` from making a rare state look like the common ones.

    They would pull its cost towards the usual rewards, and promise that an action which was hardly
    tried there leads back to the usual states. A plan would then repeat that action for ever.
    """
    tables = fit.transitions
    for index in (TRANSITION_TABLE, REWARD_TABLE):
        prior = cast(TiedPrior, tables.priors[index])
        steps = prior.pseudo_counts * min(_EXPORTED_PRIOR_STEPS / prior.pseudo_counts.sum(), 1)
        if index == TRANSITION_TABLE:
            steps = steps + _SELF_LOOP_STEPS * np.eye(fit.n_states, len(steps))
        tables = tables.with_prior(index, prior._replace(pseudo_counts=steps))
    return replace(fit, transitions=tables)


def _with_sensors(process: MDP, emissions: GaussianEmissions, data: TrainingData) -> GaussianPOMDP:
    """Return a hidden `process` with the `emissions`, and the gaps that the `data` has."""
    model = emissions.model
    densities = emissions.densities
    names = [sensor.name for sensor in data.sensors]

    def with_endings(by_state: Floats) -> Floats:
        """What is shown as an episode ends is not modelled, so it is like the average state's."""
        n_endings = process.n_states - by_state.shape[1]
        return np.hstack([by_state, by_state.mean(axis=1, keepdims=True).repeat(n_endings, axis=1)])

    means = model.centre + model.spread * densities.means[densities.groups]
    covariances = np.outer(model.spread, model.spread) * densities.covariances[densities.groups]
    tables = zip(model.discrete, emissions.tables.probabilities(), strict=False)

    episodes = data.episodes
    codes = data.coded.episodes.readings
    firsts = episodes.firsts
    shown = observations_for(data.sensors, [names[i] for i in model.real], episodes.readings[:1])
    is_fixed = (data.coded.readings[firsts] == MISSING).all(axis=0) & (codes[0] != MISSING)
    # A log need not show what followed an episode's last action, so that is no dropped reading.
    rows = episodes.steps - 1
    inputs = model.readings.inputs[rows]
    gaps = np.zeros((len(means), len(names)))
    np.add.at(gaps, inputs, codes[rows] == MISSING)
    return GaussianPOMDP(
        process,
        with_endings(means),
        with_endings(covariances),
        tables={names[index]: with_endings(table) for index, table in tables},
        names=names,
        degrees_of_freedom=densities.degrees,
        skews=densities.skews,
        outlier_rate=densities.outlier_rate,
        gap_rates=gaps / np.maximum(np.bincount(inputs, minlength=len(means)), 1)[:, None],
        reset_readings={names[i]: shown[0, i] for i in np.flatnonzero(is_fixed)},
    )
