"""What a Problem asks of the way in which it is solved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from drodsl.api.result import Result
from drodsl.base.diagnostics import DroError
from drodsl.compile.assemble import Compiled
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request

if TYPE_CHECKING:
    from drodsl.program.pyomo import Written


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
