"""Run a graph in gradyn beside its original, and write it only if they agree."""

import contextlib
import dataclasses
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ase import Atoms
from ase.data import chemical_symbols

from .. import Error, Evaluator, Model
from ._compare import LIMITS, Report, Results, compare
from ._contract import DOMAINS, Contract
from ._errors import ExportError, root_cause
from ._reference import Reference


@dataclass(frozen=True)
class Verifier:
    """Holds the original's results, which are found first since they are quick and may fail."""

    contract: Contract
    reference: Reference
    precision: str
    frames: dict[str, tuple[Atoms, Results]]
    notes: tuple[str, ...]

    @staticmethod
    def prepare(
        contract: Contract, reference: Reference, precision: str, structures: Iterable[Atoms]
    ) -> "Verifier":
        check_precision(precision)
        given = [structures] if isinstance(structures, Atoms) else list(structures)
        named = [(atoms.info["name"], atoms) for atoms in contract.samples()]
        named += [
            (f"frame {index} {atoms.info.get('name', '')}".strip(), atoms)
            for index, atoms in enumerate(given)
        ]
        frames, notes, foreign = {}, [], []
        for name, atoms in named:
            if unknown := set(atoms.numbers.tolist()) - set(contract.elements):
                foreign.append(unknown)
            elif len(atoms) and _is_finite(expected := _ask(reference, name, atoms)):
                frames[name] = (atoms, expected)
            else:
                notes.append(f"Left out {name}: the original gives no finite result.")
        if foreign:
            symbols = ", ".join(chemical_symbols[number] for number in sorted(set().union(*foreign)))
            if len(foreign) == len(given):
                raise ExportError(f"every given structure holds an element that the model lacks: {symbols}")
            notes.append(f"Left out {len(foreign)} frames with elements that the model lacks: {symbols}.")
        if len({len(atoms) for atoms, _ in frames.values()}) < 2:
            raise ExportError(
                "\n".join([*notes, "Too few structures remain; give some that suit the model."])
            )
        return Verifier(contract, reference, precision, frames, tuple(notes))

    def check(self, source: bytes | Path, device: str = "cpu") -> Report:
        """Compare a model that exists already."""
        with Model(source, device=device, precision=self.precision) as model:
            return self._compare(model)

    def publish(self, graph: onnx.ModelProto, path: Path, description: str, advice: str) -> Report:
        """Complete a traced graph, verify it and write it. `advice` says what may have fixed a count."""
        _refuse_fixed_inputs(graph, advice)
        _strip_provenance(graph)
        graph.doc_string = description
        onnx.helper.set_model_props(graph, self.contract.metadata())
        content = graph.SerializeToString()
        try:
            with Model(content, precision=self.precision) as model:
                report = self._compare(model)
                if report.failures:
                    raise ExportError(f"{report}\n{self._explain(model, report, advice)}")
        except ExportError:
            raise
        except Error as error:
            reason = str(error).removeprefix("<bytes>: ")
            reason += f"\n{advice}" if "baked in" in reason else ""
            raise ExportError(f"gradyn cannot run the graph: {reason}") from error
        with _replacing(path) as partial:
            partial.write_bytes(content)
        return report

    def _compare(self, model: Model) -> Report:
        with Evaluator(model) as evaluator:
            results = [_evaluate(evaluator, atoms) for atoms, _ in self.frames.values()]
        references = [expected for _, expected in self.frames.values()]
        report = compare(list(self.frames), results, references, self.precision)
        return dataclasses.replace(report, notes=self.notes)

    def _explain(self, model: Model, report: Report, advice: str) -> str:
        """Tell a baked-in size, which spares the traced structure, from rounding and from other faults."""
        worst = max(failure.relative / failure.limit for failure in report.failures)
        if worst < 30:
            remedy = "; if so, precision float64 will pass" if self.precision == "float32" else ""
            return f"The errors are small enough to be rounding{remedy}."
        traced = self.contract.traced_sample()
        with Evaluator(model) as evaluator:
            result = _evaluate(evaluator, traced)
        if compare(["traced"], [result], [self.reference(traced)], self.precision).failures:
            return "The graph differs from the original even on the traced structure."
        return f"The graph is right on the traced structure, so a size is probably baked in. {advice}"


def check_precision(precision: str) -> None:
    if precision not in LIMITS:
        raise ExportError(f"precision must be 'float32' or 'float64', not {precision!r}")


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a place that cannot be written, before the minutes that an export may take."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise ExportError(f"{target}: exists and is not a plain file")
    if not (target.resolve().parent.is_dir() and os.access(target.resolve().parent, os.W_OK)):
        raise ExportError(f"{target}: its folder does not exist or cannot be written")
    return target


def _ask(reference: Reference, name: str, atoms: Atoms) -> Results:
    try:
        return reference(atoms)
    except ExportError:
        raise
    except Exception as error:  # The original is foreign code.
        raise ExportError(f"the original fails on the {name}: {root_cause(error)}") from error


def _is_finite(results: Results) -> bool:
    return all(value is None or np.isfinite(value).all() for value in results.values())


def _evaluate(evaluator: Evaluator, atoms: Atoms) -> Results:
    result = evaluator.evaluate(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc)
    return {name: getattr(result, name) for name in ("energy", "energies", "forces", "stress")}


def _refuse_fixed_inputs(model: onnx.ModelProto, advice: str) -> None:
    for value in model.graph.input:
        if value.name in DOMAINS and (count := value.type.tensor_type.shape.dim[0].dim_value):
            raise ExportError(
                f"a size is baked in: the graph takes only {count} {DOMAINS[value.name]}. {advice}"
            )


def _strip_provenance(message: Any) -> None:
    """Drop the tracer's notes at every depth. They hold stack traces, with this machine's paths."""
    for field in message.DESCRIPTOR.fields:
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            value = getattr(message, field.name)
            is_single = hasattr(value, "DESCRIPTOR")
            children: Sequence[Any] = [value] * message.HasField(field.name) if is_single else value
            for child in children:
                _strip_provenance(child)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yield a file to fill, which then takes the place of `path`, or of what that links to."""
    target = path.resolve()
    partial = target.with_name(f".gradyn-{secrets.token_hex(8)}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
