"""A problem and a result as tables for people, which the command line, a notebook and the report all show.

`Problem` and `Result` call this package for their HTML, so it imports them only as types.
"""
