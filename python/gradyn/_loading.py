"""What models and functions share in being loaded: the source, the options and the library's notices."""

import contextlib
import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import _header
from ._errors import ArgumentError
from ._library import from_c, to_c

PathName = str | os.PathLike[str]
Origin = PathName | bytes | bytearray | memoryview

_log = logging.getLogger("gradyn")


@dataclass(frozen=True)
class Source:
    """A file's content. It is kept, so that a later load gets the same model whatever became of the file."""

    name: str
    content: bytes = field(repr=False)

    @staticmethod
    def read(origin: Origin) -> "Source":
        if isinstance(origin, bytes | bytearray | memoryview):
            return Source("<bytes>", bytes(origin))
        if not isinstance(origin, str | os.PathLike):
            raise TypeError(f"the model must be a path or bytes, not {type(origin).__name__}")
        return Source(os.fspath(origin), Path(origin).read_bytes())

    def arguments(self) -> tuple[bytes, bytes, int]:
        return to_c("the path", self.name), self.content, len(self.content)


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
