from .audit import plot_audit as plot_audit
from .online import plot_decisions as plot_decisions
from .online import plot_odds as plot_odds
from .online import plot_regret as plot_regret
from .predictive import plot_predictive_check as plot_predictive_check
from .rules import plot_frontier as plot_frontier
from .rules import plot_rates as plot_rates
