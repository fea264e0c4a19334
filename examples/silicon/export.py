"""Write the fitted network as an ONNX file for gradyn."""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))

import network
from gradyn.export import export_torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="written by fit.py")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()

    export_torch(
        network.load(arguments.weights),
        arguments.output,
        cutoff=network.CUTOFF,
        elements=["Si"],
        description="A small silicon potential, fitted to structures labelled by SevenNet-0",
    )
    print(f"wrote {arguments.output}")


if __name__ == "__main__":
    main()
