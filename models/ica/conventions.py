"""scikit-learn's estimator interface, without importing scikit-learn.

Inheriting from its `BaseEstimator` would add about a second to the import of every env that can
unmix its sensors. scikit-learn needs only these methods, and the tests run its `check_estimator`.
"""

import inspect
from typing import Any, Self, cast

from ..numerics.arrays import Array
from ..numerics.checks import require_choice


class NotFittedError(ValueError, AttributeError):
    """An AttributeError too, as in scikit-learn, so that `hasattr` works on fitted properties."""


class Transformer:
    """What `clone`, `Pipeline` and `GridSearchCV` ask of a transformer, apart from its fit.

    A subclass's constructor only stores each option, under the name of its parameter.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options by name. `deep` is there for scikit-learn, and is ignored."""
        return {name: getattr(self, name) for name in self._default_params()}

    def set_params(self, **params: Any) -> Self:
        """Change the options named in `params`, and return this object."""
        for name in params:
            require_choice(f"{type(self).__name__} option", name, self.get_params())
        vars(self).update(params)
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the type that `transform` returns.

        Args:
            transform: "pandas" for a DataFrame, "default" for an array, or None for no change.

        Returns:
            This object.
        """
        if transform is not None:
            require_choice("output", transform, ("default", "pandas"))
            self._sklearn_output_config = {"transform": transform}  # The name that `clone` copies.
        return self

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return the names of the columns that `transform` gives."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags  # type: ignore[import-untyped]

        return Tags(None, TargetTags(False), TransformerTags(["float64", "float32"]))

    def __repr__(self) -> str:
        defaults = self._default_params()
        changed = [
            f"{name}={value!r}"
            for name, value in sorted(self.get_params().items())
            if repr(value) != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    @classmethod
    def _default_params(cls) -> dict[str, Any]:
        return {name: each.default for name, each in inspect.signature(cls).parameters.items()}

    def _as_chosen_output(self, result: Array, X: object) -> Array:
        """Give the `result` of transforming `X` the type that `set_output` asked for."""
        if getattr(self, "_sklearn_output_config", {}).get("transform") != "pandas":
            return result
        import pandas as pd

        index = X.index if isinstance(X, pd.DataFrame) else None
        return cast(Array, pd.DataFrame(result, index, self.get_feature_names_out()))
