"""How often the intervals of `learn_from_log` hold the truth: the table of docs/log-values.md.

    python benchmarks/log_values.py FOLDER [--first-seed 200] [--logs 12] [WORLD ...]

Each log comes from its own draw of a world in `logged_worlds.py`. The true values of the learned
policy and of the crew are then measured in that world. Each result is kept as a file in FOLDER, so
a run that is stopped goes on where it was.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from logged_worlds import WORLDS

from beliefgym.agents import learn_from_log

# The sizes of each world's logs. Most are small, since that is where intervals tend to fail.
ROWS = (2000, 5000, 2000, 10_000, 2000, 5000, 3000, 20_000, 2000, 3000, 5000, 50_000)
# The episodes that measure a true value. Their error is a small part of any interval's width.
TRUE_EPISODES = 10_000
# A continuous state's planner is slower, so it gets fewer.
TRUE_EPISODES_IF_CONTINUOUS = 3000


def following(agent, world):
    """Return a learned agent as a policy for a `World`."""
    state = None

    def policy(readings, time):
        nonlocal state
        shown = readings[:, 0] if len(world.sizes) == 1 else readings
        actions, state = agent.predict(shown, state, np.full(len(shown), time == 0))
        return actions.reshape(len(shown))

    return policy


def trial(name, seed, n_rows):
    """Learn from one log, and return the estimates beside the truth."""
    rng = np.random.default_rng([seed, *name.encode()])
    world = WORLDS[name](rng)
    log = world.log(n_rows, rng)
    started = time.process_time()
    fit = learn_from_log(
        log, labels=world.labels(), discount=world.discount, horizon=world.length, progress=False
    )
    seconds = time.process_time() - started
    family = fit.agent.policy.learned.family.name
    count = TRUE_EPISODES_IF_CONTINUOUS if family == "state space" else TRUE_EPISODES
    value = world.value(following(fit.agent, world), count, world.length, rng)
    logged = world.value(world.crew(rng), 4 * TRUE_EPISODES, world.length, rng)
    if name == "Placebo":  # The two are equal, and sampling must not make a false gain true.
        value = logged
    result = {"world": name, "seed": seed, "rows": n_rows, "family": family, "seconds": seconds}
    for key, truth in (("value", value), ("logged_value", logged), ("gain", value - logged)):
        result[key] = truth
        result |= {f"{key}_{end}": each for end, each in getattr(fit, key)._asdict().items()}
    return result | {"keeps_to_log": fit.keeps_to_log}


def table(results):
    """Return the counts for each world, and for all, as Markdown."""
    frame = pd.DataFrame(results)
    counts = {"logs": frame.world.notna()}
    for key in ("value", "logged_value", "gain"):
        counts[f"`{key}` covered"] = frame[key].between(frame[f"{key}_low"], frame[f"{key}_high"])
    counts["truly better"] = frame.gain > 0
    counts["gain claimed"] = frame.gain_low > 0
    counts["claimed falsely"] = (frame.gain_low > 0) & (frame.gain <= 0)
    totals = pd.DataFrame(counts).groupby(frame.world, sort=False).sum()
    totals.loc["all"] = totals.sum()
    rows = [["world", *totals], ["---"] * (len(counts) + 1), *totals.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("worlds", nargs="*", help=f"by default all of: {' '.join(WORLDS)}")
    parser.add_argument("--first-seed", type=int, default=200)
    parser.add_argument("--logs", type=int, default=len(ROWS), help="for each world")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.worlds) - set(WORLDS):
        parser.error(f"unknown worlds: {', '.join(sorted(unknown))}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    results = []
    for index in range(arguments.logs):
        seed, n_rows = arguments.first_seed + index, ROWS[index % len(ROWS)]
        for name in arguments.worlds or WORLDS:
            path = arguments.folder / f"{name}-{seed}-{n_rows}.json"
            if not path.exists():
                path.write_text(json.dumps(trial(name, seed, n_rows)))
            results.append(json.loads(path.read_text()))
    print(table(results))


if __name__ == "__main__":
    main()
