"""Finds the sweeps in a study: the worlds or agents that differ in just one number."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .records import RunRecord, WorldRecord
from .specs import Spec


class SweepMember(NamedTuple):
    """A world or an agent that may belong to a sweep.

    Attributes:
        name, options: those of its spec.
        controls: the other settings that a sweep must hold fixed, to compare like with like.
    """

    name: str
    options: Mapping[str, Any]
    controls: Mapping[str, Any]


def world_member(world: WorldRecord) -> SweepMember:
    """Describe a `world` for `families`."""
    settings = world.settings
    options = world.settings["options"]
    controls = {"step_factor": settings["step_factor"] or 1}
    for setting, option in (("horizon", "max_episode_steps"), ("discount", "discount")):
        # A setting that merely follows the world's own option may be the one that is swept.
        if settings[setting] != options.get(option):
            controls[setting] = settings[setting]
    return SweepMember(settings["name"], options, controls)


def agent_member(run: RunRecord) -> SweepMember:
    """Describe the agent of a `run` for `families`."""
    controls = {"steps": run.settings["checkpoints"][-1]} if run.learns else {}
    return SweepMember(run.settings["name"], run.settings["options"], controls)


def families(specs: Mapping[str, SweepMember]) -> Iterator[tuple[str, str, float, str]]:
    """Find the specs that are alike but for one numeric option.

    Args:
        specs: the worlds or the agents, by label.

    Yields:
        For each member of such a family: the family's spec without the option, the option's name,
            the member's value of it, and the member's label.
    """
    found: dict[tuple[str, str], dict[float, str]] = defaultdict(dict)
    control_values = defaultdict(set)
    for name, _, controls in specs.values():
        for setting, value in controls.items():
            control_values[name, setting].add(value)
    for label, (name, options, controls) in specs.items():
        differing = {
            setting: value
            for setting, value in controls.items()
            if len(control_values[name, setting]) > 1
        }
        for option, value in options.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                others = {key: options[key] for key in sorted(options) if key != option}
                found[str(Spec(name, others | differing)), option][value] = label
    for (family, option), members in found.items():
        if len(members) > 1:
            yield from ((family, option, value, members[value]) for value in sorted(members))
