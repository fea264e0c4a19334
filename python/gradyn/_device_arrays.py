"""torch and CuPy arrays on a GPU: their addresses through DLPack, their stream, and new ones beside them."""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ._arrays import Shape, check_shape, on_device
from ._errors import ArgumentError

_DEVICE_KINDS = {2: "cuda", 10: "hip", 13: "cuda"}  # DLPack's numbers; 13 is managed memory.
_TYPE_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_NO_SYNCHRONISATION = -1  # The work goes on the producer's own stream.


class DLTensor(ctypes.Structure):
    """The start of what a capsule named "dltensor" points at."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("type_kind", ctypes.c_uint8),
        ("type_bits", ctypes.c_uint8),
        ("type_lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensor_in(capsule: object) -> DLTensor:
    """A view, which lasts as long as the capsule."""
    tensor: DLTensor = _capsule_pointer(capsule, b"dltensor").contents
    return tensor


def _check_place(name: str, array: Any, device: str) -> None:
    if not on_device(array):
        raise TypeError(f"{name} must be on {device}, as the positions are, not in the host's memory")
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"{name} must be a torch or CuPy array, not {type(array).__name__}")
    kind, number = array.__dlpack_device__()
    place = f"{_DEVICE_KINDS[kind]}:{number}" if kind in _DEVICE_KINDS else "another kind of device"
    if place != device:
        raise ArgumentError(f"{name} is on {place}, but the model was loaded for {device}")


def _is_row_major(tensor: DLTensor) -> bool:
    extents = tensor.shape[: tensor.rank]
    if not tensor.strides or 0 in extents:
        return True
    step = 1
    for axis in reversed(range(tensor.rank)):
        if extents[axis] != 1 and tensor.strides[axis] != step:
            return False
        step *= extents[axis]
    return True


@dataclass(frozen=True)
class Memory:
    """The GPU of one call, as the caller's array library sees it."""

    device: str
    stream: int
    empty: Callable[[tuple[int, ...]], Any]
    """Makes an array of float64."""

    def address(self, name: str, array: Any, dtype: str, shape: Shape) -> int:
        """Nothing is converted, since that would be a hidden copy. The caller must keep the array."""
        _check_place(name, array, self.device)
        if getattr(array, "requires_grad", False):
            raise TypeError(f"{name} requires gradients, which gradyn does not pass on: use detach()")
        capsule = array.__dlpack__(stream=_NO_SYNCHRONISATION)
        tensor = tensor_in(capsule)
        found = f"{_TYPE_KINDS.get(tensor.type_kind, 'other')}{tensor.type_bits}"
        if found != dtype or tensor.type_lanes != 1:
            raise TypeError(f"on a device, {name} must hold {dtype}, not {found}")
        check_shape(name, tuple(tensor.shape[: tensor.rank]), shape)
        start: int = (tensor.data or 0) + tensor.byte_offset
        if not _is_row_major(tensor) or start % (tensor.type_bits // 8):
            raise ArgumentError(f"on a device, {name} must be contiguous, row-major and aligned")
        return start


@contextlib.contextmanager
def beside(positions: Any, device: str) -> Iterator[Memory]:
    """Makes the GPU of `positions`, which must be `device`, the current one of their library."""
    _check_place("positions", positions, device)
    number = positions.__dlpack_device__()[1]
    # An array's library has been imported already.
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(positions, torch.Tensor):
        with torch.cuda.device(number):
            stream = torch.cuda.current_stream().cuda_stream
            yield Memory(device, stream, lambda shape: positions.new_empty(shape, dtype=torch.float64))
    elif cupy and isinstance(positions, cupy.ndarray):
        with cupy.cuda.Device(number):
            yield Memory(
                device, cupy.cuda.get_current_stream().ptr, lambda shape: cupy.empty(shape, "float64")
            )
    else:
        raise TypeError(
            f"on a device, positions must be a torch or CuPy array, not {type(positions).__name__}"
        )
