"""Run the gradyn program and read its JSON output."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def add_program_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gradyn", type=Path, default=ROOT / "build/gradyn", help="the program to run")


def run_text(*command: object) -> str:
    """Return a command's standard output. If it fails, end the script with what it said."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    except OSError as error:
        raise SystemExit(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode:
        raise SystemExit(f"{' '.join(words)}: exit status {done.returncode}\n{done.stderr.strip()}")
    return done.stdout


def run_json(*command: object) -> list[dict[str, Any]]:
    """Return the object on each line that a gradyn command prints with --json."""
    return [json.loads(line) for line in run_text(*command, "--json").splitlines()]
