"""POMDPs with numbered hidden states and real-valued readings.

Reading order
    model.py            `GaussianPOMDP`: an MDP whose states are seen through noisy sensors
    sensors.py          what those sensors show: real readings, discrete ones, and gaps
    student.py          the density of the real readings, and the statistics for learning it
    student_kernels.py  its compiled loops
    quantiser.py        observations in a few bins, for the planners that need tables

`filters/gaussian_pomdp.py` has the exact filter, and `learning/gaussian_hmm` learns such a model.

Shapes use S for the states, A for the actions, K for the real readings and N for the rows of a
batch. An *input* is the action that led to a reading, or A for the reading at reset.
"""
