"""Time a model's stock ASE calculator on one thread in float32. compare.py runs it in the model's venv."""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import ase.io
import torch

WARM_UP_CALLS = 2  # TorchScript profiles its first call and optimises during the second.


def load_calculator(family: str, model: str) -> tuple[Any, torch.nn.Module]:
    """Return the calculator, and the module whose one call gives energy, forces and stress."""
    if family == "mace":
        from mace.calculators import MACECalculator

        calculator = MACECalculator(model_paths=Path(model), device="cpu", default_dtype="float32")
        return calculator, calculator.models[0]
    from sevenn.calculator import SevenNetCalculator

    calculator = SevenNetCalculator(model, device="cpu")
    return calculator, calculator.model


def measure(calculator: Any, module: torch.nn.Module, structure: Path, calls: int) -> dict[str, Any]:
    atoms = ase.io.read(structure)
    marks: list[float] = []
    whole, model_alone = [], []
    with (
        module.register_forward_pre_hook(lambda *_: marks.append(time.perf_counter())),
        module.register_forward_hook(lambda *_: marks.append(time.perf_counter())),
    ):
        for _ in range(WARM_UP_CALLS + calls):
            marks.clear()
            start = time.perf_counter()
            calculator.calculate(atoms, ["energy", "forces", "stress"])
            whole.append(time.perf_counter() - start)
            entered, left = marks
            model_alone.append(left - entered)
    return {
        "calculator_seconds": statistics.median(whole[WARM_UP_CALLS:]),
        "model_seconds": statistics.median(model_alone[WARM_UP_CALLS:]),
        "forces": calculator.results["forces"].tolist(),
        "version": torch.__version__,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=["mace", "sevennet"])
    parser.add_argument("model", help="a checkpoint, or a name that the family's calculator knows")
    parser.add_argument("structure", type=Path)
    parser.add_argument("--calls", type=int, default=3)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    calculator, module = load_calculator(arguments.family, arguments.model)
    # The libraries print too, so the reader takes the last line.
    print(json.dumps(measure(calculator, module, arguments.structure, arguments.calls)))


if __name__ == "__main__":
    main()
