import numpy as np

from subjfair.rules.certified.terms import read_terms
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.groups import Groups

ACCURACY = Utility.of(None, Axis.from_labels([0, 1]))


def terms_of(promises, n_groups=2, credibility=0.95, payoffs=ACCURACY, **options):
    sizes = np.ones(n_groups)
    groups = Groups.each(Axis.from_labels(list(range(n_groups))), sizes, sizes)
    return read_terms(payoffs, groups, promises, credibility, **options)
