"""A model and its program as mathematics for people."""

from drodsl.base.diagnostics import error, suggest
from drodsl.display.explain.document import Explanation, Subject
from drodsl.display.explain.formats import FORMATS

__all__ = ["Subject", "explain"]


def explain(subject: Subject, format: str) -> str:
    if not isinstance(format, str) or format not in FORMATS:
        raise error(
            "argument", f"there is no format `{format}`", help=suggest(str(format), FORMATS, "formats")
        )
    explanation = Explanation(subject)
    return "\n\n".join(filter(None, FORMATS[format](explanation.title, explanation.sections))) + "\n"
