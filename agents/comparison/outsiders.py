"""Agents that are not ours: a user's factory, and models that SB3 trained or saved."""

import inspect
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...envs.inspection import single_spaces
from ...models.errors import UnsuitableError, needs_extra


def call_factory(
    factory: Callable[..., Any], env: Any, seed: int, options: Mapping[str, Any]
) -> Any:
    """Give a factory the env and the seed, as far as it takes them. SB3's classes fit this too."""
    parameters = inspect.signature(factory).parameters
    named = {name: value for name, value in (("env", env), ("seed", seed)) if name in parameters}
    needs_one = any(
        each.default is each.empty
        and each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        and name not in named | dict(options)
        for name, each in parameters.items()
    )
    return factory(*[env] * (needs_one and "env" not in named), **named, **options)


def can_learn(agent: Any) -> bool:
    return bool(getattr(agent, "learns", hasattr(agent, "learn")))


def learn_more(agent: Any, steps: int) -> None:
    """SB3 would otherwise take each call for a new training."""
    goes_on = "reset_num_timesteps" in inspect.signature(agent.learn).parameters
    agent.learn(steps, **({"reset_num_timesteps": False} if goes_on else {}))


def steps_learned(agent: Any, otherwise: float) -> float:
    count = getattr(agent, "num_timesteps", getattr(agent, "steps", None))
    return count if isinstance(count, int) else otherwise


def require_fit(agent: Any, env: Any) -> None:
    """Refuse an agent that says, as SB3's do, that it was made for other spaces."""
    observations, actions = single_spaces(env)
    seen = getattr(agent, "observation_space", observations)
    taken = getattr(agent, "action_space", actions)
    # SB3 moves an image's channels to the front, and does the same to what it is shown.
    shape = observations.shape or ()
    transposed = len(shape) == 3 and seen.shape == (shape[2], *shape[:2])
    if taken != actions or not (seen == observations or transposed):
        raise UnsuitableError(
            f"The agent was made for {seen} and {taken}, not {observations} and {actions}."
        )


def is_sb3_zip(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "policy.pth" in archive.namelist()


def load_sb3_policy(path: Path, env: Any) -> Any:
    """The policy of any SB3 algorithm's saved model. This runs the pickle in the file."""
    with needs_extra("sb3", "An SB3 model"):
        from stable_baselines3.common.save_util import load_from_zip_file

    # The file does not name its algorithm, but it names its policy, which is all that acts.
    data, weights, _ = load_from_zip_file(path, device="cpu")
    assert data is not None
    settings = data["policy_kwargs"] | ({"use_sde": True} if data.get("use_sde") else {})
    spaces = data["observation_space"], data["action_space"]
    policy = data["policy_class"](*spaces, lambda _: 0.0, **settings)
    policy.load_state_dict(weights["policy"])
    policy.num_timesteps = data["num_timesteps"]
    require_fit(policy, env)
    return policy
