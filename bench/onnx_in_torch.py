"""Run a small ONNX graph with PyTorch's own operators, standing in for an original that is not at hand."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.nn import functional


def gather(data: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    if index.dim() == 0:
        return data.select(axis, int(index))
    return data.index_select(axis, index.flatten()).unflatten(axis, index.shape)


def gather_nd(data: Tensor, index: Tensor, batch_dims: int = 0) -> Tensor:
    return gather(data, index[..., 0]) if index.shape[-1] == 1 else data[index.unbind(-1)]


def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **given: Any) -> Tensor:
    a, b = (a.T if given.get("transA") else a), (b.T if given.get("transB") else b)
    return (
        a @ b if c is None else torch.addmm(c, a, b, alpha=given.get("alpha", 1), beta=given.get("beta", 1))
    )


def scatter(data: Tensor, index: Tensor, updates: Tensor, axis: int = 0, reduction: str = "") -> Tensor:
    if reduction == "add":
        return data.scatter_add(axis, index, updates)
    return data.scatter_reduce(axis, index, updates, f"a{reduction}")


def take_slice(data: Tensor, starts: Tensor, ends: Tensor, axes: Any = None, steps: Any = None) -> Tensor:
    slices = [slice(None)] * data.dim()
    for place, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        step = 1 if steps is None else int(steps[place])
        slices[place if axes is None else int(axes[place])] = slice(start, end, step)
    return data[tuple(slices)]


def split(data: Tensor, sizes: Tensor | None = None, axis: int = 0, num_outputs: int = 1) -> Any:
    return data.chunk(num_outputs, axis) if sizes is None else data.split(sizes.tolist(), axis)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name.lower()) for name in ["Add", "Cos", "Div", "Exp", "MatMul", "Mul", "Neg"]},
    **{name: getattr(torch, name.lower()) for name in ["Sigmoid", "Sin", "Sqrt", "Sub", "Tanh"]},
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda value: value,
    "ConstantOfShape": lambda shape, value=None: torch.full(
        shape.tolist(), 0.0 if value is None else value.item()
    ),
    "Expand": lambda data, shape: data.expand(torch.broadcast_shapes(data.shape, shape.tolist())),
    "Gather": gather,
    "GatherND": gather_nd,
    "Gelu": functional.gelu,
    "Gemm": gemm,
    "LayerNormalization": lambda data, scale, bias=None, epsilon=1e-5, **_: functional.layer_norm(
        data, scale.shape, scale, bias, epsilon
    ),
    "Pow": lambda base, power: base ** (power.item() if power.numel() == 1 else power),
    "ReduceSum": lambda data, axes, keepdims=1, **_: data.sum(axes.tolist(), bool(keepdims)),
    "Reshape": lambda data, shape, **_: data.reshape(shape.tolist()),
    "ScatterElements": scatter,
    "Shape": lambda data, start=0, end=None: torch.tensor(data.shape[start:end]),
    "Slice": take_slice,
    "Softplus": functional.softplus,
    "Split": split,
    "Squeeze": lambda data, axes: data.squeeze(axes.tolist()),
    "Unsqueeze": lambda data, axes: functools.reduce(torch.unsqueeze, sorted(axes.tolist()), data),
}


def to_torch(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        tensor = torch.tensor(onnx.numpy_helper.to_array(value))
        return tensor.float() if tensor.is_floating_point() else tensor
    return value.decode() if isinstance(value, bytes) else value


class Graph:
    """A potential's graph in float32. Its results are only to be trusted once compared with gradyn's."""

    def __init__(self, path: Path) -> None:
        model = onnx.load(path)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.inputs = tuple(value.name for value in model.graph.input)
        self.constants = {tensor.name: to_torch(tensor) for tensor in model.graph.initializer}
        self.steps = []
        for node in model.graph.node:
            if node.op_type not in OPERATORS:
                raise SystemExit(f"{path}: {Path(__file__).name} lacks the operator {node.op_type}")
            given = {each.name: to_torch(onnx.helper.get_attribute_value(each)) for each in node.attribute}
            operator = functools.partial(OPERATORS[node.op_type], **given)
            self.steps.append((operator, list(node.input), list(node.output)))
        self.last_uses = {name: step for step, (_, names, _) in enumerate(self.steps) for name in names}

    def __call__(self, **inputs: Tensor) -> Tensor:
        values = {**self.constants, **inputs}
        for step, (operator, operands, outputs) in enumerate(self.steps):
            result = operator(*(values.get(name) for name in operands))
            values.update(zip(outputs, result if isinstance(result, tuple) else [result], strict=True))
            for name in operands:
                if self.last_uses[name] == step:
                    values.pop(name, None)
        return values["energies"]
