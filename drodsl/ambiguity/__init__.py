"""Ambiguity sets. Each is a module or a package with a `KIND`, which `compile.set_registry` finds by name."""
