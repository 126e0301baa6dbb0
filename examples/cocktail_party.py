"""Five speakers on five microphones: get each voice back on its own.

The voices are synthetic: syllables of a buzzing tone, at a different pitch for each speaker.
Writes the microphones and the recovered voices as WAV files into cocktail_party/.
"""

from pathlib import Path

import numpy as np
from scipy.io import wavfile

from beliefgym.models import ICA

RATE = 16_000
rng = np.random.default_rng(0)
time = np.arange(4 * RATE) / RATE


def voice(pitch):
    intonation = 1 + 0.1 * np.sin(2 * np.pi * rng.uniform(0.5, 2) * time)
    phase = 2 * np.pi * pitch * intonation.cumsum() / RATE
    buzz = sum(np.sin(k * phase + rng.uniform(0, 2 * np.pi)) / k for k in range(1, 12))
    syllables = np.interp(time, np.linspace(0, time[-1], 32), rng.normal(size=32)).clip(0)
    return buzz * syllables


voices = np.column_stack([voice(pitch) for pitch in (105, 130, 165, 200, 240)])

# Everyone sits round a table, and a microphone hears a voice more faintly from farther away.
seats = np.exp(2j * np.pi * np.arange(5) / 5)
stands = 0.4 * seats + 0.05 * (rng.normal(size=5) + 1j * rng.normal(size=5))
microphones = voices @ (1 / np.abs(seats[:, None] - stands))

recovered = ICA().fit_transform(microphones)

folder = Path("cocktail_party")
folder.mkdir(exist_ok=True)
for name, signals in (("microphone", microphones), ("recovered", recovered)):
    best = np.abs(np.corrcoef(voices.T, signals.T)[:5, 5:]).max(axis=1)
    print(f"Each voice's correlation with its closest {name} signal: {best.round(3)}")
    for number, signal in enumerate(signals.T, start=1):
        samples = (30_000 * signal / np.abs(signal).max()).astype(np.int16)
        wavfile.write(folder / f"{name}_{number}.wav", RATE, samples)
