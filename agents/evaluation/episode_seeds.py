"""The random draws of an evaluation's episodes, which anything that replays one must share."""

from ...models.numerics.draws import Keys, children, stream


def episode_seed(seed: int, episode: int = 0) -> int:
    """Find the seed with which an evaluation resets the env for an episode.

    Args:
        seed: the evaluation's seed.
        episode: the episode's number, from 0.

    Returns:
        The env's seed. Consecutive episodes have consecutive seeds, as the envs of a vector env do.
    """
    return int(stream(seed, "evaluation")) % 2**31 + int(episode)


def episode_keys(seed: int, first: int, count: int) -> Keys:
    """Find the random keys that an evaluation gives the agent for some consecutive episodes.

    Args:
        seed: the evaluation's seed.
        first: the number of the first episode.
        count: how many episodes.

    Returns:
        (count,) keys, for `Agent.initial_state`.
    """
    return children(stream(seed, "evaluated agent"), first, count)
