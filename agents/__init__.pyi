from .base import Agent as Agent
from .belief_agent import BeliefAgent as BeliefAgent
from .evaluation import Evaluation as Evaluation
from .mdp.solve import MDPSolution as MDPSolution
from .mdp.solve import solve_mdp as solve_mdp
from .planners.planner import Planner as Planner
from .planners.planner import Situation as Situation
from .pointbased.solve import solve_pomdp as solve_pomdp
