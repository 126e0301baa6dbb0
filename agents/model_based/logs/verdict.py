"""What a log says of a learned policy, in sentences for the user."""

import math
from collections.abc import Sequence

from ..offline.estimate import Estimate
from ..offline.thin_support import ThinSupport


def verdict(
    value: Estimate,
    logged_value: Estimate,
    horizon: int,
    discount: float,
    keeps_to_log: bool,
    may_lump_states: bool,
    thin_support: Sequence[ThinSupport],
) -> str:
    """Describe both values, their difference, and where the log's support is thin.

    Args:
        value, logged_value, horizon, keeps_to_log, may_lump_states, thin_support: as in `LogFit`.
        discount: the discount factor.

    Returns:
        A few lines of text.
    """
    gain = value.minus(logged_value)
    steps = "1 step" if horizon == 1 else f"{horizon:,} steps"
    lines = [
        f"The expected return over {steps} at discount {discount:g}, with its 95% interval:",
        f"  the learned policy    {value}",
        f"  the logged behaviour  {logged_value}",
        f"  the gain              {gain}",
    ]
    lines += conclusion(gain, keeps_to_log, may_lump_states)
    if thin_support:
        lines.append("The policy acts on little evidence here, which widens its interval:")
        lines += [
            f"  {each.where}, action {each.action}: {each.share:.1%} of its steps, "
            f"with the evidence of {each.logged:.0f} logged"
            for each in thin_support
        ]
    return "\n".join(lines)


def conclusion(gain: Estimate, keeps_to_log: bool, may_lump_states: bool) -> list[str]:
    """Say whether the log shows a gain.

    Args:
        gain, keeps_to_log, may_lump_states: as in `LogFit`.

    Returns:
        A few sentences, with no figures.
    """
    if math.isinf(gain.low):
        sentences = ["The log is too short to say which is better."]
    elif gain.low > 0:
        sentences = ["The log shows that the learned policy is better."]
    elif gain.high < 0:
        sentences = ["The log shows that the learned policy is worse. Do not use it."]
    else:
        sentences = ["The log does not show which is better."]
    if keeps_to_log:
        sentences.append(
            "The model's own plan seemed worse than the log, so the policy takes only the log's "
            "usual actions."
        )
    if may_lump_states:
        sentences += [
            "The policy's estimate may be far too high, so its interval allows for getting stuck.",
            "The number of hidden states has not settled, so the model may lump some together.",
            "The log seldom follows the policy for long enough to show that. A trial of it would.",
        ]
    return sentences
