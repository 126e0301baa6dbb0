"""Edge filters emerge as the independent components of small patches of a photograph.

    python examples/edge_filters.py [PHOTO]

With no photograph, it uses the portrait that comes with Matplotlib. Writes edge_filters.png.
"""

import sys

import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image

from beliefgym.models import ICA

SIDE, PATCHES, GRID = 12, 30_000, 7
rng = np.random.default_rng(0)

photo = sys.argv[1] if sys.argv[1:] else cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
with Image.open(photo) as image:
    pixels = np.asarray(image.convert("L"), float)

windows = np.lib.stride_tricks.sliding_window_view(pixels, (SIDE, SIDE))
rows, columns = rng.integers(windows.shape[:2], size=(PATCHES, 2)).T
patches = windows[rows, columns].reshape(PATCHES, -1)
patches -= patches.mean(axis=1, keepdims=True)  # overall brightness is not a shape

ica = ICA(n_components=GRID**2).fit(patches)
print(f"{ica.n_components_} filters in {ica.n_iter_} iterations; converged: {ica.converged_}")

figure = Figure((7, 7), layout="constrained")
for axes, weights in zip(figure.subplots(GRID, GRID).flat, ica.components_, strict=True):
    limit = np.abs(weights).max()
    axes.imshow(weights.reshape(SIDE, SIDE), cmap="gray", vmin=-limit, vmax=limit)
    axes.set_axis_off()
figure.savefig("edge_filters.png", dpi=100)
