"""One module for each command, named after it, whose click `command` returns the exit code or None.

`drodsl --help` imports them all, so each imports NumPy and the compiler inside its function.
"""
