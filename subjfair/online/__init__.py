"""Learning online while staying fair in hindsight (Gupta and Kamble)."""

from subjfair.online import problems
from subjfair.online.models.optimal import lipschitz_rule
from subjfair.online.models.problem import UtilityModel
from subjfair.online.policies.baselines import FairAcrossTime, UnconstrainedLearner
from subjfair.online.policies.cafe import BayesianCafe, Cafe
from subjfair.online.policies.policy import Policy
from subjfair.online.policies.quantile import QuantileRatchet
from subjfair.online.policies.ratchet import Ratchet
from subjfair.online.precedents.guard import HindsightGuard
from subjfair.online.regression.policy import RegressionRatchet
from subjfair.online.simulation.regret import simulate

__all__ = [
    "BayesianCafe",
    "Cafe",
    "FairAcrossTime",
    "HindsightGuard",
    "Policy",
    "QuantileRatchet",
    "Ratchet",
    "RegressionRatchet",
    "UnconstrainedLearner",
    "UtilityModel",
    "lipschitz_rule",
    "problems",
    "simulate",
]
