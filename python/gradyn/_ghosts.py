"""The ghosts of a pair list, and the caller's functions that exchange their rows."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _header


@dataclass(frozen=True)
class Ghosts:
    """The atoms from `owned` on belong to other ranks, or are images. gradyn.h gives the rules.

    `share(values)` copies each owner's row to its ghosts. `collect(values, maximum)` adds each ghost's row
    into its owner's, or keeps the larger. Both change `values`, [atoms, width], in place. Without them the
    ghosts are a halo.
    """

    owned: int
    share: Callable[[NDArray[Any]], object] | None = None
    collect: Callable[[NDArray[Any], bool], object] | None = None


@contextlib.contextmanager
def exchange(ghosts: Ghosts, atoms: int, precision: str) -> Iterator[_header.Ghosts]:
    """The struct for one call. An exception in either function ends the call, and is raised after it."""
    raised: list[BaseException] = []

    def relay(function: Callable[..., object], start: int | None, width: int, *rest: bool) -> int:
        try:
            # A copy, since the caller may keep it for longer than the library keeps its own.
            values = np.empty((atoms, width), precision)
            home, size = values.ctypes.data, values.nbytes
            ctypes.memmove(home, start or home, size)
            function(values[...], *rest)
            ctypes.memmove(start or home, home, size)
        except BaseException as error:
            raised.append(error)
        return len(raised)

    struct = _header.Ghosts(owned=_arrays.count("owned", ghosts.owned))
    share, collect = ghosts.share, ghosts.collect
    if share:
        struct.share = _header.Share(lambda _, start, width: relay(share, start, width))
    if collect:
        struct.collect = _header.Collect(
            lambda _, start, width, most: relay(collect, start, width, bool(most))
        )
    try:
        yield struct
    finally:
        if raised:
            raise raised.pop() from None
