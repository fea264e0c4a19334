"""The ctypes declarations against gradyn.h, as the C compiler sees it."""

import ctypes
import os
import re
import subprocess

import gradyn
from gradyn import _errors, _header


def c_name(struct):
    words = "structure" if struct is _header.Atoms else re.sub("(?<=.)(?=[A-Z])", "_", struct.__name__)
    return f"gradyn_{words.lower()}"


STRUCTS = [
    value
    for value in vars(_header).values()
    if isinstance(value, type) and ctypes.Structure in value.__mro__[1:] and value is not _header.Sized
]
SCALARS = {
    ctypes.c_int: "int",
    ctypes.c_size_t: "size_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_double: "double",
    ctypes.c_char: "char",
}


def compile_c(lines):
    command = [
        os.environ.get("CC", "cc"),
        "-fsyntax-only",
        "-std=c11",
        f"-I{gradyn.include_path()}",
        "-xc",
        "-",
    ]
    run = subprocess.run(
        command, input="\n".join(["#include <gradyn.h>", *lines]), text=True, capture_output=True
    )
    assert run.returncode == 0, run.stderr


def claim(condition):
    return f'_Static_assert({condition}, "{condition}");'


def declarations():
    headers = [gradyn.include_path() / "gradyn.h", *(gradyn.include_path() / "gradyn").glob("*.h")]
    return re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in headers), flags=re.DOTALL)


def test_every_field_has_the_place_size_and_kind_that_c_gives_it():
    claims = []
    for struct in STRUCTS:
        name = c_name(struct)
        # A struct that states its size may have grown.
        relation = ">=" if issubclass(struct, _header.Sized) else "=="
        claims.append(claim(f"sizeof({name}) {relation} {ctypes.sizeof(struct)}"))
        for field, kind in struct._fields_:
            member, place = f"(({name} *)0)->{field}", getattr(struct, field)
            claims.append(claim(f"offsetof({name}, {field}) == {place.offset}"))
            claims.append(claim(f"sizeof {member} == {place.size}"))
            if kind in SCALARS:
                is_real = f"_Generic({member}, double: 1, default: 0)"
                claims.append(claim(f"{is_real} == {int(kind is ctypes.c_double)}"))
    assert len(STRUCTS) >= 17
    compile_c(claims)


def test_constants_are_those_of_c():
    values = {
        **{f"TYPE_{name}": number for name, number in _header.TYPES.items()},
        **{
            name: number for names in (_header.PRECISIONS, _header.MODES) for number, name in enumerate(names)
        },
        "MAX_RANK": _header.MAX_RANK,
        "WARNING": _header.WARNING,
        "NOTE": _header.NOTE,
    }
    statuses = {error: status for status, error in _errors.BY_STATUS.items()}
    values |= {
        "BAD_ARGUMENT": statuses[gradyn.ArgumentError],
        "BAD_MODEL": statuses[gradyn.ModelError],
        "BAD_STRUCTURE": statuses[gradyn.StructureError],
        "IO_ERROR": statuses[gradyn.FileError],
        "NO_MEMORY": statuses[gradyn.OutOfMemoryError],
        "COMPILER_FAILED": statuses[gradyn.CompilerError],
        "NO_DEVICE": statuses[gradyn.DeviceError],
        "NOT_FINITE": statuses[gradyn.NotFiniteError],
    }
    compile_c(claim(f"GRADYN_{name.upper()} == {value}") for name, value in values.items())
    assert f'#define GRADYN_VERSION "{gradyn.__version__}"' in declarations()


def fits(kind, parameter):
    if kind in STRUCTS:
        return re.fullmatch(rf"{c_name(kind)} \w+", parameter)
    if getattr(kind, "_type_", None) in STRUCTS:
        return re.fullmatch(rf"(const )?{c_name(kind._type_)} \*\w+", parameter)
    if kind in SCALARS:
        return re.fullmatch(rf"({SCALARS[kind]}|int32_t|gradyn_mode) \w+", parameter)
    return parameter.count("*") == (2 if kind is ctypes.POINTER(ctypes.c_void_p) else 1)


def test_every_function_has_the_parameters_that_c_gives_it():
    text = re.sub(r"\(\*each\)\(.*?\)", "*each", declarations())
    for name, kinds in _header.PARAMETERS.items():
        found = re.search(rf"gradyn_status gradyn_{name}\((.*?)\);", text, re.DOTALL)
        parameters = [parameter.strip() for parameter in found[1].split(",")]
        for kind, parameter in zip([*kinds, ctypes.POINTER(_header.Error)], parameters, strict=True):
            assert fits(kind, parameter), f"gradyn_{name}: {parameter}"
