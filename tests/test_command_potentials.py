"""The potentials of examples/kernels against what is known of them in closed form or from their papers."""

import unittest

from test_command import CRYSTAL, ROOT, CommandTest, flat, periodic, setUpModule  # noqa: F401

KERNELS = ROOT / "examples/kernels"


def diamond(lattice: float) -> str:
    half, quarter = lattice / 2, lattice / 4
    return periodic(
        f"0 {half} {half} {half} 0 {half} {half} {half} 0", "Si 0 0 0", f"Si {quarter} {quarter} {quarter}"
    )


class Potentials(CommandTest):
    def evaluate(self, name: str, text: str, precision: str = "float64") -> list[dict]:
        return self.objects("eval", KERNELS / f"{name}.cu", "-", "--precision", precision, text=text)

    def test_an_argon_dimer_has_its_minimum_and_its_zero(self) -> None:
        dimers = "".join(f"2\n\nAr 0 0 0\nAr 0 0 {r}\n" for r in [3.4 * 2 ** (1 / 6), 3.4])
        minimum, zero = self.evaluate("lennard_jones", dimers)
        self.assertAlmostEqual(minimum["energy"] - zero["energy"], -0.0104, places=14)
        self.assertAlmostEqual(minimum["forces"][1][2], 0, places=14)
        self.assertAlmostEqual(zero["forces"][1][2], 24 * 0.0104 / 3.4, places=14)

    def test_stillinger_webers_diamond_rests_at_twice_epsilon(self) -> None:
        (crystal,) = self.evaluate("stillinger_weber", diamond(2.0951 * 2 ** (1 / 6) * 4 / 3**0.5))
        self.assertAlmostEqual(crystal["energy"] / 2, -2 * 2.1683, places=8)
        self.assertLess(max(map(abs, flat(crystal["stress"]))), 1e-8)

    def test_tersoffs_diamond_has_its_lattice_and_cohesion(self) -> None:
        small, large = self.evaluate("tersoff", diamond(5.425) + diamond(5.435))
        self.assertTrue(small["stress"][0][0] < 0 < large["stress"][0][0])
        self.assertAlmostEqual(small["energy"] / 2, -4.63, places=2)

    def test_copper_as_three_launches_has_its_lattice_and_cohesion(self) -> None:
        cells = "".join(periodic(f"0 {h} {h} {h} 0 {h} {h} {h} 0", "Cu 0 0 0") for h in [1.8025, 1.8125])
        small, large = self.evaluate("eam", cells)
        self.assertTrue(small["stress"][0][0] < 0 < large["stress"][0][0])
        self.assertAlmostEqual(small["energy"], -3.544, places=2)

    def test_forces_are_the_slope_of_the_energy_for_few_and_for_crowded_neighbours(self) -> None:
        for name in ["stillinger_weber", "tersoff"]:
            for others in [["0.3 0 2.9"], ["0.3 0 2.9", "1.1 0.4 0.2", "-2 1 0.5"]]:
                rest = "".join(f"Si {position}\n" for position in others)
                text = "".join(f"{1 + len(others)}\n\nSi {x} 0 0\n{rest}" for x in [-1e-5, 0, 1e-5])
                with self.subTest(name, neighbours=len(others)):
                    before, here, after = self.evaluate(name, text)
                    slope = (after["energy"] - before["energy"]) / 2e-5
                    self.assertAlmostEqual(here["forces"][0][0] / slope, -1, places=6)

    def test_float32_agrees_with_float64(self) -> None:
        for name in ["stillinger_weber", "tersoff"]:
            with self.subTest(name):
                text = CRYSTAL.read_text()
                self.assert_agree(self.evaluate(name, text, "float32"), self.evaluate(name, text), 1e-4)


if __name__ == "__main__":
    unittest.main()
