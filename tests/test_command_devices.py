"""End-to-end tests of devices that are missing, and of the first OpenCL device, such as PoCL's."""

import re
import unittest

from test_command import CRYSTAL, DIMER, MODEL, CommandTest, periodic, setUpModule  # noqa: F401

FRAMES = DIMER + CRYSTAL.read_text() + "1\n\nSi 0 0 0\n" + periodic("2.6 0 0 1 2.6 0 0 0 -2.6", "Si 9 0 0")


class Missing(CommandTest):
    def setUp(self) -> None:
        """Hides whatever drivers the machine has."""
        super().setUp()
        for name in ["libcuda.so.1", "libamdhip64.so.6", "libamdhip64.so.7", "libOpenCL.so.1"]:
            self.write(name, "")
        self.environment["LD_LIBRARY_PATH"] = str(self.folder)

    def test_every_kind_is_listed(self) -> None:
        devices = self.objects("devices")
        kinds = dict.fromkeys(device["device"].partition(":")[0] for device in devices)
        self.assertEqual(list(kinds), ["cpu", "cuda", "hip", "opencl"])
        self.assertTrue(all(devices[0][key] for key in ["available", "description", "arch", "memory_bytes"]))
        self.assertRegex(self.output("devices"), r"\Acpu +\w.* GB\ncuda +unavailable: no NVIDIA driver")

    def test_a_missing_driver_is_named_and_no_other_device_steps_in(self) -> None:
        missing = [device for device in self.objects("devices") if not device["available"]]
        self.assertLessEqual({"cuda", "opencl"}, {device["device"] for device in missing})
        for device in missing:
            with self.subTest(device["device"]):
                run = self.gradyn("eval", MODEL, CRYSTAL, "--device", device["device"])
                self.assert_fails(run, f"'{device['device']}'", re.escape(device["description"]))

    def test_there_is_one_cpu(self) -> None:
        self.assert_fails(self.gradyn("info", MODEL, "--device", "cpu:1"), "cpu:1.*cpu:0")


class OpenCL(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        first = next(device for device in self.objects("devices") if device["device"].startswith("opencl"))
        if not first["available"]:
            self.skipTest(first["description"])

    def test_it_agrees_with_the_cpu_and_with_itself(self) -> None:
        path = self.write("frames.xyz", FRAMES)
        for precision, tolerance in [("float32", 1e-4), ("float64", 1e-11)]:
            with self.subTest(precision):
                command = ["eval", MODEL, path, "--precision", precision]
                first, second = (self.objects(*command, "--device", "opencl") for _ in range(2))
                self.assert_agree(first, self.objects(*command), tolerance)
                self.assertTrue(first == second)
        self.assertEqual(self.objects("info", MODEL, "--device", "opencl")[0]["device"], "opencl:0")

    def test_frames_before_a_faulty_one_are_printed(self) -> None:
        path = self.write("frames.xyz", 2 * DIMER + "2\n\nSi 0 0 0\nRa 0 0 2\n" + DIMER.replace("2.3", "0"))
        run = self.gradyn("eval", MODEL, path, "--json", "--device", "opencl")
        self.assertEqual((run.returncode, len(run.stdout.splitlines())), (1, 2))
        self.assertIn("frame 3 (line 9): atom 1 is Ra", run.stderr)

    def test_its_profile_counts_the_products_that_the_cpus_does(self) -> None:
        counts = []
        for device in ["cpu", "opencl"]:
            (bench,) = self.objects("bench", MODEL, CRYSTAL, "--profile", "--device", device)
            profile = bench["profile"]
            counts.append(sum(step["operations"] for step in profile["steps"] if step["kind"] == "product"))
            self.assertGreater(
                min(profile["peak_operations_per_second"], profile["peak_bytes_per_second"]), 0
            )
        self.assertEqual(*counts)
        self.assertGreater(counts[0], 0)

    def test_a_wrong_number_is_refused(self) -> None:
        self.assert_fails(self.gradyn("info", MODEL, "--device", "opencl:99"), "opencl:99.*opencl:0")

    def test_a_compiled_model_runs_on_its_own_kind_of_device(self) -> None:
        self.output("compile", MODEL, "--device", "opencl", "-o", "silicon")
        self.assert_fails(self.gradyn("info", "silicon"), r"for opencl, not for cpu .*gradyn compile silicon")
        got, expected = (
            self.objects("eval", model, CRYSTAL, "--device=opencl") for model in ["silicon", MODEL]
        )
        self.assertTrue(got == expected)


if __name__ == "__main__":
    unittest.main()
