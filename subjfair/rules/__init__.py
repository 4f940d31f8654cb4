"""Decision rules, their solvers and their evaluation."""
