"""From a maintenance log to a running policy, with no simulator. docs/logs.md explains each step.

python examples/learn_from_a_log.py [--quick]
"""

import sys

import numpy as np
import pandas as pd
from pump import Pump, crew_log

import beliefgym
from beliefgym.agents import learn_from_log

quick = "--quick" in sys.argv
crew_log(pumps=20 if quick else 150).to_csv("pump.csv", index=False)

# What did it learn, and will it beat the crew? The answer assumes that the log shows everything
# that the crew acted on.
log = pd.read_csv("pump.csv")
fit = learn_from_log(
    log,
    episode="machine",
    step="date",
    observations=["vibration", "temp"],
    action="work",
    reward="profit",
    endings="truncated",
)
print(fit)

# What state was each pump in, on its last day?
log["state"] = fit.states(log).idxmax(axis=1)
print("", log.groupby("machine").state.last().value_counts().to_string(), sep="\n")

# Run the policy. Each pump gets an episode of its own, which remembers that pump's history.
fit.agent.save("pump_agent.npz")
agent = beliefgym.load_agent("pump_agent.npz")
live = agent.start_episode()
print()
for row, taken in [
    ({"vibration": 2.1, "temp": 59}, None),
    ({"vibration": None, "temp": 63}, None),  # A reading was lost.
    ({"vibration": 3.6, "temp": 64}, None),
    ({"vibration": 4.4, "temp": 67}, None),
    ({"vibration": 4.6, "temp": 68}, "run"),  # The crew ran the pump, against the advice.
    ({"vibration": 1.9, "temp": 61}, None),
]:
    advice = live.act(row, taken=taken)
    likeliest = max(live.belief, key=live.belief.get)
    print(f"{row} -> {advice} ({live.belief[likeliest]:.0%} sure of {likeliest})")

# These pumps are simulated, so the estimate can be checked. With a real log it cannot.
env, returns = Pump(), []
for seed in range(5 if quick else 200):
    reading, _ = env.reset(seed=seed)
    live, profits = agent.start_episode(), []
    for _ in range(100):
        live.act(reading)
        reading, profit, *_ = env.step(live.action)
        profits.append(profit)
    returns.append(np.dot(profits, fit.model.discount ** np.arange(100)))
error = 1.96 * np.std(returns, ddof=1) / len(returns) ** 0.5
print(f"\nEstimated: {fit.value}. On new pumps: {np.mean(returns):,.0f} +/- {error:,.0f}.")
