"""One module for each command, named after it, with a click `command` that returns the exit code.

`drodsl --help` imports them all, so each imports NumPy and the compiler inside its function.
"""
