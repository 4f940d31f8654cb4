"""How a certified rule is found and checked. docs/certified.md gives the argument."""
