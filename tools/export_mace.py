#!/usr/bin/env python3
"""Run `python -m gradyn.export mace` from a built checkout. Needs tools/requirements-mace.txt."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

from gradyn.export.__main__ import main

if __name__ == "__main__":
    sys.exit(main(["mace", *sys.argv[1:]]))
