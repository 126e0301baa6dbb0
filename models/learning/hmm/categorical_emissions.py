"""Categorical emissions: each sensor has a table P(o | s', a), and they are independent given s'.

The likelihood of a row's readings is the product of one entry for each sensor. A missing reading
contributes a factor of 1. A state that a log shows is one more factor: the indicator of that state.
"""

import numpy as np

from ...numerics.arrays import Floats
from ...numerics.codes import MISSING, number_rows
from ..coded import CodedEpisodes
from .components import EmissionModel, Emissions
from .m_step import WeightLayout
from .tables import CategoricalTables


class CategoricalEmissions(CategoricalTables, Emissions):
    """An (A + 1, S, O) table for each sensor. The last input is the reset."""


class CategoricalEmissionModel(EmissionModel):
    """Gives one emission vector to each distinct combination of input, readings and logged state.

    Args:
        data: the episodes.
    """

    def __init__(self, data: CodedEpisodes) -> None:
        episodes = data.episodes
        inputs = data.inputs
        logged = np.where(episodes.ended, MISSING, episodes.states)
        examples, self.emission_of = number_rows([inputs, logged, *data.readings.T])
        self.n_emissions = len(examples)
        self._n_inputs = data.n_actions + 1
        self._sizes = data.sizes
        self._inputs = inputs[examples, None]
        self._readings = data.readings[examples]
        self._logged = logged[examples]

    def fitted(self, counts: Floats) -> CategoricalEmissions:
        return CategoricalEmissions.fitted(self._layout, counts)

    def _layout(self, n_states: int) -> WeightLayout:
        n_sensors = len(self._sizes)
        is_logged = self._logged != MISSING
        n_links = n_sensors + int(is_logged.any())
        shapes = [(self._n_inputs, n_states, size) for size in self._sizes]
        layout = WeightLayout(shapes, n_states, self.n_emissions, n_links, are_emissions=True)
        is_shown = self._readings != MISSING
        entries = self._inputs * n_states * self._sizes + self._readings + layout.offsets[:-1]
        layout.firsts[:, :n_sensors] = np.where(is_shown, entries, layout.one)
        layout.strides[:, :n_sensors] = is_shown * self._sizes
        if n_links > n_sensors:
            layout.firsts[:, n_sensors] = layout.one - np.clip(self._logged, 0, n_states)
            layout.strides[:, n_sensors] = is_logged
        return layout
