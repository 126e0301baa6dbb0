"""`beliefgym list`."""

from ..agents.registry import AGENTS
from ..envs.registry import NAMESPACE, WORLDS


def list_all() -> None:
    """Show the worlds and the agents."""
    sections = {
        "Worlds": {f"{NAMESPACE}/{name}": world.summary for name, world in WORLDS.items()},
        "Agents": {name: agent.summary for name, agent in AGENTS.items()},
    }
    for title, summaries in sections.items():
        width = max(map(len, summaries))
        print(
            title, *(f"  {name:{width}}  {text}" for name, text in summaries.items()), "", sep="\n"
        )
    print("An agent's options follow its name: qmdp:filter=particle,particles=500")
