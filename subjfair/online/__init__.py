"""Learning online while staying fair in hindsight (Gupta and Kamble)."""

from subjfair.online import problems
from subjfair.online.baselines import FairAcrossTime, UnconstrainedLearner
from subjfair.online.cafe import BayesianCafe, Cafe
from subjfair.online.guard import HindsightGuard
from subjfair.online.optimal import lipschitz_rule
from subjfair.online.policy import Policy
from subjfair.online.problem import UtilityModel
from subjfair.online.quantile import QuantileRatchet
from subjfair.online.ratchet import Ratchet
from subjfair.online.simulation import simulate

__all__ = [
    "BayesianCafe",
    "Cafe",
    "FairAcrossTime",
    "HindsightGuard",
    "Policy",
    "QuantileRatchet",
    "Ratchet",
    "UnconstrainedLearner",
    "UtilityModel",
    "lipschitz_rule",
    "problems",
    "simulate",
]
