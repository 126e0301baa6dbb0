"""What a learned model carries so that it can follow the env in which it was learned.

A learned model has its own observations: bins for real numbers, symbols for images, and nothing for
the columns that it left out. Its `coding` holds the env's spaces, the vocabularies and the bins.
With those, `ModelCoding` translates the env's observations and actions into the model's.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import Space

from ...models.errors import UnsuitableError
from ...models.ica.estimator import ICA
from ...models.learning.columns import Sensor
from ...models.learning.model_inputs import ModelInputs
from ...models.numerics.arrays import Array
from ...models.simulator import Simulator
from ...models.stored import StoredModel
from ..inspection import model_of, single_spaces, visible_model
from ..spaces.nested import same_values
from ..spaces.packing import pack_space, unpack_space
from ..wrappers.unmixer import unmix
from .actions import action_codes
from .observations import ObservationReader


def coding_for(
    reader: ObservationReader, action_space: Space[Any], sensors: Sequence[Sensor], names_gaps: bool
) -> dict[str, Any]:
    """Describe how a model reads an env, for `StoredModel.with_coding`.

    Args:
        reader: turns the env's observations into rows.
        action_space: the env's.
        sensors: the columns of those rows that the model reads, and their bins.
        names_gaps: as for `ModelInputs`.

    Returns:
        JSON values and arrays.
    """
    return {
        "observation_space": pack_space(reader.space),
        "action_space": pack_space(action_space),
        "vocabularies": reader.to_content(),
        "sensors": list(sensors),
        "names_gaps": names_gaps,
    }


def coding_behind_ica(coding: Mapping[str, Any], ica: ICA, space: Space[Any]) -> dict[str, Any]:
    """Extend a `coding` to an env whose observations, in `space`, are first unmixed by an `ica`."""
    return {**coding, "ica": ica.to_dict(), "mixed_space": pack_space(space)}


def coding_of(model: Simulator) -> Mapping[str, Any] | None:
    """Return the coding of a `model`, if it has one."""
    return model.coding if isinstance(model, StoredModel) else None


class ModelCoding:
    """Translates an env's observations and actions for a learned model.

    Args:
        model: the model.
        coding: its coding.

    Attributes:
        observation_space: the space of the env's observations.
        actions: numbers the env's actions.
    """

    def __init__(self, model: Simulator, coding: Mapping[str, Any]) -> None:
        space = unpack_space(coding["observation_space"])
        self._reader = ObservationReader.from_content(space, coding["vocabularies"])
        self._ica = ICA.from_dict(coding["ica"]) if "ica" in coding else None
        sensors = [Sensor(*each) for each in coding["sensors"]]
        self._inputs = ModelInputs(model, sensors, coding["names_gaps"])
        self.observation_space = space if self._ica is None else unpack_space(coding["mixed_space"])
        self.actions = action_codes(unpack_space(coding["action_space"]), "A learned model")

    def observations(self, observations: Any, count: int) -> Array:
        """Return what the filter takes for a batch of `count` of the env's `observations`."""
        if self._ica is not None:
            observations = unmix(self._ica, observations.reshape(count, -1))
        return self._inputs.observations(self._reader.rows(observations, count))


def model_to_follow(env: Any, user: str, model: Simulator | None) -> Simulator:
    """Return the model with which to filter an env, having checked that it fits the env's spaces.

    Args:
        env: the env, or a batch.
        user: the name of the agent or wrapper that needs the model, for error messages.
        model: the user's choice, or None for the env's own.

    Returns:
        The model. It keeps its coding only if the env's observations need translating, which is
        not so in the env that is made from the model itself.
    """
    model = model or visible_model(env, user)
    coding = coding_of(model)
    if coding is None:
        return visible_model(env, user, model)
    assert isinstance(model, StoredModel)
    if model_of(env) == model:
        return visible_model(env, user, model.with_coding(None))
    translator = ModelCoding(model, coding)
    learned_in = translator.observation_space, translator.actions.space
    shown = single_spaces(env)
    if not all(map(same_values, learned_in, shown)):
        raise UnsuitableError(
            f"The model for {user} was learned with {learned_in[0]} and {learned_in[1]}, but this "
            f"env has {shown[0]} and {shown[1]}."
        )
    return model
