"""Independent component analysis by maximum likelihood, with scikit-learn's conventions.

Sensors record x = A s, a fixed linear mix of independent sources. If at most one source is
Gaussian, the W that maximises the mean over samples of

    sum_j log p_j(w_j . x) + log |det W|

is the inverse of A, up to the order, sign and scale of its rows.

`whitening.py` first makes the channels uncorrelated, and `newton.py` or `sgd.py` then finds W. Each
solver cites its method, and `separation.py` runs them. Shapes use N for samples, C for channels and
K for components.
"""

import warnings
from collections.abc import Mapping, Sequence, Set
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import display
from ..io.archives import read_archive, write_archive
from ..io.files import PathLike
from ..numerics.arrays import Array, Floats
from ..numerics.checks import require_choice, require_count
from . import sgd
from .blocks import blas_limit
from .checks import as_samples, require_components, require_samples
from .conventions import NotFittedError, Transformer
from .separation import Search, separate
from .whitening import Whitening, project, whiten

_STORED_ARRAYS = ("components_", "mixing_", "mean_", "non_gaussianity_")
"""The fitted arrays that a saved ICA holds. These names are keys of the file."""
_STORED_VALUES = (
    "n_iter_",
    "converged_",
    "gaussian_",
    "n_samples_seen_",
    "_names",
    "_still_mixed",
    "_used",
)
"""The other fitted attributes that it holds, which are keys of the file too."""


class ICAWarning(UserWarning):
    """The fit finished, but some of its components are not to be trusted."""


class ICA(Transformer):
    """Finds the independent sources behind mixed signals, (samples, channels).

    Args:
        n_components: A count, a share of the standardised channels' variance between 0 and 1, or
            None for the rank of the data.
        method: "newton" fits each source's density and separates any mix of tails. "sgd" is the
            Infomax stochastic gradient rule, for heavy-tailed sources only.
        density: For "sgd": "logistic" (the default) or "laplace".
        max_iter: The most Newton steps, or epochs of "sgd".
        tol: The search stops when its step is smaller than this.
        window: How many of the latest samples `partial_fit` learns from.
        random_state: Seeds the starting point.

    Attributes:
        components_: (K, C) unmixing matrix: `sources = (X - mean_) @ components_.T`. Sources have
            unit variance. They are ordered by how much of the standardised channels they explain,
            and each is signed to rise with the channel in which it is strongest.
        mean_: (C,) the mean of each channel.
        n_samples_seen_: How many samples `fit` and `partial_fit` have been given.
        mixing_: (C, K): `X = sources @ mixing_.T + mean_`.
        converged_, n_iter_: How the search ended.
        non_gaussianity_: (K,) zero for a Gaussian. The higher, the better a source separates.
        gaussian_: The components that look Gaussian. Two or more are still mixed with each other.
    """

    components_: Floats
    mixing_: Floats
    mean_: Floats
    non_gaussianity_: Floats
    gaussian_: list[int]
    converged_: bool
    n_iter_: int
    n_samples_seen_: int
    _names: list[str] | None  # The names of the columns, if the fit was to a DataFrame.
    _recent: Array  # The latest samples, for `partial_fit`.
    _used: int  # How many samples the fit rests on.
    _still_mixed: list[int]  # The components that "sgd" did not separate.

    def __init__(
        self,
        n_components: float | None = None,
        *,
        method: str = "newton",
        density: str | None = None,
        max_iter: int = 500,
        tol: float = 1e-3,
        window: int = 20_000,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.density = density
        self.max_iter = max_iter
        self.tol = tol
        self.window = window
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the sources of a recording, forgetting any earlier fit.

        Args:
            X: (N, C) samples of the channels.
            y: Ignored. It is there for scikit-learn's pipelines.

        Returns:
            This ICA.
        """
        samples = as_samples(X)
        self._check_options(samples.shape[1])
        require_samples(len(samples), 1)
        with blas_limit(samples.size):
            whitening = whiten(samples, self.n_components)
            require_samples(len(samples), len(whitening.signals))
            self._separate(whitening)
        self._names = _column_names(X)
        self._recent = samples[-self.window :].copy()
        self.n_samples_seen_ = len(samples)
        return self._warn_about_fit()

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Take in more samples, and refit to the latest `window` of them, to follow a changing mix.

        The first call fixes the number of components, and each keeps its place and sign from then
        on. A saved or pickled ICA holds no samples: once loaded, it waits for as many new ones as
        its fit rests on.

        Args:
            X: (N, C) samples of the channels.
            y: Ignored. It is there for scikit-learn's pipelines.

        Returns:
            This ICA.
        """
        if not self.fitted:
            return self.fit(X)
        samples = self._checked_against_fit(X)
        self._check_options(samples.shape[1])
        recent = np.concatenate([self._recent, samples]) if len(self._recent) else samples.copy()
        self._recent = recent[-max(self.window, len(samples)) :]
        self.n_samples_seen_ += len(samples)
        if len(self._recent) < min(self.window, self._used):
            return self
        try:
            whitening = whiten(self._recent, self.n_components_)
        except ValueError as error:  # A sensor that dies must not end a long run.
            warnings.warn(f"ICA keeps its last fit. {error}", ICAWarning, stacklevel=2)
            return self
        self._separate(whitening, earlier=self.components_)
        return self._warn_about_fit()

    def transform(self, X: ArrayLike) -> Array:
        """Unmix channels into sources.

        Args:
            X: (N, C) samples of the channels.

        Returns:
            The (N, K) sources, as float32 if `X` is float32 and otherwise as float64.
        """
        samples = self._checked_against_fit(X)
        sources = project(samples, self.mean_, self.components_, _output_dtype(samples)).T
        return self._as_chosen_output(sources, X)

    def fit_transform(self, X: ArrayLike, y: object = None) -> Array:
        """Fit to a recording, and unmix it.

        Args:
            X: (N, C) samples of the channels.
            y: Ignored. It is there for scikit-learn's pipelines.

        Returns:
            The (N, K) sources.
        """
        return self.fit(X).transform(X)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Mix sources back into channels.

        Args:
            X: (N, K) sources.

        Returns:
            The (N, C) channels.
        """
        sources = as_samples(X, self.n_components_)
        return np.asarray(sources @ self.mixing_.T + self.mean_, _output_dtype(sources))

    def remove(self, X: ArrayLike, components: int | Sequence[int] | Set[int]) -> Array:
        """Subtract some sources from the channels.

        Args:
            X: (N, C) samples of the channels.
            components: The index of the component to remove, or several.

        Returns:
            The (N, C) channels as they would be without those sources.
        """
        samples = self._checked_against_fit(X)
        last = self.n_components_ - 1
        listed = np.ravel(list(components) if isinstance(components, Set) else components).tolist()
        chosen = sorted({require_count("A component's index", each, 0, last) for each in listed})
        sources = project(samples, self.mean_, self.components_[chosen], np.float64).T
        return np.asarray(samples - sources @ self.mixing_[:, chosen].T, _output_dtype(samples))

    def warning_messages(self, first: int = 0) -> list[str]:
        """Return the warnings that the last fit gave, with components numbered from `first`."""

        def listed(components: list[int]) -> str:
            return ", ".join(str(first + index) for index in components)

        messages = []
        if not self.converged_:
            messages.append(f"ICA did not converge in {self.n_iter_} iterations.")
        if len(self.gaussian_) > 1:
            messages.append(
                f"Components {listed(self.gaussian_)} look Gaussian, so they cannot be separated "
                "from each other. If their sources are not Gaussian, more samples will show it."
            )
        if set(self._still_mixed) - set(self.gaussian_):
            messages.append(
                f"Components {listed(self._still_mixed)} are still mixed: the method 'sgd' suits "
                "only symmetric sources with heavy tails. Use the default method."
            )
        return messages

    @property
    def fitted(self) -> bool:
        """Whether there is a fit to transform with."""
        return hasattr(self, "components_")

    @property
    def n_components_(self) -> int:
        """K, the number of components found."""
        return self._shape()[0]

    @property
    def n_features_in_(self) -> int:
        """C, the number of channels in the fit."""
        return self._shape()[1]

    @property
    def feature_names_in_(self) -> Array:
        """The (C,) names of the channels. It exists only after a fit to a DataFrame."""
        if not self.fitted or self._names is None:
            raise AttributeError("feature_names_in_ exists only after a fit to a DataFrame.")
        return np.array(self._names, dtype=object)

    def to_dict(self) -> dict[str, Any]:
        """Return the options, and the fit if there is one, as plain JSON values."""
        content = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        if self.fitted:
            content["fit"] = {
                name: np.asarray(getattr(self, name)).tolist()
                for name in _STORED_ARRAYS + _STORED_VALUES
            }
        return content

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Return the ICA that `content` describes: the result of `to_dict`, or only options."""
        ica = cls().set_params(**{name: content[name] for name in content if name != "fit"})
        if fit := content.get("fit"):
            vars(ica).update({name: np.array(fit[name], np.float64) for name in _STORED_ARRAYS})
            vars(ica).update({name: fit[name] for name in _STORED_VALUES})
            ica._recent = np.empty((0, ica.n_features_in_))
        return ica

    def save(self, path: PathLike) -> None:
        """Write the options and the fit, without any of the samples, to the file `path`."""
        write_archive(path, "ICA", self.to_dict())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return the ICA that `save` wrote to the file `path`."""
        return cls.from_dict(read_archive(path, "ICA"))

    def __getstate__(self) -> dict[str, Any]:
        """Leave the samples out of a pickle: nobody expects a model to carry their recordings."""
        return vars(self) | ({"_recent": self._recent[:0]} if self.fitted else {})

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return the names "ica0", "ica1" and so on. `input_features` is ignored."""
        return np.array([f"ica{index}" for index in range(self.n_components_)], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return self.fitted

    def _repr_html_(self) -> str:
        if not self.fitted:
            return display.summary(repr(self), "It is not fitted yet.")
        components, channels = map(range, self.components_.shape)
        facts = {"samples": self.n_samples_seen_, "iterations": self.n_iter_}
        caption = "mixing_: each component's part in each channel"
        return display.summary(
            repr(self),
            display.facts(facts),
            *self.warning_messages(),
            display.table(caption, self.mixing_, self._names or channels, components),
            display.table("non_gaussianity_", self.non_gaussianity_, columns=components),
        )

    def _warn_about_fit(self) -> Self:
        for message in self.warning_messages():
            warnings.warn(message, ICAWarning, stacklevel=3)
        return self

    def _shape(self) -> tuple[int, ...]:
        if not self.fitted:
            raise NotFittedError("This ICA is not fitted yet: call fit first.")
        return self.components_.shape

    def _checked_against_fit(self, X: ArrayLike) -> Array:
        samples = as_samples(X, self.n_features_in_)
        names = _column_names(X)
        if names and self._names and names != self._names:
            raise ValueError(f"The columns are {names}, but ICA was fitted to {self._names}.")
        return samples

    def _check_options(self, channels: int) -> None:
        require_choice("ICA method", self.method, ("newton", "sgd"))
        if self.density is not None:
            require_choice("density", self.density, sgd.DENSITIES)
            if self.method != "sgd":
                raise ValueError("density is for method='sgd'. The default fits the densities.")
        require_count("max_iter", self.max_iter)
        require_count("window", self.window, least=100)
        if not isinstance(self.tol, Real) or not self.tol > 0:
            raise ValueError(f"tol must be a positive number; got {self.tol!r}.")
        if self.random_state is not None:
            require_count("random_state", self.random_state, least=0)
        require_components(self.n_components, channels)

    def _separate(self, whitening: Whitening, earlier: Floats | None = None) -> None:
        """Set the fitted attributes. `whitening` and `earlier` are as for `separate`."""
        search = Search(self.method, self.density, self.max_iter, self.tol)
        found = separate(whitening, search, self.random_state, earlier)
        self.components_ = found.unmixing
        self.mixing_ = found.mixing
        self.mean_ = whitening.mean
        self.non_gaussianity_ = found.non_gaussianity
        self.gaussian_ = found.gaussian
        self.n_iter_ = found.iterations
        self.converged_ = found.converged
        self._still_mixed = found.still_mixed
        self._used = whitening.signals.shape[1]


def _column_names(X: object) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def _output_dtype(samples: Array) -> type[np.floating[Any]]:
    return np.float32 if samples.dtype == np.float32 else np.float64
