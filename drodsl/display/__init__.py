"""A problem and a result as tables for people, which the command line, a notebook and the report all show."""
