"""The slides of `beliefgym play --lecture`, which show the textbook algorithms step by step.

Every number on a slide comes from the library's own filters and solvers.

    slide.py                 what a slide is, and how it fills a window or a frame
    topics.py                the lectures by name, and the worlds and agents that each takes
    controls.py              what the keys do
    particle_filter.py       move, weigh and resample
    dynamic_programming.py   value iteration and policy iteration on the grid
    decision_network.py      the noisy robot's dynamic decision network
"""
