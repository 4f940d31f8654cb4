"""Small worlds, and the definitions written out as loops, to test the library against."""

import itertools

import numpy as np
from hypothesis import strategies as st

import subjfair as sf

seeds = st.integers(0, 2**32 - 1)


def example(number):
    """The source of one particular data set, the same on every machine and under --reseed.

    Use it where a test is about the fit to those data, and not about every sample of them.
    """
    return np.random.Generator(np.random.PCG64(number))


def coins(*heads, weights=None):
    """A belief with one cell and one group, in which world i has P(y = 1) = heads[i]."""
    return sf.SampledBelief(np.reshape([[1 - h, h] for h in heads], (-1, 1, 2, 1)), weights)


def random_joint(rng, shape, n=None):
    return rng.dirichlet(np.full(np.prod(shape), 0.7), n).reshape(
        shape if n is None else (n, *shape)
    )


def random_counts(rng, shape, n=200):
    return rng.multinomial(n, random_joint(rng, shape).ravel()).reshape(shape)


def random_shape(rng):
    return tuple(rng.integers([2, 2, 2], [7, 4, 4]))


def looped_imbalance(policy, joint):
    c = np.zeros((policy.shape[1], *joint.shape[1:]))
    for x, a, y, z in itertools.product(*map(range, (*policy.shape, *joint.shape[1:]))):
        given = joint[:, y] / joint[:, y].sum()
        c[a, y, z] += policy[x, a] * (given[x, z] - given[x].sum() * given[:, z].sum())
    return c


def looped_dependence(policy, joint, p=2, q=2):
    return (np.abs(looped_imbalance(policy, joint)) ** p).sum() ** (q / p)


def looped_utility(policy, joint, utility):
    entries = itertools.product(*map(range, (*joint.shape, policy.shape[1])))
    return sum(joint[x, y, z] * policy[x, a] * utility[y, a] for x, y, z, a in entries)


def rule_with(policy, belief, utility=None):
    """A rule with a chosen table, over the belief's cells."""
    from subjfair.rules.building import build_rule
    from subjfair.rules.utility import Utility

    payoffs = Utility.of(utility, belief.space.outcomes)
    return build_rule(belief, payoffs, np.array(policy, dtype=float), "given")
