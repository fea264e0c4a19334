"""Export any PyTorch function of the contract's inputs."""

import contextlib
import inspect
import io
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from ase import Atoms

from ._compare import Report
from ._contract import DOMAINS, Contract, Inputs, check_energies
from ._errors import ExportError, root_cause
from ._reference import Reals, Reference, from_calculator, from_gradient
from ._verify import Verifier, check_destination, check_precision

ADVICE = "Write x.shape[0] for len(x), and pass no size or value through int(), item(), NumPy or an if."
SCRIPT_OPSET = 18
INTEGERS = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
REALS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


def export_torch(
    model: Callable[..., torch.Tensor],
    path: str | os.PathLike[str],
    *,
    cutoff: float,
    elements: Iterable[int | str],
    triplet_cutoff: float | None = None,
    precision: str = "float32",
    description: str = "",
    calculator: Any = None,
    structures: Iterable[Atoms] = (),
    dynamo: bool = True,
    quiet: bool = False,
) -> Report:
    """Write a module or function that maps the contract's inputs, by name, to per-atom energies.

    gradyn runs the graph in `precision`, on samples and on `structures`. It must agree with the ASE
    `calculator`, or else with the model under autograd. If not, ExportError is raised and `path` is left as
    it was. The errors are printed to standard error unless `quiet`. `dynamo=False` picks PyTorch's older
    exporter. The model is left as it was.
    """
    target = check_destination(path)
    check_precision(precision)
    contract = contract_of(model, cutoff, elements, triplet_cutoff)
    reference = (
        autograd_reference(model, contract) if calculator is None else from_calculator(calculator, cutoff)
    )
    verifier = Verifier.prepare(contract, reference, precision, structures)
    graph, advice = trace(model, contract, precision, dynamo)
    report = verifier.publish(graph, target, description, advice)
    if not quiet:
        print(report, file=sys.stderr)
    return report


def contract_of(
    model: Callable[..., Any], cutoff: float, elements: Iterable[int | str], triplet_cutoff: float | None
) -> Contract:
    function = model.forward if isinstance(model, torch.nn.Module) else model
    return Contract.of(function, cutoff, elements, triplet_cutoff)


@contextlib.contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def sum_rows(values: torch.Tensor, index: torch.Tensor, rows: int) -> torch.Tensor:
    """Add each row of a matrix into the row that `index` names, of a new matrix."""
    zeros = values.new_zeros(rows, values.shape[1])
    return zeros.scatter_add(0, index[:, None].expand_as(values), values)


class Energies(torch.nn.Module):
    """A model that takes its inputs in order. It is to be called within `converted`."""

    def __init__(self, model: Callable[..., torch.Tensor], contract: Contract, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.names, self.dtype = model, contract.names, dtype

    @contextlib.contextmanager
    def converted(self) -> Iterator[None]:
        """Put the model on the CPU, in `dtype` and in evaluation mode, and then back as it was.

        A copy would not do: lambdas would keep the old weights, and e3nn scripts its modules when copied.
        """
        with contextlib.ExitStack() as stack:
            stack.enter_context(default_dtype(self.dtype))
            for part in self.modules():
                stack.callback(setattr, part, "training", part.training)
                part.training = False
                for store in (part._parameters, part._buffers):
                    for name, tensor in [item for item in store.items() if item[1] is not None]:
                        stack.callback(store.__setitem__, name, tensor)
                        store[name] = self._convert(tensor)
            yield

    def _convert(self, tensor: torch.Tensor) -> torch.Tensor:
        plain = tensor.detach().to("cpu", self.dtype if tensor.is_floating_point() else None)
        return torch.nn.Parameter(plain, False) if isinstance(tensor, torch.nn.Parameter) else plain

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))

    def arguments(self, inputs: Inputs) -> tuple[torch.Tensor, ...]:
        types = {"vectors": self.dtype}
        return tuple(torch.tensor(inputs[name], dtype=types.get(name)) for name in self.names)


def runnable(model: Callable[..., torch.Tensor], contract: Contract, precision: str) -> Energies:
    """Return the model in `precision`, or in the other one if it holds tensors that cannot be converted."""
    inputs = contract.inputs(contract.traced_sample())
    errors = []
    for name in (precision, {"float32": "float64", "float64": "float32"}[precision]):
        try:
            module = Energies(model, contract, getattr(torch, name))
            with module.converted():
                energies = module(*module.arguments(inputs))
        except Exception as error:  # The model is foreign code.
            errors.append(error)
        else:
            check_energies(
                tuple(energies.shape) if torch.is_tensor(energies) else None, len(inputs["numbers"])
            )
            return module
    raise ExportError(f"the model fails on a sample: {root_cause(errors[0])}") from errors[0]


def autograd_reference(model: Callable[..., torch.Tensor], contract: Contract) -> Reference:
    module = runnable(model, contract, "float64")

    def differentiate(inputs: Inputs) -> tuple[Reals, Reals]:
        arguments = module.arguments(inputs)
        vectors = arguments[contract.names.index("vectors")].requires_grad_()
        with torch.enable_grad(), module.converted():
            energies = module(*arguments)
            # The second term gives a gradient even where there are no pairs.
            (slopes,) = torch.autograd.grad(energies.sum() + 0 * vectors.sum(), vectors)
        return energies.detach().double().numpy(), slopes.double().numpy()

    return from_gradient(contract, differentiate)


class _Escapes(torch.overrides.TorchFunctionMode):
    """Records the lines at which a tensor's size or value becomes a Python number."""

    def __init__(self, counts: set[int]) -> None:
        super().__init__()
        self.counts = counts
        self.places: dict[str, None] = {}

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        is_count = name == "__len__" and args[0].shape[:1] in [(count,) for count in self.counts]
        if is_count or name in ("__bool__", "__float__", "__index__", "__int__", "item", "numpy", "tolist"):
            library = Path(inspect.getfile(torch)).parent
            callers = traceback.extract_stack()[:-1]
            frame = next(frame for frame in reversed(callers) if library not in Path(frame.filename).parents)
            self.places[f"{frame.filename}:{frame.lineno}: {frame.line}"] = None
        return function(*args, **(kwargs or {}))


def trace(
    model: Callable[..., torch.Tensor], contract: Contract, precision: str, dynamo: bool
) -> tuple[onnx.ModelProto, str]:
    """Return the model's graph, and what to tell the user should a size turn out to be baked in."""
    module = runnable(model, contract, precision)
    arguments = module.arguments(contract.inputs(contract.traced_sample()))
    with module.converted():
        with _Escapes({len(argument) for argument in arguments}) as escapes:
            module(*arguments)
        suspects = ["Likely causes:", *list(escapes.places)[:5]] if escapes.places else []
        advice = "\n  ".join([" ".join([ADVICE, *suspects[:1]]), *suspects[1:]])
        try:
            # opt_einsum orders a contraction by the traced sizes, which would fix them.
            with _hushed(), torch.backends.opt_einsum.flags(enabled=False):
                return (_trace_dynamo if dynamo else _trace_script)(module, arguments), advice
        except ImportError:
            raise
        except Exception as error:  # The tracers' errors share no narrower base.
            raise ExportError(f"PyTorch cannot export the model: {root_cause(error)}\n{advice}") from error


def _trace_dynamo(module: Energies, arguments: tuple[torch.Tensor, ...]) -> onnx.ModelProto:
    sizes = {domain: torch.export.Dim(domain) for domain in DOMAINS.values()}
    program = torch.onnx.export(
        module,
        arguments,
        input_names=list(module.names),
        output_names=["energies"],
        dynamic_shapes=(tuple({0: sizes[DOMAINS[name]]} for name in module.names),),
        dynamo=True,
        external_data=False,
        verbose=False,
    )
    return _with_real_bases(program.model_proto)


def _with_real_bases(model: onnx.ModelProto) -> onnx.ModelProto:
    """Cast an integer that is raised to a real power. That power is real in PyTorch, and whole in ONNX."""
    graph = model.graph
    types = {each.name: each.type.tensor_type.elem_type for each in (*graph.input, *graph.value_info)}
    types.update({each.name: each.data_type for each in graph.initializer})
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "Pow":
            continue
        base, exponent = (types.get(name) for name in node.input)
        if base in INTEGERS and exponent in REALS:
            cast = onnx.helper.make_node("Cast", [node.input[0]], [f"{node.output[0]}/base"], to=exponent)
            node.input[0] = cast.output[0]
            graph.node.insert(place, cast)
            graph.ClearField("value_info")  # It gives the power's users the base's type.
    return model


def _trace_script(module: Energies, arguments: tuple[torch.Tensor, ...]) -> onnx.ModelProto:
    content = io.BytesIO()
    torch.onnx.export(
        module,
        arguments,
        content,
        input_names=list(module.names),
        output_names=["energies"],
        dynamic_axes={"energies": {0: "atoms"}, **{name: {0: DOMAINS[name]} for name in module.names}},
        dynamo=False,
        opset_version=SCRIPT_OPSET,
    )
    return onnx.load_from_string(content.getvalue())


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """Silence the tracers, whose warnings concern their own workings. Verification judges the result."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
