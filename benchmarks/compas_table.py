"""COMPAS as a population of 150 cells, 2 outcomes and 12 groups, for the benchmarks."""

import subjfair as sf

FEATURES = ["age_cat", "priors_count", "c_charge_degree"]
GROUPS = ["race", "sex"]


def compas_belief():
    table = sf.datasets.load_compas()
    return sf.DirichletNetwork().fit(FEATURES, "two_year_recid", GROUPS, data=table)


def compas_population():
    """Return the table's shares, which stand for the truth."""
    counts = compas_belief().counts
    return counts / counts.sum()


def sample_counts(population, n, rng):
    counts = rng.multinomial(n, population.values.ravel())
    return population.copy(data=counts.reshape(population.shape))
