"""The structs and functions for models, evaluators and relaxation, and what all headers share."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

MAX_RANK = 12
PRECISIONS = ("float32", "float64")
MODES = ("forward", "reverse")
TERM_KINDS = ("model", "member", "d3")
DAMPINGS = ("bj", "zero")
METHODS = ("lbfgs", "fire")
WARNING = 1
NOTE = 2
# Each gradyn_type, by its NumPy name.
TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
}

Asked = CFUNCTYPE(c_int, c_void_p)
# It returns nothing in C. ctypes must convert a result all the same, for the sake of _callbacks.py.
Notify = CFUNCTYPE(c_int, c_void_p, c_int, c_char_p)
Share = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)
Collect = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t, c_int)


def fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


class Sized(Structure):
    """A struct that begins with its size."""

    _fields_ = fields(struct_size=c_size_t)

    def __init__(self, **values: Any) -> None:
        super().__init__(sizeof(self), **values)


class Error(Structure):
    _fields_ = fields(status=c_int, message=c_char * 1020)


class Cancel(Structure):
    _fields_ = fields(asked=Asked, context=c_void_p)


class DeviceInfo(Sized):
    _fields_ = fields(
        device=c_char_p, available=c_int, description=c_char_p, arch=c_char_p, memory_bytes=c_size_t
    )


EachDevice = CFUNCTYPE(None, c_void_p, POINTER(DeviceInfo))


class Options(Sized):
    _fields_ = fields(
        device=c_char_p,
        precision=c_int,
        exact=c_int,
        cache=c_char_p,
        notify=Notify,
        notify_context=c_void_p,
        hessians=c_int,
        halo=c_int,
        cancel=Cancel,
        outputs=c_char_p,
        memory_per_atom=c_size_t,
        python=c_char_p,
        coulomb_accuracy=c_double,
    )


class Term(Sized):
    _fields_ = fields(
        kind=c_int,
        name=c_char_p,
        bytes=c_char_p,
        size=c_size_t,
        damping=c_int,
        pair_cutoff=c_double,
        coordination_cutoff=c_double,
    )


class CheckResult(Sized):
    _fields_ = fields(
        passed=c_int, structures=c_size_t, energy_error=c_double, force_error=c_double, stress_error=c_double
    )


class CatalogueEntry(Sized):
    _fields_ = fields(
        name=c_char_p,
        description=c_char_p,
        licence=c_char_p,
        terms=c_char_p,
        source=c_char_p,
        path=c_char_p,
        present=c_int,
        family=c_char_p,
        weights=c_char_p,
        packaged=c_char_p,
        sha256=c_char_p,
        options=c_char_p,
        needs=c_char_p,
        packages=c_char_p,
    )


EachModel = CFUNCTYPE(None, c_void_p, POINTER(CatalogueEntry))


class ModelInfo(Sized):
    _fields_ = fields(
        cutoff=c_double,
        element_count=c_size_t,
        elements=POINTER(c_int32),
        device=c_char_p,
        precision=c_int,
        from_cache=c_int,
        kernel_count=c_size_t,
        product_count=c_size_t,
        table_count=c_size_t,
        triplet_cutoff=c_double,
        uses_reverse=c_int,
        is_global=c_int,
        depth=c_size_t,
        exchange_calls=c_size_t,
        exchange_width=c_size_t,
        exchange_total=c_size_t,
        port_count=c_size_t,
        max_neighbors=c_size_t,
        source_checksum=c_uint64,
        added=c_size_t,
        members=c_size_t,
        has_d3=c_int,
        has_coulomb=c_int,
        launches=c_size_t,
    )


class PortInfo(Sized):
    _fields_ = fields(
        name=c_char_p,
        is_output=c_int,
        is_computed=c_int,
        by_atom=c_int,
        rank=c_size_t,
        shape=POINTER(c_size_t),
        width=c_size_t,
        default_value=c_double,
    )


class TableInfo(Sized):
    _fields_ = fields(
        functions=c_size_t,
        intervals=c_size_t,
        bytes=c_size_t,
        start=c_double,
        value_error=c_double,
        slope_error=c_double,
        exact_intervals=c_size_t,
        by_couple=c_int,
    )


class EvaluatorOptions(Sized):
    _fields_ = fields(threads=c_int, skin=c_double, cancel=Cancel)


class Atoms(Sized):
    """gradyn_structure."""

    _fields_ = fields(
        atoms=c_size_t, numbers=c_void_p, positions=c_void_p, cell=c_double * 9, periodic=c_int * 3
    )


class PairList(Sized):
    _fields_ = fields(
        atoms=c_size_t,
        numbers=c_void_p,
        pairs=c_size_t,
        centers=c_void_p,
        neighbors=c_void_p,
        vectors=c_void_p,
        volume=c_double,
    )


class Result(Sized):
    _fields_ = fields(
        energies=c_void_p,
        forces=c_void_p,
        virials=c_void_p,
        energy=c_double,
        virial=c_double * 9,
        stress=c_double * 9,
        has_stress=c_int,
        pairs=c_size_t,
        pair_gradients=c_void_p,
    )


class Ghosts(Sized):
    _fields_ = fields(
        owned=c_size_t,
        share=Share,
        collect=Collect,
        context=c_void_p,
        reduce=Collect,
        swap=Share,
        whole=POINTER(Atoms),
        first=c_size_t,
        gather=Share,
    )


class Batch(Sized):
    _fields_ = fields(
        systems=c_size_t,
        offsets=c_void_p,
        cells=c_void_p,
        periodic=c_void_p,
        numbers=c_void_p,
        positions=c_void_p,
        on_device=c_int,
        stream=c_void_p,
    )


class BatchResult(Sized):
    _fields_ = fields(
        energies=c_void_p,
        forces=c_void_p,
        virials=c_void_p,
        energy=c_void_p,
        virial=c_void_p,
        stress=c_void_p,
        has_stress=c_void_p,
        pairs=c_void_p,
        failed_system=c_size_t,
    )


class EvaluatorInfo(Sized):
    _fields_ = fields(threads=c_int, peak_bytes=c_size_t, searches=c_size_t, context=c_void_p)


class RelaxOptions(Sized):
    _fields_ = fields(
        method=c_int, cell=c_int, pressure=c_double, fmax=c_double, evaluations=c_size_t, symprec=c_double
    )


class RelaxStart(Sized):
    _fields_ = fields(freedom=c_void_p, charge=c_void_p, spin=c_void_p)


class RelaxState(Sized):
    _fields_ = fields(
        held=c_size_t,
        has_room=c_int,
        finished=c_int,
        converged=c_int,
        error=c_char_p,
        steps=c_size_t,
        space_group=c_int,
        positions=c_void_p,
        energies=c_void_p,
        forces=c_void_p,
        cell=c_double * 9,
        stress=c_double * 9,
        has_stress=c_int,
        **dict.fromkeys(["first_energy", "energy", "enthalpy", "fmax"], c_double),
    )


HANDLE = c_void_p
BYTES = (c_char_p, c_char_p, c_size_t)  # A name, the content and its size.

PARAMETERS: dict[str, tuple[Any, ...]] = {
    "list_devices": (EachDevice, c_void_p),
    "list_models": (EachModel, c_void_p),
    "model_find": (c_char_p, POINTER(Options), c_char_p, c_size_t),
    "model_load": (c_char_p, POINTER(Options), POINTER(HANDLE)),
    "model_load_bytes": (*BYTES, POINTER(Options), POINTER(HANDLE)),
    "stablehlo_to_onnx": (*BYTES, c_void_p, c_size_t, POINTER(c_size_t)),
    "model_add": (HANDLE, POINTER(Term), POINTER(Options)),
    "model_describe": (HANDLE, POINTER(ModelInfo)),
    "model_describe_table": (HANDLE, c_size_t, POINTER(TableInfo)),
    "model_describe_port": (HANDLE, c_size_t, POINTER(PortInfo)),
    "evaluator_create": (HANDLE, POINTER(EvaluatorOptions), POINTER(HANDLE)),
    "evaluator_describe": (HANDLE, POINTER(EvaluatorInfo)),
    "evaluator_set_input": (HANDLE, c_char_p, c_size_t, c_void_p),
    "evaluator_get_output": (HANDLE, c_char_p, c_size_t, c_void_p),
    "evaluate": (HANDLE, POINTER(Atoms), POINTER(Result)),
    "evaluate_pairs": (HANDLE, POINTER(PairList), POINTER(Result)),
    "evaluate_with_ghosts": (HANDLE, POINTER(PairList), POINTER(Ghosts), POINTER(Result)),
    "evaluate_batch": (HANDLE, POINTER(Batch), POINTER(BatchResult)),
    "hessian": (HANDLE, POINTER(Atoms), c_void_p),
    "hessian_product": (HANDLE, POINTER(Atoms), c_size_t, c_void_p, c_void_p),
    "relaxer_create": (HANDLE, POINTER(EvaluatorOptions), POINTER(RelaxOptions), POINTER(HANDLE)),
    "relaxer_add": (HANDLE, POINTER(Atoms), POINTER(RelaxStart)),
    "relaxer_advance": (HANDLE,),
    "relaxer_read": (HANDLE, POINTER(RelaxState)),
    "relaxer_get_output": (HANDLE, c_char_p, c_size_t, c_void_p),
    "relaxer_drop": (HANDLE,),
}
