"""Sample from a PyMC model through the installed subjfair, and check it against the closed form."""

import sys
from importlib.metadata import version

import numpy as np
import pymc as pm

import subjfair as sf

COUNTS = np.array([20, 15, 5, 10, 5, 10, 20, 15])


def main():
    used = ("pymc", "pytensor", "arviz", "numba", "numpy")
    print(f"Python {sys.version.split()[0]},", ", ".join(f"{n} {version(n)}" for n in used))
    coords = {"cell": ["low", "high"], "outcome": [0, 1], "group": ["f", "m"]}
    with pm.Model(coords=coords) as model:
        p = pm.Dirichlet("p", np.ones(8))
        pm.Multinomial("seen", COUNTS.sum(), p, observed=COUNTS)
        pm.Deterministic("joint", p.reshape((2, 2, 2)), dims=list(coords))
    belief = sf.from_pymc(model, rng=0, progress=False)
    exact = (COUNTS + 1) / (COUNTS + 1).sum()
    # The Monte Carlo error of each mean is about 0.001.
    np.testing.assert_allclose(belief.mean_joint().ravel(), exact, atol=0.01)
    print("The sampled posterior is the exact one.")


if __name__ == "__main__":
    main()
