"""`gradyn ipi` with the real i-PI and with ASE. ../test_command_ipi.py has the faulty servers."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import models
import numpy as np
from ase import Atoms
from ase.calculators.socketio import SocketIOCalculator
from support import BUILD, PATIENCE, ROOT, SILICON, HostTest
from systems import TRICLINIC, System

BEADS = 4


class Ipi(HostTest):
    def frames(self, name: str) -> Any:
        """Returns [beads × frames, atoms, 3] of the example's trajectories."""
        texts = [(self.folder / f"silicon.{name}_{bead}.xyz").read_text() for bead in range(BEADS)]
        rows = [line.split()[1:] for text in texts for line in text.splitlines() if line.split()[0] == "Si"]
        return np.array(rows, dtype=float).reshape(-1, 8, 3)

    def check_example(self) -> None:
        self.environment["PATH"] = f"{BUILD}:{Path(sys.executable).parent}:{self.environment['PATH']}"
        output = self.succeed(self.execute(ROOT / "examples/ipi/run.sh", "--precision", "float64"))
        self.assertIn(f"evaluated {21 * BEADS} structures", output)
        positions, forces = self.frames("positions"), self.frames("forces")
        self.assertEqual(len(positions), 5 * BEADS)
        cube = System("cube", ["Si"], [0] * 8, None, 5.46 * np.eye(3))
        expected = self.evaluate(SILICON, [replace(cube, positions=frame) for frame in positions])
        # i-PI writes six digits: positions to 5e-6 Å, which force constants of 15 eV/Å² turn into this.
        self.assertLess(np.abs(forces - [frame["forces"] for frame in expected]).max(), 2e-4)
        self.assertGreater(np.abs(forces).max(), 0.5)
        energies = np.reshape([frame["energy"] for frame in expected], (BEADS, -1)).mean(0)
        self.assert_close(np.loadtxt(self.folder / "silicon.out")[::5, 2], energies, "potential", 1e-6)

    def test_path_integral_steps(self) -> None:
        self.check_example()

    def test_all_beads_in_one_batch(self) -> None:
        text = (ROOT / "examples/ipi/input.xml").read_text()
        batched = text.replace("</ffsocket>", f"<batch_size> {BEADS} </batch_size></ffsocket>")
        (self.folder / "input.xml").write_text(batched)
        self.check_example()

    def test_ase(self) -> None:
        model = models.write(models.messages, self.folder)
        expected = self.evaluate(model, [TRICLINIC])[0]
        symbols = [TRICLINIC.elements[kind] for kind in TRICLINIC.types]
        atoms = Atoms(symbols, TRICLINIC.positions, cell=TRICLINIC.cell, pbc=True)
        # ASE puts /tmp/ipi_ before a socket's name.
        socket = self.enterContext(tempfile.TemporaryDirectory(prefix="ipi_", dir="/tmp")) + "/socket"
        with SocketIOCalculator(unixsocket=socket.removeprefix("/tmp/ipi_"), timeout=PATIENCE) as atoms.calc:
            flags = ["--unix", socket, "--precision", "float64"]
            client = self.start(BUILD / "gradyn", "ipi", model, "frames.extxyz", *flags)
            ours = [atoms.get_potential_energy(), atoms.get_forces(), atoms.get_stress(voigt=False)]
        # ASE's hartree is that of CODATA 2014, and 8e-9 smaller.
        for key, value in zip(["energy", "forces", "stress"], ours, strict=True):
            self.assert_close(value, expected[key], key, 2e-8)
        self.assertIn("evaluated 1 structure", self.succeed(self.finish(client)))
