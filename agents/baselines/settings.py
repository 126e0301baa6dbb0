"""Each baseline's options and their defaults. Those that SB3 has keep SB3's names.

The defaults come from a small search on SlipperyGridFog, TemperatureTracker and Thermostat, which
changed a few options at a time. docs/reference/baselines.md gives its ranges and results, and
docs/baselines.md explains the options that are our own.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

from ...models.numerics.checks import (
    require_choice,
    require_count,
    require_options,
    require_probability,
)

Settings: TypeAlias = dict[str, Any]

_COMMON_DEFAULTS: Settings = {"n_envs": 20, "net_arch": [64, 64], "decay_steps": 50_000}
"""What every baseline starts from."""

_ACTOR_CRITIC_DEFAULTS = _COMMON_DEFAULTS | {
    "activation_fn": "Tanh",
    "gae_lambda": 0.8,
    "ent_coef": 0.01,
    "vf_coef": 0.5,
    "max_grad_norm": 0.5,
    "normalize_reward": True,
}
"""What PPO and A2C start from."""

_PPO_DEFAULTS = _ACTOR_CRITIC_DEFAULTS | {
    "learning_rate": 2e-3,
    "n_steps": 50,
    "batch_size": 250,
    "n_epochs": 4,
    "clip_range": 0.2,
}
"""For `ppo`. Six settings were tried, and the first was kept."""

_DQN_DEFAULTS = _COMMON_DEFAULTS | {
    "activation_fn": "ReLU",
    "learning_rate": 2e-3,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "batch_size": 128,
    "train_freq": 2,
    "gradient_steps": 1,
    "n_steps": 3,
    "target_update_interval": 1000,
    "tau": 1.0,
    "max_grad_norm": 10.0,
    "exploration_steps": 20_000,
    "exploration_final_eps": 0.05,
}
"""For `dqn`. Five settings were tried, and the first was kept."""

_RECURRENT_PPO_DEFAULTS = _PPO_DEFAULTS | {
    "net_arch": [],
    "learning_rate": 0.02,
    "decay_steps": 20_000,
    "gae_lambda": 0.6,
    "ent_coef": 0.12,
    "lstm_hidden_size": 64,
}
"""For `recurrent-ppo`, chosen from 14 settings."""

_ONE_LAYER_PPO_DEFAULTS = _PPO_DEFAULTS | {
    "net_arch": [128],
    "activation_fn": "ReLU",
    "learning_rate": 0.015,
    "decay_steps": 7000,
    "gae_lambda": 0.7,
}
"""For `ppo-stack`, chosen from 21 settings. `ppo-belief` shares them, and is not tuned."""

_A2C_DEFAULTS = _ACTOR_CRITIC_DEFAULTS | {
    "net_arch": [64],
    "learning_rate": 0.01,
    "decay_steps": 20_000,
    "gae_lambda": 1.0,
    "n_steps": 10,
}
"""For `a2c`. They are not tuned."""

_SAC_DEFAULTS = _COMMON_DEFAULTS | {
    "n_envs": 8,
    "activation_fn": "ReLU",
    "learning_rate": 3e-3,
    "buffer_size": 200_000,
    "learning_starts": 400,
    "batch_size": 128,
    "train_freq": 1,
    "gradient_steps": 2,
    "n_steps": 3,
    "tau": 0.02,
    "frames": 1,
}
"""For `sac`. They are round numbers, checked on Pendulum-v1 and not tuned."""

_TD3_DEFAULTS = _SAC_DEFAULTS | {"policy_delay": 2, "target_policy_noise": 0.2, "action_noise": 0.2}
"""For `td3`. They are not tuned either."""

DEFAULTS: dict[str, Settings] = {
    "ppo": _PPO_DEFAULTS,
    "a2c": _A2C_DEFAULTS,
    "dqn": _DQN_DEFAULTS,
    "recurrent-ppo": _RECURRENT_PPO_DEFAULTS,
    "ppo-stack": _ONE_LAYER_PPO_DEFAULTS | {"ent_coef": 0.1, "frames": 5},
    "ppo-belief": _ONE_LAYER_PPO_DEFAULTS | {"ent_coef": 0.03},
    "sac": _SAC_DEFAULTS,
    "td3": _TD3_DEFAULTS,
}
"""The options of each baseline, by its name. A value must have the type of its default."""

REAL_ACTION_BASELINES = ("sac", "td3")
"""The baselines that need real actions. Their actors squash an output into the bounds by tanh."""

_MAX_LAYER_UNITS = 8192
"""The widest layer. Like the other limits here, it is a round number that catches a slip."""

_MAX_LAYERS = 16
"""The most layers in `net_arch`."""

_FRACTION_OPTIONS = ("gae_lambda", "tau", "exploration_final_eps")
"""The options that lie from 0 to 1."""

_OPTIONS_ALLOWING_ZERO = (
    "learning_starts",
    "decay_steps",
    "ent_coef",
    "action_noise",
    "target_policy_noise",
)
"""The other numeric options that may be 0. The rest must be positive."""

_OPTION_MAXIMA = {"n_envs": 4096, "frames": 1000, "lstm_hidden_size": _MAX_LAYER_UNITS}
"""The upper limits of whole-number options."""


def settings_for(name: str, options: Mapping[str, object]) -> Settings:
    """Check a baseline's options, and fill in the defaults.

    Args:
        name: the baseline's name.
        options: those that the user gave.

    Returns:
        The value of every option.
    """
    defaults = DEFAULTS[name]
    require_options(name, options, defaults)
    return {
        key: _checked(key, options.get(key, default), default) for key, default in defaults.items()
    }


def _checked(option: str, value: object, default: object) -> object:
    """An option's value, once it is known to be of its default's kind and within its range."""
    if isinstance(default, list):
        widths = value if isinstance(value, list | tuple) else [value]
        require_count(f"The number of layers in {option}", len(widths), 0, _MAX_LAYERS)
        return [
            require_count(f"A width in {option}", each, most=_MAX_LAYER_UNITS) for each in widths
        ]
    if isinstance(default, str):
        require_choice(option, value, ("Tanh", "ReLU"))
        return value
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise ValueError(f"{option} must be true or false; got {value!r}.")
        return value
    if isinstance(default, int):
        least = 0 if option in _OPTIONS_ALLOWING_ZERO else 1
        if option == "batch_size":
            least = 2  # PPO normalises the advantages within a minibatch.
        return require_count(option, value, least, _OPTION_MAXIMA.get(option))
    if option in _FRACTION_OPTIONS:
        return require_probability(option, value)
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf or (number == 0 and option in _OPTIONS_ALLOWING_ZERO)):
        raise ValueError(f"{option} must be a positive number; got {value!r}.")
    return number
