"""The rules that trade utility against dependence, and their solvers."""
