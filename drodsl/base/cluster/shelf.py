"""Values in files, whose arrays are mapped into memory only while they are in use.

So a worker holds more than its memory, and the system decides what to cache. Dask's own spilling would
write every part out again in each pass.
"""

import mmap
import pickle
import secrets
from pathlib import Path
from typing import Any

import numpy as np

_ALIGNMENT = 64  # bytes, for vector instructions
_LENGTH_BYTES = 8


class Shelf:
    """A folder. A file has the arrays' bytes, then the pickle of the rest, then the length of that pickle."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._mapped: dict[str, memoryview] = {}

    @property
    def mapped_bytes(self) -> int:
        return sum(map(len, self._mapped.values()))

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def get(self, name: str) -> Any:
        """The value stored under that name. Its arrays are read-only."""
        content = self._map(name)
        length = int.from_bytes(content[-_LENGTH_BYTES:])
        rest, places = pickle.loads(content[-_LENGTH_BYTES - length : -_LENGTH_BYTES])
        return pickle.loads(rest, buffers=[self._map(file)[at : at + size] for file, at, size in places])

    def put(self, name: str, value: object) -> None:
        """An array that was got from this shelf is not written again, so its file must be kept as long."""
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        draft, places = self.folder / secrets.token_hex(8), []
        with draft.open("xb") as file:
            for content in (buffer.raw() for buffer in buffers):
                if (place := self._place_of(content)) is None:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    place = name, file.tell(), len(content)
                    file.write(content)
                places.append(place)
            file.write(file.write(pickle.dumps((rest, places))).to_bytes(_LENGTH_BYTES))
        draft.replace(self.folder / name)

    def _map(self, name: str) -> memoryview:
        if name not in self._mapped:
            with (self.folder / name).open("rb") as file:
                self._mapped[name] = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return self._mapped[name]

    def _place_of(self, content: memoryview) -> tuple[str, int, int] | None:
        for name, mapped in self._mapped.items():
            if 0 <= (start := _address(content) - _address(mapped)) <= len(mapped) - len(content):
                return name, start, len(content)
        return None


def _address(content: memoryview) -> int:
    return int(np.frombuffer(content, np.uint8).ctypes.data)
