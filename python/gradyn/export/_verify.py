"""Run a graph in gradyn beside its original, and write it only if they agree."""

import contextlib
import dataclasses
import functools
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

from .. import Error, Evaluator, Model, NotFiniteError
from ._compare import LIMITS, Report, Results, compare
from ._contract import Contract
from ._errors import ExportError, root_cause
from ._reference import Reference

WITHOUT_TABLES = "The errors below are those without tables, as gradyn runs with --exact."


@dataclass(frozen=True)
class Traced:
    """A tracer's graph, and the initializers in it that training may change."""

    model: onnx.ModelProto
    parameters: tuple[str, ...] = ()


def complete(traced: Traced, contract: Contract, description: str, advice: str) -> bytes:
    """Return the content of the file: the graph with its metadata, and without the tracer's notes."""
    model = traced.model
    _refuse_fixed_inputs(model, contract, advice)
    _strip_provenance(model)
    model.doc_string = description
    marked = {"parameters": ",".join(traced.parameters)} if traced.parameters else {}
    onnx.helper.set_model_props(model, contract.metadata() | marked)
    return bytes(model.SerializeToString())


@dataclass(frozen=True)
class Verifier:
    """Holds the original's results, which are found first since they are quick and may fail."""

    contract: Contract
    reference: Reference
    precision: str
    frames: dict[str, tuple[Atoms, Results]]
    notes: tuple[str, ...]
    further: tuple[str, ...]  # The outputs besides the energies.

    @staticmethod
    def prepare(
        contract: Contract,
        reference: Reference,
        precision: str,
        structures: Iterable[Atoms],
        further: Sequence[str] = (),
    ) -> "Verifier":
        check_precision(precision)
        given = [structures] if isinstance(structures, Atoms) else list(structures)
        named = [(atoms.info["name"], atoms) for atoms in contract.all_samples()]
        named += [
            (f"frame {index} {atoms.info.get('name', '')}".strip(), atoms)
            for index, atoms in enumerate(given)
        ]
        frames, notes, foreign = {}, [], []
        for name, atoms in named:
            if unknown := set(atoms.numbers.tolist()) - set(contract.elements):
                foreign.append(unknown)
            elif len(atoms) and (objection := contract.objection(atoms)):
                notes.append(f"Left out {name}: {objection}.")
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
        return Verifier(contract, reference, precision, frames, tuple(notes), tuple(further))

    def check(self, source: bytes | Path, device: str = "cpu") -> Report:
        """Compare a model that exists already."""
        return self._run(source, device)

    def publish(self, graph: Traced, path: Path, description: str, advice: str) -> Report:
        """Complete a traced graph, verify it and write it. `advice` says what may have fixed a count."""
        return self.publish_content(complete(graph, self.contract, description, advice), path, advice)

    def publish_content(self, content: bytes, path: Path, advice: str) -> Report:
        """The same for a finished file."""
        try:
            report = self._run(content, "cpu")
            if report.failures:
                raise ExportError(f"{report}\n{self._explain(content, report, advice)}")
        except ExportError:
            raise
        except Error as error:
            reason = str(error).removeprefix("<bytes>: ")
            reason += f"\n{advice}" if "baked in" in reason else ""
            raise ExportError(f"gradyn cannot run the graph: {reason}") from error
        with _replacing(path) as partial:
            partial.write_bytes(content)
        return report

    def _run(self, source: bytes | Path, device: str) -> Report:
        """Verify the energy alone, as most users compile it, and then the further outputs.

        Those are compiled without tables, which would take long to fill again for many elements.
        """
        structures, references = zip(*self.frames.values(), strict=True)
        results = self._evaluate(source, structures, device)
        exact = functools.cache(lambda: self._evaluate(source, structures, device, exact=True))
        if self.further:
            results = [more | plain for plain, more in zip(results, exact(), strict=True)]
        report = compare(list(self.frames), results, references, self.precision, self.further)
        # In a perfect crystal a whole shell has one length, so the tables' errors add up where the stresses
        # cancel. That says nothing against the graph, but the user should know of it.
        failures = report.failures
        if failures and all(each.frame in self._symmetric() and each.absolute < np.inf for each in failures):
            second = compare(list(self.frames), exact(), references, self.precision, self.further)
            if not second.failures:
                notes = [f"Over the limit with spline tables: {failure}." for failure in failures]
                return dataclasses.replace(second, notes=(*self.notes, *notes, WITHOUT_TABLES))
        return dataclasses.replace(report, notes=self.notes)

    def _symmetric(self) -> list[str]:
        return [atoms.info["name"] for atoms in self.contract.symmetric_samples()]

    def _evaluate(
        self, source: bytes | Path, structures: Iterable[Atoms], device: str, *, exact: bool = False
    ) -> list[dict[str, Any]]:
        """Run the model as users do by default, or else without tables and with its further outputs."""
        outputs = self.further if exact else ()
        with (
            Model(source, device=device, precision=self.precision, exact=exact, outputs=outputs) as model,
            Evaluator(model) as evaluator,
        ):
            return [_results(evaluator, atoms, self.contract.state(atoms), outputs) for atoms in structures]

    def _explain(self, content: bytes, report: Report, advice: str) -> str:
        """Tell a baked-in size, which spares the traced structure, from rounding and from other faults."""
        if any(failure.absolute == np.inf for failure in report.failures):
            return (
                "The graph gives NaN or infinity where the original does not. Look for a root, an angle or a "
                "division that is singular there, and for a custom backward pass, which ONNX drops."
            )
        worst = max(failure.relative / failure.limit for failure in report.failures)
        if worst < 30:
            remedy = "; if so, precision float64 will pass" if self.precision == "float32" else ""
            return f"The errors are small enough to be rounding{remedy}."
        if all(failure.frame in self._symmetric() for failure in report.failures):
            return "The graph differs only where lengths are equal or angles straight. Look for a kink there."
        traced = self.contract.traced_sample()
        results = self._evaluate(content, [traced], "cpu", exact=True)
        if compare(["traced"], results, [self.reference(traced)], self.precision, self.further).failures:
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


def _results(
    evaluator: Evaluator, atoms: Atoms, state: dict[str, Any], outputs: Sequence[str]
) -> dict[str, Any]:
    # A tracer drops an input that the model never reads.
    state = {name: value for name, value in state.items() if name in evaluator.model.inputs}
    try:
        result = evaluator.evaluate(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, **state)
    except NotFiniteError:
        return {}  # Every quantity then fails, under the structure's name.
    results = {name: getattr(result, name) for name in ("energy", "energies", "forces", "stress")}
    return results | {name: result.outputs[name] for name in outputs}


def _refuse_fixed_inputs(model: onnx.ModelProto, contract: Contract, advice: str) -> None:
    for value in model.graph.input:
        domain = contract.domain(value.name)
        if domain and (count := value.type.tensor_type.shape.dim[0].dim_value):
            raise ExportError(f"a size is baked in: the graph takes only {count} {domain}. {advice}")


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
