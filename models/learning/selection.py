"""Model selection: fit each family of models to the episodes, and choose between them.

The choice is Bayesian. Each family's score is the log marginal likelihood of the data, in which the
parameters are integrated out, so a larger model wins only if it predicts better by more than its
parameters cost. We take the simplest family whose score is close to the best.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from .columns import Sensor
from .episodes import Episodes
from .family import LearningProblem, ModelFamily, TrainingData, WarmStart
from .family import Model as Model
from .gaussian_hmm.family import GaussianHMMFamily
from .hmm.family import HMMFamily
from .memory.family import MemoryFamily
from .observed.family import ObservedFamily
from .state_space.family import StateSpaceFamily

FAMILIES: tuple[type[ModelFamily], ...] = (
    StateSpaceFamily,
    ObservedFamily,
    MemoryFamily,
    GaussianHMMFamily,
    HMMFamily,
)
"""Every family, from the simplest to the most complex. They are fitted in this order. A
continuous state comes first, since it has the fewest parameters where it applies."""

MAX_READINGS_FOR_HIDDEN_STATE = 256
"""If the sensors have more values than this between them, a hidden state is sought only if the user
asks for one. The search could not find enough states to explain them. A round number."""
_SIMPLICITY_MARGIN = 15.0
"""The nats by which a family must beat a simpler one. Scores are only approximate, and a simpler
model is easier to plan in. A round number."""
_LOSER_EFFORT = 0.5
"""The fraction of the effort that a family gets if another won the last time. A round number."""


class LearnedModel(NamedTuple):
    """The result of learning.

    Attributes:
        family: the family that was chosen.
        model: its model.
        sensors: the columns that the model reads, and how it codes them.
        has_gaps: whether one of those readings was ever missing when an action had to be chosen.
        warm_starts: by the name of each family that has one, where its next fit starts.
        reason: which family was chosen and why, in sentences for the user.
    """

    family: type[ModelFamily]
    model: Model
    sensors: list[Sensor]
    has_gaps: bool
    warm_starts: Mapping[str, WarmStart]
    reason: str

    def to_content(self) -> dict[str, Any]:
        """Return everything but the model, which is saved with its planner, for an archive."""
        return {
            "family": self.family.name,
            "sensors": self.sensors,
            "has_gaps": self.has_gaps,
            "warm_starts": self.warm_starts,
            "reason": self.reason,
        }

    @classmethod
    def from_content(cls, model: Model, content: Any) -> "LearnedModel":
        """Rebuild the result from its `model` and the `content` that `to_content` gave."""
        if not isinstance(content, Mapping):
            content = _migrated(*content)
        families = {family.name: family for family in FAMILIES}
        sensors = [Sensor(*each) for each in content["sensors"]]
        family = families[content["family"]]
        reason = content.get("reason", f"{family.description}.")  # 0.1.0 kept none.
        return cls(family, model, sensors, content["has_gaps"], content["warm_starts"], reason)


def _migrated(sensors: Any, is_observed: bool, has_gaps: bool, hmm: Any) -> dict[str, Any]:
    """Convert the list of `sensors`, `is_observed`, `has_gaps` and `hmm` that 0.1.0 saved."""
    warm_starts = {HMMFamily.name: {"path": hmm[0], "reward_on_arrival": hmm[1]}} if hmm else {}
    return {
        "family": ObservedFamily.name if is_observed else HMMFamily.name,
        "sensors": sensors,
        "has_gaps": has_gaps,
        "warm_starts": warm_starts,
    }


def learn_model(
    problem: LearningProblem,
    episodes: Episodes,
    last: LearnedModel | None,
    effort: float,
    rng: Generator,
) -> LearnedModel:
    """Fit the families, choose one, and export its model.

    Args:
        problem: the columns, the actions and the constraints.
        episodes: all the experience, with its readings as numbers.
        last: what was learned from the first of these episodes, if anything.
        effort: the work that each family's search may do; see `ModelFamily.fit`.
        rng: the source of every random choice.

    Returns:
        The chosen model.
    """
    data = TrainingData(problem, episodes)
    fits: list[ModelFamily] = []
    for family in FAMILIES:
        if not _is_worth_fitting(family, data, fits):
            continue
        warm_start = last.warm_starts.get(family.name) if last else None
        fraction = _LOSER_EFFORT if last and last.family is not family else 1.0
        fit = family.fit(data, warm_start, fraction * effort, rng)
        if fit is not None:
            fits.append(fit)
            if fit.is_conclusive:
                break
    chosen = fits[-1]
    evidence = chosen.earlier_evidence or "No other family of models suits these data and options."
    if len(fits) > 1 and not chosen.is_conclusive:
        chosen, scores, lead = _simplest_of_the_best(fits)
        listed = "; ".join(f"{name}, {score}" for name, score in scores.items())
        evidence = f"The log-probability of the data under each family, in nats, was: {listed}."
        chosen.record_win(lead, evidence)
    reason = f"{chosen.description}. {evidence} {chosen.details()}".strip()
    model, sensors = chosen.export()
    read_before_acting = episodes.readings[episodes.steps - 1][:, [s.column for s in sensors]]
    has_gaps = bool(np.isnan(read_before_acting).any())
    warm_starts = {fit.name: start for fit in fits if (start := fit.warm_start()) is not None}
    return LearnedModel(type(chosen), model, sensors, has_gaps, warm_starts, reason)


def _is_worth_fitting(
    family: type[ModelFamily], data: TrainingData, fits: Sequence[ModelFamily]
) -> bool:
    """Whether to fit a `family` to the `data`, given the `fits` of the families before it."""
    if not (family.has_numbered_hidden_states and fits):
        return True
    is_found = any(fit.has_numbered_hidden_states for fit in fits)
    return not is_found and sum(data.coded.sizes) <= MAX_READINGS_FOR_HIDDEN_STATE


def _simplest_of_the_best(fits: Sequence[ModelFamily]) -> tuple[ModelFamily, dict[str, str], float]:
    """Return the first fit whose score is within the margin of every later one's.

    The second result gives each family's score in words, since a loser's may be only a bound. The
    third is the winner's lead over the later fits, in nats.
    """
    names = {fit.name for fit in fits}
    rivals = [fit for fit in fits if fit.reduces_to() not in names]
    chosen = rivals.pop()
    best_score = chosen.score() if rivals else -np.inf
    scores = {fit.name: f"the same model as {fit.reduces_to()}" for fit in fits}
    scores[chosen.name] = f"{best_score:,.0f}" if rivals else "not needed"
    lead = 0.0
    for fit in reversed(rivals):
        threshold = best_score - _SIMPLICITY_MARGIN
        score = fit.score(threshold)
        scores[fit.name] = f"{score:,.0f}" if score >= threshold else f"under {threshold:,.0f}"
        if score >= threshold:
            chosen = fit
            lead = score - best_score
            best_score = max(best_score, score)
    return chosen, scores, lead
