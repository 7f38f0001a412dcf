"""The command line, the HTML report, the notebook magic and the language server."""
