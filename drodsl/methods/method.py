"""What a Problem asks of the way in which it is solved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from drodsl.compiler.assemble import Compiled
from drodsl.diagnostics import DroError
from drodsl.result import Result
from drodsl.solving.outcome import Outcome
from drodsl.solving.request import Request

if TYPE_CHECKING:
    from drodsl.emit.pyomo import Written


class Method(Protocol):
    @property
    def compiled(self) -> Compiled: ...

    @property
    def reductions(self) -> Mapping[str, str]: ...

    @property
    def is_exact(self) -> bool: ...

    @property
    def unwritable(self) -> DroError | None:
        """Why `compiled` is not what is solved, and so may be described but not handed out."""

    def solve(self, request: Request, written: Written | None) -> tuple[Result, Outcome | None]:
        """The outcome is that of `compiled`, if it was solved."""
