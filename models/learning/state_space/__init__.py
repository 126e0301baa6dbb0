"""The family with a continuous hidden state: system identification of a `StateSpaceModel`.

Three kinds of dynamics compete, by how well they predict the next reading on held-out steps.

1. Where the sensors have little noise, the last few readings and actions are the state. This is a
   delay embedding, and its transition is a regression: a NARX model.
2. Where they are noisy, the state is hidden, and a Kalman filter averages the noise away. A linear
   model is started by subspace identification and refined by EM, with its order chosen by BIC.
3. If that model's errors can still be predicted, its transition gets a neural network, which is
   trained by backpropagation through the unscented filter: the prediction-error method.

The reward and the chance of an ending are then regressed on the filter's means, which is what an
agent will know when it acts.

Reading order
    family.py            the family's interface, and its score against the other families
    identification.py    the choice between the three
    data.py              the episodes as series of numbers, and the held-out score
    regression.py        least squares, with a neural network for what is left
    delays.py            the delay embedding
    subspace.py          canonical variate analysis, which gives EM its start
    linear.py            the linear model, and its order
    nonlinear.py         the prediction-error method
    filter_gradient.py   its gradient, by backpropagation through the filter
    outcomes.py          rewards and endings

Shapes use N for the rows of data, D for the state's dimension, K for a reading's, and F for the
features of an action. The constants were tuned on the tasks that docs/continuous-learning.md lists.
"""
