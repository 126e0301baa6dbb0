"""The offline POMDP solver: a policy, and bounds on the optimum that hold whenever it stops.

The optimal value V(b) of a POMDP is a convex function of the belief b. `solve_pomdp` closes in on
its value at the start from both sides, in rounds.

The lower bound is a set of alpha vectors. Each holds the return of one conditional plan from every
state, so V(b) >= alpha . b. The set starts with the blind policies, which repeat one action, and
grows by point-based backups [1]. Each round turns it into a finite-state controller and evaluates
that, as point-based policy iteration does [2]. The controller's value is the bound.

The upper bound is the value of a finite MDP over stored beliefs. A linear program (LP) writes each
successor belief as a combination of stored ones, which by convexity can only raise its value. It
starts as the QMDP bound, for which the state becomes visible after one step. With only the corners
of the belief simplex stored it tends to the fast informed bound [3], and every added belief
tightens it.

Where the hidden part of the state moves deterministically, as in RockSample, a second upper bound
comes from an information relaxation, in which each sensor is exact or says nothing. The relaxed
problem has so few beliefs that heuristic search solves it without interpolation.

HSVI [4] and SARSOP [5] also keep alpha vectors and belief-value pairs. They search a tree of
beliefs in depth-first trials, back up both bounds along each trial, and interpolate with the
cheaper, looser sawtooth rule (HSVI from its second version on). Like GapMin [6], we interpolate by
LP and solve the resulting finite model, so that an improvement travels round cycles with no new
search. We differ from GapMin in four ways:

- We store pairs of a belief and an action, so actions that are clearly poor get no beliefs.
- We keep each LP's solution, and solve it again, from a warm start, only where that matters most.
- We add beliefs where discounted visits times interpolation error is largest, not by their gap.
- Beliefs and vectors cover only a block of the states: those that the agent cannot rule out.

Reading order:

  solve.py, solution.py       the entry point, the loop over rounds, and the result
  problem.py                  the model as the search sees it, made by dominated_actions.py,
                              blocks.py, tables.py and initial_bounds.py
  bellman.py, vector_sets.py  belief updates, backups of one vector, and the best vector at a belief
  lower_bound.py              a round of the lower bound, using backups.py and controller.py
  belief_mdp.py               the upper bound's MDP, and value iteration on it
  upper_bound.py              a round of the upper bound, using interpolation.py (whose LP is in
                              simplex.py), expansion.py and workspace.py
  relaxed_bound.py            the second upper bound: a search of the relaxed problem of slices.py
  belief_bound.py             the upper bound as plain matrices, for use after the search
  time_limit.py               bounds for the first steps, from a solution with no horizon
  heuristics.py               the budget, and the constants that steer the search
  policy.py, policy_graph.py  the policy as alpha vectors, and as a graph
  refined_qmdp.py             vectors with no bound, for models too large for the search

Notation:

  S, A, O       the numbers of states, actions and observations
  block         a set of states that holds a belief's support. There are K, each of some width W
  position      a state within a block. All the blocks, end to end, have P positions
  block_action  a block and an action, as the one number `block * A + action`
  link          an observation that can follow a block_action, and the block that it leads to
  stage         the step that a block belongs to, with a horizon; otherwise 0
  floor         the worst-case value of a state, below which no policy falls
  corner        a belief that is sure of one state
  witness       the belief for which an alpha vector was made
  ~i            -1 - i, by which one integer can refer to either of two kinds of thing
  work          the effort that the budget counts; see heuristics.py

References:

  [1] Pineau, Gordon and Thrun (2003). Point-based value iteration: an anytime algorithm for POMDPs.
  [2] Ji, Parr, Li et al. (2007). Point-based policy iteration.
  [3] Hauskrecht (2000). Value-function approximations for partially observable Markov decision
      processes. JAIR 13, 33-94.
  [4] Smith and Simmons (2004). Heuristic search value iteration for POMDPs.
  [5] Kurniawati, Hsu and Lee (2008). SARSOP: efficient point-based POMDP planning by approximating
      optimally reachable belief spaces.
  [6] Poupart, Kim and Kim (2011). Closing the gap: improved bounds on optimal POMDP solutions.
"""
