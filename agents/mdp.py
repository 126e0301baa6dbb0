"""The MDP solver, named here beside the POMDP solver. It lives in `models`, where envs reach it."""

from ..models.mdp_solver.solve import MDPSolution, solve_mdp

__all__ = ["MDPSolution", "solve_mdp"]
