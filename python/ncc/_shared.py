"""Writable host copies of the parameters that a GPU holds, which behave as the CPU's live views."""

import zlib
from collections.abc import Callable, Container, Iterable
from typing import Any

from numpy.typing import NDArray


class SharedArrays:
    """A caller's writes reach the device before it reads them, and the device's writes come back."""

    def __init__(self) -> None:
        self._arrays: dict[str, NDArray[Any]] = {}
        #: Of each array when it last equalled the device's tensor.
        self._digests: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def receive(self, name: str, value: NDArray[Any]) -> None:
        """Takes the value that the device has."""
        if name in self._arrays:
            self._arrays[name][...] = value
        else:
            self._arrays[name] = value.copy()
        self._digests[name] = zlib.crc32(self._arrays[name].data)

    def send(
        self,
        names: Iterable[str],
        upload: Callable[[str, NDArray[Any]], None],
        skipped: Container[str] = (),
    ) -> None:
        """Uploads those of `names` that the caller has written to."""
        for name in names:
            if name not in self._arrays or name in skipped:
                continue
            digest = zlib.crc32(self._arrays[name].data)
            if digest != self._digests[name]:
                upload(name, self._arrays[name])
                self._digests[name] = digest
