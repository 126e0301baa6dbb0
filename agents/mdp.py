"""The MDP solver, named here beside the POMDP solver. It lives in `models`, where envs reach it."""

from ..models.mdp_solver.solve import solve_mdp

__all__ = ["solve_mdp"]
