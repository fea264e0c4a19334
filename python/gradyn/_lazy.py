"""What functions, kernels and descriptors share: an object of the library that compiles in its calls."""

from abc import ABC, abstractmethod
from typing import Any

from . import _loading
from ._handles import Closable, Handle


class Lazy(Closable, ABC):
    """Made from a state that can be pickled, and made again after a fork."""

    def __getstate__(self) -> dict[str, Any]:
        return self._state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state, self._notices = state, _loading.Notices()
        self._options = _loading.options(self._notices, **state["options"])
        with self._notices.relayed():
            self._handle = self._load()
        self._describe()

    @abstractmethod
    def _load(self) -> Handle:
        """Creates the library's object."""

    @abstractmethod
    def _describe(self) -> None:
        """Sets the public attributes."""

    def _current(self) -> Handle:
        return self._open(self._state["options"]["device"], lambda _: self._load())

    def _call(self, name: str, *arguments: object) -> None:
        with self._notices.relayed():
            self._current().call(name, *arguments)
