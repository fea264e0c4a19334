"""End-to-end tests of the score command, and of how labels are read."""

import gzip
import math
import unittest
from typing import Any
from xml.etree import ElementTree

from test_command import CRYSTAL, DIMER, MODEL, ROOT, CommandTest, flat, setUpModule  # noqa: F401
from test_command_ports import TERM, charged_model, dimer

TERSOFF, WEBER = (ROOT / f"examples/kernels/{name}.cu" for name in ("tersoff", "stillinger_weber"))
GPA = 160.2176634
LATTICE = 'Lattice="0 2.7 2.7 2.7 0 2.7 2.7 2.9 0"'
VOLUME = 2.7 * 2.7 * 5.6
KEYS = [f"{label}_{kind}" for label in ("energy", "force", "stress") for kind in ("rmse", "mae")]
SVG = "{http://www.w3.org/2000/svg}"


def frame(keys: str, column: str = "forces", force: str = "0.1 0.2 0.3", second: str = "Si") -> str:
    properties = f"Properties=species:S:1:pos:R:3{f':{column}:R:3' if column else ''}"
    forces = (force, "0 0 -1") if column else ("", "")
    return f"2\n{LATTICE} {properties} {keys}\nSi 0 0 0 {forces[0]}\n{second} 1.3 1.4 1.45 {forces[1]}\n"


def errors(found: list[float], wanted: list[float]) -> list[float]:
    sizes = [abs(a - b) for a, b in zip(found, wanted, strict=True)]
    return [math.sqrt(sum(size**2 for size in sizes) / len(sizes)), sum(sizes) / len(sizes)]


class Score(CommandTest):
    def score(self, text: str, *flags: object) -> Any:
        (row,) = self.objects("score", MODEL, "-", *flags, text=text)
        return row

    def assert_scores(self, row: Any, expected: list[float]) -> None:
        for key, value in zip(KEYS, expected, strict=True):
            self.assertAlmostEqual(row[key], value, delta=1e-9, msg=key)

    def test_errors_are_those_of_eval_with_the_same_terms(self) -> None:
        structures = self.write("two.extxyz", CRYSTAL.read_text() + frame("", ""))
        labels = self.objects("eval", WEBER, structures, "-o", "labelled.extxyz")
        terms = ["--committee", TERSOFF, "--d3", "pbe"]
        results = self.objects("eval", MODEL, structures, *terms)
        (row,) = self.objects("score", MODEL, "labelled.extxyz", *terms)
        expected = []
        for values in (
            lambda one: [one["energy"] / len(one["forces"])],
            lambda one: flat(one["forces"]),
            lambda one: [GPA * value for value in flat(one["stress"])],
        ):
            expected += errors(*(flat([values(one) for one in side]) for side in (results, labels)))
        self.assertEqual(row["frames"], 2)
        self.assert_scores(row, expected)
        self.assertEqual(row.pop("elements"), {"Si": row})

    def test_a_trajectory_of_md_is_labelled(self) -> None:
        run = ["--ensemble", "nve", "--temperature", 600, "--steps", 4, "--output-every", 2]
        self.output("md", MODEL, CRYSTAL, *run, "-o", "run.extxyz.gz")
        (row,) = self.objects("score", MODEL, "run.extxyz.gz")
        self.assertEqual([row[f"{label}_frames"] for label in ("energy", "force", "stress")], [3, 3, 3])
        self.assert_scores(row, [0] * 6)

    def test_every_spelling_reads_alike(self) -> None:
        nine = [0.01, 0.06, 0.05, 0.06, 0.02, 0.04, 0.05, 0.04, 0.03]
        stress, virial = (" ".join(str(factor * value) for value in nine) for factor in (1, -VOLUME))
        plain = frame(f'energy=-9 stress="{stress}"')
        expected = [self.score(plain)[key] for key in KEYS]
        renamed = ["--energy-key", "REF_energy", "--forces-key", "REF_forces"]
        for text, flags in [
            (frame('Energy="-9.0D0" stress="0.01 0.02 0.03 0.04 0.05 0.06"', "force"), []),
            (frame(f'energy=-9 virial="{virial}"').replace("\n", "\r\n"), []),
            (frame(f"ENERGY=1 energy=-9 stress={[nine[:3], nine[3:6], nine[6:]]}"), []),
            (frame(f'energy=-9 stress="_JSON {[nine[:3], nine[3:6], nine[6:]]}"'), []),
            (frame(f'energy=1 REF_energy=-9 s="{stress}"', "REF_forces"), [*renamed, "--stress-key", "s"]),
            (frame(f'energy=-9 stress="1 1 1 0 0 0" v="{virial}"'), ["--virial-key", "v"]),
        ]:
            with self.subTest(text):
                self.assert_scores(self.score(text, *flags), expected)
        packed = self.write("packed.xyz.gz", gzip.compress(plain.encode()))
        self.assert_scores(self.objects("score", MODEL, packed)[0], expected)

    def test_frames_may_lack_labels(self) -> None:
        whole = self.score(frame("energy=-9"))
        mixed = frame("energy=-9", "") + frame("energy=None") + frame("")
        row = self.score(mixed)
        self.assertEqual([row[key] for key in ("frames", "energy_frames", "force_frames")], [3, 1, 2])
        self.assertEqual(row["energy_rmse"], whole["energy_rmse"])
        self.assertAlmostEqual(row["force_mae"], whole["force_mae"], 12)
        self.assertIsNone(row["stress_rmse"])
        self.assertIsNone(self.score(frame("energy=-9"), "--energy-key", "none")["energy_mae"])
        self.assertIn("energy is labelled in 1 of", self.output("score", MODEL, "-", text=mixed))

    def test_what_goes_unused_gets_a_warning(self) -> None:
        for text, words in [
            (frame("energy=-9", "REF_forces"), "REF_forces goes unused; --forces-key"),
            (frame("energy=-9 charge=1"), "takes no charge, so the key charge in frame 1"),
            (dimer('energy=1 stress="1 1 1 0 0 0"'), "frame 1: its stress goes unused"),
        ]:
            run = self.gradyn("score", MODEL, "-", text=text)
            self.assertEqual((run.returncode, run.stderr.count("\n")), (0, 1), run.stderr)
            self.assertIn(words, run.stderr)
        self.assertFalse(self.gradyn("score", MODEL, "-", text=dimer('energy=1 stress="0 0 0 0 0 0"')).stderr)

    def test_each_frame_has_its_own_charge(self) -> None:
        model = self.write("charged.onnx", charged_model())
        data = self.write("ions.xyz", dimer(f"charge=-1 energy={18 * TERM}") + dimer(f"energy={20 * TERM}"))
        for flags, error in [([], 0), (["--charge", -1], TERM / 2), (["--frame", 2, "--spin", 2], 10 * TERM)]:
            (row,) = self.objects("score", model, data, "--precision", "float64", *flags)
            self.assertAlmostEqual(row["energy_mae"], error, 12)
        self.assert_fails(
            self.gradyn("score", model, "-", text=dimer("charge=x energy=1")), "frame 1: the charge"
        )

    def test_bad_labels_are_refused_by_file_and_frame(self) -> None:
        for text, words in [
            (
                frame("REF_energy=1 note=x", "REF_forces"),
                "no label.*REF_energy, note.*REF_forces.*--energy-key",
            ),
            (DIMER, "no label"),
            (frame("energy=nan"), "energy holds 'nan', which is not finite"),
            (frame("energy=-9,5"), "must be one number"),
            (frame("energy=low"), "not a number"),
            (frame("", force="0 inf 0"), "'inf' for atom 0"),
            (frame('stress="1 2 3"'), "9 numbers, or 6"),
            (frame("energy=1", second="Cu"), "Cu"),
        ]:
            with self.subTest(words):
                self.write("data.xyz", frame("energy=1") + text)
                self.assert_fails(self.gradyn("score", MODEL, "data.xyz"), "data.xyz, frame 2", words)
        run = self.gradyn("score", MODEL, "-", "--energy-key", "E", text=frame("dft_energy=1"))
        self.assert_fails(run, "no frame of standard input has the key 'E'", "dft_energy")

    def test_the_plot_samples_many_points_and_keeps_the_worst(self) -> None:
        data = frame("energy=-9") * 600 + frame("energy=-8", force="0 0 500") + frame("energy=-9") * 600
        self.output("score", MODEL, "-", "--plot", "parity.svg", text=data)
        groups = {
            group.get("id"): group for group in ElementTree.parse(self.folder / "parity.svg").iter(f"{SVG}g")
        }
        points = {name: group.findall(f"{SVG}circle") for name, group in groups.items()}
        self.assertEqual(
            {name: len(found) for name, found in points.items()}, {"energy": 1201, "force": 3001}
        )
        places = [float(point.get("cx", "")) for point in points["force"]]
        self.assertGreater(max(places) - min(places), 250)

    def test_usage(self) -> None:
        data = self.write("data.svg", frame("energy=1"))
        for flags, words in [
            (["--plot", data], "is the data"),
            (["--plot", "plot.png"], "must end in .svg"),
            (["--plot", "-", "--json"], "standard output"),
            (["--stress-key", "REF_virial"], "use --virial-key REF_virial"),
            (["--stress-key", "a", "--virial-key", "b"], "only one"),
        ]:
            run = self.gradyn("score", MODEL, data, *flags)
            self.assertEqual(run.returncode, 2, run.stderr)
            self.assertIn(words, run.stderr)


if __name__ == "__main__":
    unittest.main()
