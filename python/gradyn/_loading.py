"""What models and functions share in being loaded: the source, the options and the library's notices."""

import contextlib
import logging
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _header
from ._errors import ArgumentError, FileError
from ._library import call, from_c, to_c

PathName = str | os.PathLike[str]
Origin = PathName | bytes | bytearray | memoryview

_log = logging.getLogger("gradyn")
# How protobuf writes an entry with the key "location", up to the length of its value.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class Source(NamedTuple):
    """A file's content. It is kept, so that a later load gets the same model whatever became of the file.

    The library reads external data only by path. For such a model, `stamps` has the size and time of its file
    and then of each file of data, and a later load is refused if one has changed.
    """

    name: str
    content: bytes
    stamps: dict[str, tuple[int, int] | None]

    @staticmethod
    def read(origin: Origin) -> "Source":
        if isinstance(origin, bytes | bytearray | memoryview):
            return Source("<bytes>", bytes(origin), {})
        if not isinstance(origin, str | os.PathLike):
            raise TypeError(f"the model must be a path or bytes, not {type(origin).__name__}")
        content, path = Path(origin).read_bytes(), Path(origin).absolute()
        data = {os.fsdecode(location) for location in _locations(content)}
        files = [str(path), *(str(path.parent / name) for name in sorted(data))] if data else []
        return Source(os.fspath(origin), content, {file: _stamp(file) for file in files})

    def load(self, kind: str, *arguments: object) -> None:
        """Calls gradyn_KIND_load_bytes or gradyn_KIND_load."""
        if not self.stamps:
            call(
                f"{kind}_load_bytes", to_c("the path", self.name), self.content, len(self.content), *arguments
            )
            return
        for file, stamp in self.stamps.items():
            if _stamp(file) != stamp:
                raise FileError(f"{file} has changed or gone since the model was first loaded")
        call(f"{kind}_load", os.fsencode(next(iter(self.stamps))), *arguments)


def _locations(content: bytes) -> Iterator[bytes]:
    """The files that tensors name. Metadata under the same key only costs a stamp."""
    for found in _LOCATION.finditer(content):
        length = sum((byte & 127) << 7 * place for place, byte in enumerate(found[1]))
        yield content[found.end() : found.end() + length]


class Notices:
    """Logs the library's progress, and holds its warnings until its call returns, when they may raise."""

    def __init__(self) -> None:
        held: list[str] = []

        def notify(_context: object, notice: int, text: bytes) -> None:
            if notice == _header.WARNING:
                held.append(from_c(text))
            else:
                _log.info("%s", from_c(text))

        self._held = held
        self.callback = _header.Notify(notify)

    @contextlib.contextmanager
    def relayed(self) -> Iterator[None]:
        try:
            yield
        finally:
            while self._held:
                warnings.warn(self._held.pop(0), RuntimeWarning, stacklevel=5)


def interruptibly(load: Callable[[], None]) -> None:
    """Lets a signal's exception end the wait for a compile, which then finishes by itself.

    On the main thread it would be raised within the callback for notices, where ctypes discards it.
    """
    if threading.current_thread() is not threading.main_thread():
        load()
        return
    raised: list[Exception] = []
    done = threading.Event()

    def work() -> None:
        try:
            load()
        except Exception as error:
            raised.append(error)
        finally:
            done.set()

    thread = threading.Thread(target=work, name="gradyn load")
    thread.start()
    done.wait()  # An interrupted join would take the thread for ended, and the exit would not wait for it.
    thread.join()
    if raised:
        raise raised.pop()


def _precision(value: Any) -> int:
    name = np.dtype(value).name if isinstance(value, np.dtype) or value in (np.float32, np.float64) else value
    if name not in _header.PRECISIONS:
        raise ArgumentError(f"precision must be 'float32' or 'float64', not {value!r}")
    return _header.PRECISIONS.index(name)


def options(
    notices: Notices,
    device: str,
    precision: str,
    cache: PathName | None,
    exact: bool = False,
    hessians: bool = False,
    halo: bool = False,
) -> _header.Options:
    return _header.Options(
        device=to_c("device", device),
        precision=_precision(precision),
        cache=None if cache is None else to_c("cache", os.fspath(cache)),
        notify=notices.callback,
        exact=bool(exact),
        hessians=bool(hessians),
        halo=bool(halo),
    )
