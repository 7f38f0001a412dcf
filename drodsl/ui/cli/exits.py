"""Exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    SOLVED = 0
    NOT_SOLVED = 1
    BAD_INPUT = 2
    INTERRUPTED = 130  # as a shell reports SIGINT and SIGPIPE
    CLOSED_PIPE = 141
