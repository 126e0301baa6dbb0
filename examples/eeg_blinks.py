"""Remove blinks and the heartbeat from EEG-like signals.

The signals are synthetic: four brain rhythms and two artefacts, heard by eight electrodes.
Writes eeg_blinks.png.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import kurtosis

from beliefgym.models import ICA

RATE, SECONDS = 250, 60
ELECTRODES = ["Fp1", "Fp2", "C3", "C4", "P3", "P4", "O1", "O2"]
rng = np.random.default_rng(0)
time = np.arange(SECONDS * RATE) / RATE


def rhythm(hertz):
    swell = np.interp(time, np.arange(SECONDS + 1), rng.uniform(0.7, 1.3, SECONDS + 1))
    return swell * np.sin(2 * np.pi * hertz * time + rng.normal(0, 0.05, len(time)).cumsum())


def pulses(moments, width):
    return np.exp(-0.5 * ((time[:, None] - moments) / width) ** 2).sum(axis=1)


rhythms = np.column_stack([rhythm(hertz) for hertz in (3, 6, 10, 19)])
brain = rhythms @ rng.normal(0, 8, (4, 8)) + rng.normal(0, 0.2, (len(time), 8))
blinks = np.outer(pulses(rng.uniform(1.5, 5, 20).cumsum(), 0.08), [150, 140, 40, 35, 15, 12, 8, 5])
heartbeat = np.outer(
    pulses(np.arange(0.3, SECONDS, 0.85), 0.012), [10, -10, 50, -45, 55, -50, 60, -55]
)
recorded = brain + blinks + heartbeat

ica = ICA(n_components=6).fit(recorded)
sources = ica.transform(recorded)
artefacts = np.flatnonzero(kurtosis(sources) > 3)  # rare, large pulses have very heavy tails
cleaned = ica.remove(recorded, artefacts)

print(f"Removed components {artefacts.tolist()}")
for name, signals in (("recorded", recorded), ("cleaned", cleaned)):
    print(f"Error of the {name} signals: {(signals - brain).std(axis=0).mean():.1f} microvolts")

figure = Figure((14, 4.5), layout="constrained")
panels = {"Recorded (synthetic)": recorded, "Components": 20 * sources, "Cleaned": cleaned}
shown = time < 8
for axes, (title, signals) in zip(figure.subplots(1, 3), panels.items(), strict=True):
    levels = -160 * np.arange(signals.shape[1])
    axes.plot(time[shown], signals[shown] + levels, color="#1f6fb2", linewidth=0.6)
    axes.set_yticks(levels, range(6) if title == "Components" else ELECTRODES)
    axes.set(title=title, xlabel="seconds", ylim=(-1250, 200))
figure.savefig("eeg_blinks.png", dpi=110)
