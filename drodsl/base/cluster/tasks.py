"""What runs on a worker: keeping the parts of a piece of the source, and a share of a pass over them."""

import pickle
import secrets
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from distributed import WorkerPlugin, get_worker

from drodsl.base.cluster.process import working
from drodsl.base.cluster.shelf import Shelf
from drodsl.base.diagnostics import DroError, error

PREFIX = "drodsl-piece-"
_FAULTS = (DroError, OSError, MemoryError)


@dataclass(frozen=True, eq=False)
class Step:
    """How each part's value comes from an earlier one. One with a name is kept, and the last has none."""

    earlier: "Step | None"
    call: bytes  # the pickled work and its arguments
    name: str | None = None


class Share(NamedTuple):
    """What one task of a pass does."""

    step: Step
    parts: Sequence[tuple[str, int]]  # the key of a piece, and a number within it
    unused: Sequence[str]  # the steps whose files can go


class Sweeper(WorkerPlugin):  # type: ignore[misc]
    """Deletes a piece's files when Dask forgets its task, as it does when the client lets go or dies."""

    name, idempotent = "drodsl-sweeper", True

    def setup(self, worker: Any) -> None:
        self.folder, self._deleting = Path(worker.local_directory), ThreadPoolExecutor(1)

    def teardown(self, worker: Any) -> None:
        """Dask then deletes the whole folder, and would log each file that went meanwhile."""
        self._deleting.shutdown(cancel_futures=True)

    def transition(self, key: object, start: str, finish: str, **_: object) -> None:
        if finish == "forgotten" and isinstance(key, str) and key.startswith(PREFIX):
            # In a thread, since the worker answers nobody while it is in here. That may have been shut down.
            with suppress(OSError, RuntimeError):
                gone = (self.folder / key).rename(self.folder / f"{key}-{secrets.token_hex(4)}")
                self._deleting.submit(shutil.rmtree, gone, ignore_errors=True)


@working()
def keep(read: bytes, *sources: object) -> tuple[str, int] | DroError:
    """Shelves each value that is read from the sources. Returns this worker's address, and their count."""
    worker, count = get_worker(), 0
    reader: Callable[..., Iterable[object]] = pickle.loads(read)
    shelf = Shelf(Path(worker.local_directory, worker.get_current_task()))
    try:
        shelf.folder.mkdir(exist_ok=True)
        for value in reader(*sources):
            shelf.put(str(count), value)
            count += 1
    except _FAULTS as cause:
        return _fault(cause)
    return worker.address, count


@working()
def run(sent: bytes) -> bytes:
    """Returns this worker's address, the results for the parts that it has, and the bytes that it opened."""
    worker, share, opened = get_worker(), pickle.loads(sent), 0
    task = worker.state.tasks[worker.get_current_task()]
    results: dict[tuple[str, int], bytes | DroError] = {}
    calls: dict[Step, Any] = {}

    def value(step: Step | None, shelf: Shelf, number: int) -> object:
        if step is None:
            return shelf.get(str(number))
        name = f"{number}.{step.name}"
        if step.name and shelf.has(name):
            return shelf.get(name)
        work, given, named = calls.get(step) or calls.setdefault(step, pickle.loads(step.call))
        made = work(value(step.earlier, shelf, number), *given, **named)
        if not step.name:
            return made
        shelf.put(name, made)
        return shelf.get(name)

    for key, number in share.parts:
        shelf = Shelf(Path(worker.local_directory, key))
        if task.state == "cancelled" or not shelf.has(str(number)):
            continue
        try:
            for name in share.unused:
                (shelf.folder / f"{number}.{name}").unlink(missing_ok=True)
            # Pickled at once, since a result may be a view that would keep the file mapped.
            results[key, number] = pickle.dumps(value(share.step, shelf, number))
        except _FAULTS as cause:
            results[key, number] = _fault(cause)
            break
        opened += shelf.mapped_bytes
    return pickle.dumps((worker.address, results, opened))


def _fault(cause: Exception) -> DroError:
    """It is returned, since the worker would log one that is raised."""
    if isinstance(cause, DroError):
        return cause.with_traceback(None)
    worker = get_worker()
    message = f"the worker at {worker.address} cannot go on: {str(cause) or 'it is out of memory'}"
    help = f"it keeps its share of the table in {worker.local_directory}, which needs room for it"
    return error("cluster", message, help=help)
