"""The Kalman filter and smoother in square-root form, for linear and nonlinear Gaussian models.

Covariances are never subtracted or inverted. A belief is x = m + S z, where z is standard normal
and S is a root of the covariance. Given the belief before a step, the reading y, the next state x'
and z itself are all linear in independent standard normal variables. An orthogonal change of those
variables (an LQ decomposition) makes that map lower triangular, and gives the step's "factor":

    y  - E[y]     | E  0   0 |  e      e is the whitened innovation, which the reading reveals
    x' - E[x']  = | G  S'  0 |  z'     z' describes the next belief, m' + S' z'
    z             | F  H   N |  n      n is independent of all later readings

So the filter's new mean is m' = E[x'] + G e, and its root is S'. The last row is the smoother: it
carries what is known about z' back to z. The matrix H has a norm of at most 1, so errors never grow
on the way back, and no covariance need be invertible. The result equals the Rauch-Tung-Striebel
smoother's. For square-root filters, see Brown, "Introduction to Random Signals and Applied Kalman
Filtering" (2012).

| file         | job                                                                       |
| ------------ | ------------------------------------------------------------------------- |
| filter.py    | `KalmanFilter` and `GaussianBelief`                                       |
| factors.py   | the LQ decomposition                                                      |
| step.py      | conditioning on a reading, and one step of a linear model                 |
| unscented.py | one step of any other model, by the unscented transform                   |
| linear.py    | the covariances of whole episodes of a linear model, which they share     |
| means.py     | the means of those episodes                                               |
| series.py    | the layout of episodes, and the forward pass over them                    |
| smoothing.py | the backward pass                                                         |

Shapes use D for the state's dimension, K for a reading's, U for a control's, B for the beliefs of a
batch, and N for the steps of all episodes together.
"""
