"""Time a model's stock ASE calculator in float32. compare.py runs it in the model's venv."""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import ase.io
import torch

# TorchScript profiles its first call and optimises during the second; on a GPU it goes on to fuse kernels.
WARM_UP_CALLS = {"cpu": 2, "cuda": 6}


def load_calculator(family: str, model: str, device: str) -> tuple[Any, torch.nn.Module]:
    """Return the calculator, and the module whose one call gives energy, forces and stress."""
    if family == "mace":
        from mace.calculators import MACECalculator

        calculator = MACECalculator(model_paths=Path(model), device=device, default_dtype="float32")
        return calculator, calculator.models[0]
    from sevenn.calculator import SevenNetCalculator

    calculator = SevenNetCalculator(model, device=device)
    return calculator, calculator.model


def measure(
    calculator: Any, module: torch.nn.Module, structure: Path, calls: int, device: str
) -> dict[str, Any]:
    atoms = ase.io.read(structure)
    marks: list[float] = []
    whole, model_alone = [], []
    warm_up = WARM_UP_CALLS[device]

    def mark(*_: object) -> None:
        if device == "cuda":
            torch.cuda.synchronize()
        marks.append(time.perf_counter())

    with module.register_forward_pre_hook(mark), module.register_forward_hook(mark):
        for _ in range(warm_up + calls):
            marks.clear()
            start = time.perf_counter()
            calculator.calculate(atoms, ["energy", "forces", "stress"])
            whole.append(time.perf_counter() - start)
            entered, left = marks
            model_alone.append(left - entered)
    return {
        "calculator_seconds": statistics.median(whole[warm_up:]),
        "model_seconds": statistics.median(model_alone[warm_up:]),
        "forces": calculator.results["forces"].tolist(),
        "version": torch.__version__,
        "device": torch.cuda.get_device_name() if device == "cuda" else "cpu",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=["mace", "sevennet"])
    parser.add_argument("model", help="a checkpoint, or a name that the family's calculator knows")
    parser.add_argument("structure", type=Path)
    parser.add_argument("--calls", type=int, default=3)
    parser.add_argument("--device", default="cpu", help="cpu, on one thread, or cuda[:N]")
    arguments = parser.parse_args()

    device = torch.device(arguments.device)
    if device.type == "cpu":
        torch.set_num_threads(1)
        torch.set_num_interop_threads(1)
    else:
        torch.cuda.set_device(device.index or 0)  # The calculators take a kind of device, with no number.
    calculator, module = load_calculator(arguments.family, arguments.model, device.type)
    # The libraries print too, so the reader takes the last line.
    print(json.dumps(measure(calculator, module, arguments.structure, arguments.calls, device.type)))


if __name__ == "__main__":
    main()
