"""A set, an atom and a solver, each in one module. docs/how-to/extending.md goes through them."""
