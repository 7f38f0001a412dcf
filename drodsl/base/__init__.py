"""What every stage uses: diagnostics, limits, tolerances, files and entry points."""
