"""Export a model as an ONNX file for gradyn, and verify it against the model's own calculator."""

import argparse
import contextlib
import dataclasses
import importlib
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import Error
from ._errors import ExportError, root_cause

if TYPE_CHECKING:
    from ._family import Loaded

SOURCES = {
    "mace": "a model saved by MACE",
    "sevennet": "a checkpoint, or a name such as 7net-0, 7net-l3i5 or 7net-mf-0",
    "chgnet": "a checkpoint, or 0.3.0, 0.2.0 or r2scan",
    "ani": "a whole saved model, or ani1x, ani1ccx, ani2x or ani2xr",
}
# The option by which each family picks one of a checkpoint's potentials.
CHOICES: dict[str, tuple[str, type, str]] = {
    "mace": ("head", str, "which head, of several"),
    "sevennet": ("modal", str, "which modality, of several"),
    "ani": ("member", int, "one member of the ensemble, from 0, in place of the mean"),
}
SEEDED = {"mace": ["mp-0", "mpa-0", "off"], "ani": ["ani2x"]}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m gradyn.export", description=__doc__)
    families = parser.add_subparsers(dest="family", required=True)
    for family, sources in SOURCES.items():
        sub = families.add_parser(family, help=sources, epilog="Loading a checkpoint runs its code.")
        sub.set_defaults(seeded=None, save_checkpoint=None)
        if family in SEEDED:
            _add_seeded(sub, sources, SEEDED[family])
        else:
            sub.add_argument("model", help=sources)
        action = sub.add_mutually_exclusive_group(required=True)
        action.add_argument("-o", "--output", type=Path, metavar="FILE", help="the ONNX file to write")
        action.add_argument("--check", type=Path, metavar="FILE", help="only verify a file exported earlier")
        sub.add_argument("--precision", choices=["float32", "float64"], default="float32")
        sub.add_argument("--structures", type=Path, metavar="FILE", help="verify on these frames too")
        sub.add_argument("--device", help="gradyn's device for --check (default cpu)")
        if family in CHOICES:
            name, kind, text = CHOICES[family]
            sub.add_argument(f"--{name}", type=kind, help=text)
    return parser


def _add_seeded(parser: argparse.ArgumentParser, sources: str, names: list[str]) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("model", nargs="?", help=sources)
    source.add_argument(
        "--seeded",
        nargs="?",
        const=names[0],
        choices=names,
        help="a published architecture, with seeded weights",
    )
    parser.add_argument("--seed", type=int, default=0, help="for --seeded (default 0)")
    parser.add_argument("--save-checkpoint", type=Path, metavar="FILE", help="also save the PyTorch model")


def load(given: argparse.Namespace) -> "Loaded":
    family = importlib.import_module(f"{__package__}.{given.family}")
    names = CHOICES.get(given.family, ())[:1]
    options = {name: getattr(given, name) for name in names}
    source = given.model
    if given.seeded and given.family == "mace":
        from ._mace_seeded import build_seeded

        source = build_seeded(given.seeded, given.seed)
    elif given.seeded:
        source = family.build_seeded(given.seed)
    model: Loaded = family.load(source, **options)
    if not given.seeded:
        return model
    origin = f"the {given.seeded} architecture with seeded weights (seed {given.seed})"
    return dataclasses.replace(model, description=f"{model.description}: {origin}")


def read_structures(path: Path | None) -> list[Any]:
    import ase.io

    try:
        frames = list(ase.io.read(path, ":", do_not_split_by_at_sign=True)) if path else []
    except Exception as error:  # ASE's readers raise anything.
        raise ExportError(f"{path}: ASE cannot read it: {root_cause(error)}") from error
    if path and not frames:
        raise ExportError(f"{path}: holds no structure")
    return frames


def check_paths(given: argparse.Namespace) -> None:
    from ._verify import check_destination

    seen = [Path(path).resolve() for path in (given.model, given.structures, given.check) if path]
    for path in filter(None, (given.output, given.save_checkpoint)):
        if check_destination(path).resolve() in seen:
            raise ExportError(f"{path}: is named twice, and would be overwritten")
        seen.append(path.resolve())


def run(given: argparse.Namespace) -> tuple[str, int]:
    """Return what to print, and the exit status."""
    import torch

    from ._family import check_family, export_family

    check_paths(given)
    structures = read_structures(given.structures)
    model = load(given)
    if given.check:
        report = check_family(model, given.check, given.precision, structures, given.device or "cpu")
        return str(report), int(bool(report.failures))
    print(f"Tracing and verifying {model.description}; a large model takes minutes.", flush=True)
    report = export_family(model, given.output, precision=given.precision, structures=structures, quiet=True)
    if given.save_checkpoint:
        torch.save(model.original, given.save_checkpoint)
    return f"{report}\nwrote {given.output}", 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    given = parser.parse_args(arguments)
    if given.device and not given.check:
        parser.error("--device needs --check")
    try:
        # The packages chatter on standard output, which is for results.
        with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
            for category in (UserWarning, DeprecationWarning, FutureWarning):
                warnings.simplefilter("ignore", category)
            text, status = run(given)
    except ModuleNotFoundError as error:
        print(f"gradyn.export: {error}; pip install 'gradyn[{given.family}]'", file=sys.stderr)
        return 1
    except (Error, OSError) as error:
        print(f"gradyn.export: {error}", file=sys.stderr)
        return 1
    print(text)
    return status


if __name__ == "__main__":
    sys.exit(main())
