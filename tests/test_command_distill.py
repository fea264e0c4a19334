"""End-to-end tests of the distill command."""

import json
import math
import signal
import time
import unittest

from test_command import CRYSTAL, DIMER, MODEL, PATIENCE, ROOT, CommandTest, flat, periodic, setUpModule  # noqa: F401
from test_command_ports import charged_model

SITES = [(0, 0, 0), (0, 2, 2), (2, 0, 2), (2, 2, 0), (1, 1, 1), (1, 3, 3), (3, 1, 3), (3, 3, 1)]
CELL = periodic(
    "5.46 0 0 0 5.46 0 0 0 5.46", *(f"Si {1.365 * x} {1.365 * y} {1.365 * z}" for x, y, z in SITES)
)
D3 = ["--d3", "pbe", "--d3-cutoff", "7,5"]
SMALL = ["--size", "small", "--temperature", 900, *D3]


class Distill(CommandTest):
    def test_a_student_learns_its_teacher_and_terms_and_runs_dynamics(self) -> None:
        cell = self.write("cell.extxyz", CELL)
        outputs = ["-o", "student.onnx", "--labelled", "frames.extxyz"]
        (row,) = self.objects("distill", MODEL, cell, *SMALL, "--steps", 120, *outputs)
        self.assertEqual((row["steps"], row["cutoff"], row["trips"], row["lost_trips"]), (120, 5, 8, 0))
        self.assertLess(row["force_rmse"], 0.25 * row["force_size"])
        self.assertLess(row["energy_rmse"], 0.02)
        self.assertGreater(row["speedup"], 0)

        # The labels are the teacher's with its term, and the report is the score of the file.
        (exact,) = self.objects("score", MODEL, "frames.extxyz", *D3)
        self.assertEqual(exact["frames"], row["frames"] + row["training_frames"])
        self.assertLess(max(exact[f"{label}_rmse"] for label in ("energy", "force", "stress")), 1e-6)
        lines = (self.folder / "frames.extxyz").read_text().splitlines(keepends=True)
        frames = ["".join(lines[at : at + 10]) for at in range(0, len(lines), 10)]
        held_out = [frame for frame in frames if "held_out=T" in frame]
        self.assertEqual(len({frame.split("\n")[2] for frame in frames}), len(frames))
        (scores,) = self.objects("score", "student.onnx", "-", text="".join(held_out))
        for key in scores.keys() - {"elements"}:
            self.assertAlmostEqual(row[key], scores[key], delta=1e-3 * scores[key], msg=key)

        run = ["--ensemble", "nve", "--temperature", 1200, "--steps", 500, "--log", "run.csv"]
        (end,) = self.objects("md", "student.onnx", cell, *run)
        self.assertLess(abs(end["drift_meV_per_atom_ps"]), 0.5)
        self.assert_behaves_as_a_potential("student.onnx")

    def assert_behaves_as_a_potential(self, model: str) -> None:
        atoms = [(0.1, 0.2, 0.3), (2.2, 0.4, 0.9), (-0.7, 2.3, 0.5), (1.0, 1.2, -1.9)]
        cosine, sine = math.cos(0.7), math.sin(0.7)
        turned = [(z, cosine * x - sine * y, sine * x + cosine * y) for x, y, z in atoms]
        clusters = [atoms, turned, *([(0, 0, 0), (0, 0, length)] for length in (6, 4.995, 1.2, 0.8, 0.4))]
        text = "".join(
            f"{len(one)}\n\n" + "".join(f"Si {x} {y} {z}\n" for x, y, z in one) for one in clusters
        )
        first, second, apart, grazing, *squeezed = self.objects("eval", model, "-", text=text)
        self.assertAlmostEqual(first["energy"], second["energy"], delta=1e-4)
        self.assertAlmostEqual(grazing["energy"], apart["energy"], delta=1e-5)
        self.assertLess(max(map(abs, flat(grazing["forces"]))), 1e-3)
        pushes = [frame["forces"][1][2] for frame in squeezed]
        self.assertTrue(5 < pushes[0] < pushes[1] < pushes[2], pushes)
        self.assert_fails(self.gradyn("eval", model, "-", text=DIMER.replace("Si", "C", 1)), "C")

    def test_frames_on_the_way_into_a_blow_up_are_kept(self) -> None:
        """The student has hardly been trained, so its atoms fly into a wall far outside its own core."""
        text = (ROOT / "examples/kernels/lennard_jones.cu").read_text()
        teacher = self.write("wall.cu", text.replace("sixth * (sixth - 1)", "pow(2 * sixth, 6.0)"))
        gas = periodic("7 0 0 0 7 0 0 0 7", "Ar 0 0 0", "Ar 0 3.5 3.5", "Ar 3.5 0 3.5", "Ar 3.5 3.5 0")
        flags = ["--size", "small", "--temperature", 3000, "--steps", 3, "--labelled", "frames.extxyz"]
        run = self.gradyn("distill", teacher, "-", *flags, "-o", "student.onnx", "--json", text=gas)
        self.assertRegex(run.stderr, "forces are off by .* more time")
        row = json.loads(run.stdout)
        self.assertEqual((row["cutoff"], row["lost_trips"]), (8.5, 8))
        frames = self.objects("eval", teacher, "frames.extxyz")
        sizes = sorted(max(math.hypot(*force) for force in frame["forces"]) for frame in frames)
        self.assertGreater(row["training_frames"], 48 + 7)
        self.assertLess(sizes[-1], 50 * row["force_size"])

    def test_ctrl_c_keeps_the_student(self) -> None:
        temporary = self.folder / "temporary"
        temporary.mkdir()
        self.environment["TMPDIR"] = str(temporary)
        cell = self.write("cell.extxyz", CELL)
        process = self.start("distill", MODEL, cell, *SMALL, "--steps", 1500, "-o", "student.onnx", "--json")
        # A draft is written for the first exploration.
        deadline = time.monotonic() + PATIENCE
        while (
            not list(temporary.glob("*/student.onnx"))
            and process.poll() is None
            and time.monotonic() < deadline
        ):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode, -signal.SIGINT, errors)
        self.assertRegex(errors, r"stopped after \d+ steps; student.onnx holds")
        self.assertRegex(output, r'"force_rmse": ?0\.\d+.*"speedup": ?null')
        self.assertGreater((self.folder / "student.onnx").stat().st_size, 10000)
        self.assertEqual(list(temporary.iterdir()), [])

    def test_bad_flags_are_usage_errors(self) -> None:
        good = ["--temperature", 300, "-o", "student.onnx"]
        for flags, cause in [
            (good[:2], "-o|--output"),
            (good[2:], "--temperature"),
            (["--temperature", 0, *good[2:]], "above 0"),
            ([*good, "--size", "huge"], "small, medium or large, not 'huge'"),
            ([*good, "--minutes", 0], "--minutes"),
            ([*good, "--minutes", 1, "--steps", 5], "not both"),
            ([*good, "--steps", 0], "above 0"),
            ([*good[:2], "-o", "both", "--labelled", "both"], "both name"),
            ([*good, "--labelled", "POSCAR"], "extended XYZ"),
            ([*good, "--labelled", CRYSTAL, "--force"], "is the structure"),
            ([*good[:2], "-o", CRYSTAL, "--force"], "is the structure"),
            ([*good[:2], "-o", MODEL, "--force"], "is the model"),
            ([*good[:2], "-o", "-"], "needs a file"),
        ]:
            with self.subTest(flags):
                structure, teacher = self.write("in.extxyz", CELL), self.write("in.onnx", MODEL.read_bytes())
                flags = [{CRYSTAL: structure, MODEL: teacher}.get(flag, flag) for flag in flags]
                run = self.gradyn("distill", teacher, structure, *flags)
                self.assertEqual(run.returncode, 2, run.stderr)
                self.assertRegex(run.stderr.splitlines()[0], cause)

    def test_what_cannot_be_learnt_fails_before_training(self) -> None:
        charged = self.write("charged.onnx", charged_model())
        self.write("kept.onnx", "precious")
        for teacher, text, flags, cause in [
            (MODEL, CELL.replace("Si", "C", 1), [], "frame 1.*C"),
            (MODEL, periodic("3 0 0 0 3 0 0 0 3", "Si 0 0 0"), [], "at least 2 atoms"),
            (MODEL, DIMER.replace("2.3", "90"), [], "no two atoms come within"),
            (MODEL, DIMER, ["--temperature", 1e9], r"own dynamics blow up at 1e\+09 K"),
            (charged, DIMER, ["--charge", -10], "no force"),
            (MODEL, CELL, ["-o", "missing/student.onnx"], "missing"),
            (MODEL, CELL, ["-o", "kept.onnx"], "--force"),
        ]:
            with self.subTest(cause):
                usual = {"--temperature": 300, "-o": "student.onnx", "--steps": 1}
                usual |= dict(zip(flags[::2], flags[1::2], strict=True))
                words = [word for pair in usual.items() for word in pair]
                self.assert_fails(self.gradyn("distill", teacher, "-", *words, text=text), cause)
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["charged.onnx", "kept.onnx"])
        self.assertEqual((self.folder / "kept.onnx").read_text(), "precious")


if __name__ == "__main__":
    unittest.main()
