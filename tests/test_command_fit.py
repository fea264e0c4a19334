"""End-to-end tests of the fit command."""

import gzip
import json
import random
import signal
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from test_command import PATIENCE, CommandTest, periodic, setUpModule  # noqa: F401
from test_command_ports import DOUBLE, INT64, constant, declare, field, node
from test_command_score import KEYS, SVG, TERSOFF

START, TRUE = (3, -1, 0.2), (2.5, -1.4, 0)


def pair_model(
    weights: tuple[float, ...], offset: float = 0, parameters: str = "pair.weight,offset"
) -> bytes:
    """Each pair gives Σ weight exp(-decay r) (1 - r / 4)², and each atom the offset."""
    graph = [
        constant("pair.weight", DOUBLE, *weights),
        constant("decay", DOUBLE, -1, -0.5, -0.1),
        constant("offset", DOUBLE, offset),
        constant("four", DOUBLE, 4),
        constant("second_axis", INT64, 1),
        node("lengths", "ReduceL2", "vectors second_axis", keepdims=1),
        node("gaps", "Sub", "four lengths"),
        node("shares", "Div", "gaps four"),
        node("envelope", "Mul", "shares shares"),
        node("exponents", "Mul", "lengths decay"),
        node("basis", "Exp", "exponents"),
        node("smooth", "Mul", "basis envelope"),
        node("terms", "Mul", "smooth pair.weight"),
        node("bonds", "ReduceSum", "terms second_axis", keepdims=0),
        node("size", "Shape", "numbers"),
        node("offsets", "Expand", "offset size"),
        node("places", "Unsqueeze", "centers second_axis"),
        node("energies", "ScatterND", "offsets places bonds", reduction="add"),
        field(11, declare("numbers", INT64, "atoms")),
        field(11, declare("centers", INT64, "pairs")),
        field(11, declare("vectors", DOUBLE, "pairs", 3)),
        field(12, declare("energies", DOUBLE, "atoms")),
    ]
    metadata = {"cutoff": "4", "elements": "6,14", "parameters": parameters}
    keys = [field(14, field(1, key) + field(2, value)) for key, value in metadata.items() if value]
    return field(1, 8) + field(8, field(2, 18)) + field(7, b"".join(graph)) + b"".join(keys)


def crystals(count: int, seed: int) -> str:
    draw = random.Random(seed).uniform
    sides = [draw(1.9, 2.7) for _ in range(count)]
    return "".join(
        periodic(f"0 {a} {a} {a} 0 {a} {a} {a} 0", "Si 0 0 0", f"C {a / 2 + draw(-0.3, 0.3)} {a / 2} {a / 2}")
        for a in sides
    )


def timeless(rows: list[Any]) -> list[Any]:
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


class Fit(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.model = self.write("model.onnx", pair_model(START))
        self.data = self.label("data.extxyz", 20, 1)
        self.fit = ["fit", "model.onnx", "data.extxyz", "-o", "out.onnx", "--threads", 1]

    def tearDown(self) -> None:
        self.assertEqual(self.model.read_bytes(), pair_model(START))

    def label(self, name: str, count: int, seed: int) -> Path:
        teacher = self.write("teacher.onnx", pair_model(TRUE, -150))
        self.output("eval", teacher, "-", "-o", name, text=crystals(count, seed))
        return self.folder / name

    def content(self, name: str = "out.onnx") -> bytes:
        return (self.folder / name).read_bytes()

    def check_learning(self, *flags: object) -> list[Any]:
        test = self.label("test.extxyz", 5, 2)
        rows = self.objects(*self.fit, "--epochs", 40, "--learning-rate", 0.03, "--validation", test, *flags)
        self.assertEqual([row["epoch"] for row in rows], list(range(1, 41)))
        (before,), (after,) = (self.objects("score", model, test) for model in (self.model, "out.onnx"))
        self.assertLess(rows[-1]["loss"], rows[0]["loss"] / 10)
        self.assertLess(after["force_rmse"], before["force_rmse"] / 3)
        self.assertLess(after["energy_rmse"], 0.01)
        best = min(rows, key=lambda row: row["validation_loss"])
        self.assertEqual(rows[-1]["best"], best["epoch"])
        for key in KEYS:
            self.assertAlmostEqual(after[key], best[key], delta=1e-3 if "stress" in key else 1e-5, msg=key)
        return rows

    def test_a_fit_learns_and_writes_what_it_scored(self) -> None:
        rows = self.check_learning("--plot", "curves.svg")
        self.assertEqual([row["steps"] for row in rows[:2]], [5, 10])
        lines = ElementTree.parse(self.folder / "curves.svg").iter(f"{SVG}polyline")
        points = {line.get("id"): len(line.get("points", "").split()) for line in lines}
        self.assertEqual(points, {"training": 40, "validation": 41, "energy": 41, "force": 41, "stress": 41})

    def test_a_fit_on_opencl(self) -> None:
        self.check_learning("--device", "opencl")

    def test_the_seed_alone_decides_the_bits(self) -> None:
        run = [*self.fit, "--epochs", 3, "--force"]
        table = self.output(*run)
        self.assertIn("4 weights to 18 frames, with 2 more", table)
        self.assertRegex(table, r"Shifts \(eV\): C -1(49|50)\.\d+, Si -1(49|50)")
        first = self.content()
        self.data.write_bytes(gzip.compress(self.data.read_bytes()))
        self.output(*run, "--threads", 2)
        self.assertEqual(self.content(), first)
        self.output(*run, "--seed", 1)
        self.assertNotEqual(self.content(), first)

    def test_a_stopped_fit_resumes_to_the_same_bits(self) -> None:
        run = [
            *self.fit,
            "--epochs",
            400,
            "--replay",
            self.label("old.extxyz", 3, 3),
            "--checkpoint-every",
            97,
        ]
        whole = timeless(self.objects(*run, "-o", "whole.onnx"))
        # The rows fill the pipe long before the end, so each run is still going when its signal comes.
        for number in (signal.SIGKILL, signal.SIGINT):
            process = self.start(*run, "--json", "--resume", pipesize=4096)
            assert process.stdout
            rows = [json.loads(process.stdout.readline()) for _ in range(50)]
            process.send_signal(number)
            errors = process.communicate(timeout=PATIENCE)[1]
            self.assertEqual(process.returncode, -number, errors)
            self.assertEqual(timeless(rows), whole[rows[0]["epoch"] - 1 :][:50])
            self.assertFalse((self.folder / "out.onnx").exists())
        self.assertIn("--resume goes on from out.onnx.checkpoint", errors)
        rest = timeless(self.objects(*run, "--resume"))
        self.assertGreater(rest[0]["epoch"], rows[-1]["epoch"])
        self.assertEqual(rest, whole[-len(rest) :])
        self.assertEqual(self.content(), self.content("whole.onnx"))
        self.assertEqual(self.objects(*run, "--resume"), [])
        self.assertEqual(self.content(), self.content("whole.onnx"))

    def test_a_checkpoint_refuses_another_fit(self) -> None:
        run = [*self.fit, "--epochs", 2]
        self.output(*run)
        self.assert_fails(self.gradyn(*run), "out.onnx exists; --force .* --resume")
        other, checkpoint = self.label("other.extxyz", 20, 2), self.content("out.onnx.checkpoint")
        self.write("other.onnx", pair_model(TRUE))
        for line, words in [
            ([*run[:2], other, *run[3:]], "other data"),
            (["fit", "other.onnx", *run[2:]], "another model"),
            ([*run, "--replay", other], "other replay data"),
            ([*run, "--energy-key", "none"], "other data"),
            ([*run, "--train", "decay"], "other initializers"),
            ([*run, "--epochs", 3], "number of epochs was 2, and is now 3"),
            ([*run, "--clip", 0], "clip was 10, and is now 0"),
            ([*run, "--seed", 4], "seed was 0"),
            ([*run, "--no-shift"], "with a shift"),
        ]:
            self.assert_fails(self.gradyn(*line, "--resume"), "cannot resume from out.onnx.checkpoint", words)
            self.assertEqual(self.content("out.onnx.checkpoint"), checkpoint)
        self.assertIn(
            "precision or the device", self.gradyn(*run, "--resume", "--precision", "float64").stderr
        )
        for content, words in [
            (checkpoint[:-1], "damaged"),
            (checkpoint[:100], "truncated"),
            (checkpoint[:-50] + bytes([checkpoint[-50] ^ 1]) + checkpoint[-49:], "damaged"),
            (checkpoint[:8] + b"\2" + checkpoint[9:], "format 2"),
            (b"notes", "not the checkpoint"),
        ]:
            self.write("out.onnx.checkpoint", content)
            self.assert_fails(self.gradyn(*run, "--resume"), words)

    def test_minutes_end_a_fit(self) -> None:
        rows = self.objects(*self.fit, "--minutes", 0.002)
        self.assertTrue(rows and self.content())
        self.assertTrue(all(row["seconds"] < 0.12 for row in rows[:-1]))

    def test_bad_input_writes_nothing(self) -> None:
        good = self.data.read_text()
        self.write("bare.onnx", pair_model(START, parameters=""))
        self.write("nan.extxyz", good + "1\nenergy=nan\nSi 0 0 0\n")
        self.write("copper.extxyz", good + "1\nenergy=1\nCu 0 0 0\n")
        self.write("unlabelled.extxyz", good + crystals(1, 0))
        self.write("overlap.extxyz", good + "2\nenergy=1\nSi 0 0 0\nSi 0 0 0\n")
        for line, words in [
            ([*self.fit, "--train", "*bias"], r"\*bias"),
            (["fit", "bare.onnx", *self.fit[2:]], "parameters"),
            (["fit", TERSOFF, *self.fit[2:]], "only an ONNX model"),
            ([*self.fit, "--validation", "nan.extxyz"], "nan.extxyz, frame 21.*not finite"),
            ([*self.fit, "--replay", "copper.extxyz"], "copper.extxyz, frame 21.*element Cu"),
            ([*self.fit[:2], "unlabelled.extxyz", *self.fit[3:]], "unlabelled.extxyz, frame 21.*no label"),
            ([*self.fit[:2], "overlap.extxyz", *self.fit[3:]], "overlap.extxyz, frame 21"),
            (
                [*self.fit, *(f"--{label}-weight=0" for label in ("energy", "force", "stress"))],
                "weight in the",
            ),
            ([*self.fit, "-o", "absent/out.onnx"], "absent"),
            ([*self.fit, "--learning-rate", 1e4], "diverged in epoch 1.*learning rate below 10000"),
            ([*self.fit, "--learning-rate", 1e300], "diverged in epoch 1"),
        ]:
            with self.subTest(words):
                self.assert_fails(self.gradyn(*line, "--json"), words)
                self.assertEqual(list(self.folder.glob("out*")), [])

    def test_a_fit_that_diverges_late_keeps_its_best_epoch(self) -> None:
        """The rate rises over the first twentieth of the fit, and plain Adam's steps with it."""
        flags = ["--epochs", 40000, "--learning-rate", 300, "--averaging", 0, "--validation", self.data]
        run = self.gradyn(*self.fit, "--json", *flags)
        self.assertEqual(run.returncode, 1)
        rows = [json.loads(line) for line in run.stdout.splitlines()]
        best = rows[-1]["best"]
        self.assertRegex(run.stderr, f"diverged.*best epoch so far, {best}, is in out.onnx")
        (kept,) = self.objects("score", "out.onnx", self.data)
        self.assertAlmostEqual(kept["energy_rmse"], rows[best - 1]["energy_rmse"], delta=1e-5)

    def test_usage(self) -> None:
        (self.folder / "link.onnx").symlink_to("model.onnx")
        data = self.data.read_bytes()
        for flags, words in [
            (["-o", "link.onnx"], "is the model"),
            (["--checkpoint", "./model.onnx"], "is the model"),
            (["-o", self.data], "holds labelled frames"),
            (["--checkpoint", "out.onnx"], "two outputs"),
            (["-o", "-"], "standard output"),
            (["--d3", "pbe"], "does not take --d3"),
            (["--add", "model.onnx"], "does not take --add"),
            (["--committee", "model.onnx"], "does not take --committee"),
            (["--validation", self.data, "--validation-share", 0.2], "only one"),
            (["--validation-share", 1], "below 1"),
            (["--replay-batch", 2], "needs --replay"),
        ]:
            run = self.gradyn(*self.fit, "--force", *flags)
            self.assertEqual(run.returncode, 2, run.stderr)
            self.assertIn(words, run.stderr)
        self.assertEqual(self.data.read_bytes(), data)

    def test_a_charge_that_the_model_does_not_take_gets_a_warning(self) -> None:
        run = self.gradyn(*self.fit, "--epochs", 1, "--charge", 1)
        self.assertIn("takes no charge, so that of frame 1 of data.extxyz has no effect", run.stderr)


if __name__ == "__main__":
    unittest.main()
