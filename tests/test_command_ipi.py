"""End-to-end tests of `gradyn ipi`, against a server in this process."""

import json
import socket
import struct
import subprocess
import time
from typing import Any

from test_command import MODEL, PATIENCE, CommandTest, Run, flat, periodic, setUpModule  # noqa: F401

BOHR, HARTREE = 0.529177210903, 27.211386245988
CELL = [[4.1, 0.3, 0.1], [1.0, 3.9, -0.2], [0.4, -0.6, 4.4]]
NO_CELL = [[0.0] * 3] * 3
ATOMS = [[0.1, 0.0, 0.2], [1.5, 1.4, 1.3], [9.0, 2.9, 3.1]]
PLAIN = "3\n\n" + 3 * "Si 0 0 0\n"


def header(word: str) -> bytes:
    return word.ljust(12).encode()


def integer(value: int) -> bytes:
    return struct.pack("i", value)


def lengths(values: list[Any]) -> bytes:
    return b"".join(struct.pack("d", value / BOHR) for value in flat(values))


def cell_bytes(cell: list[list[float]]) -> bytes:
    return lengths([list(column) for column in zip(*cell, strict=True)]) + bytes(72)


def posdata(cell: list[list[float]], atoms: list[list[float]]) -> bytes:
    return header("POSDATA") + cell_bytes(cell) + integer(len(atoms)) + lengths(atoms)


def init(text: str) -> bytes:
    return header("INIT") + integer(0) + integer(len(text)) + text.encode()


def frame(cell: list[list[float]], atoms: list[list[float]], pbc: str = "T T T") -> str:
    text = periodic(" ".join(map(str, flat(cell))), *(f"Si {x} {y} {z}" for x, y, z in atoms))
    return text.replace('"\n', f'" pbc="{pbc}"\n')


class Ipi(CommandTest):
    def launch(self, structure: str, *flags: object) -> None:
        path = self.write("start.xyz", structure)
        self.client = self.start("ipi", MODEL, path, "--precision", "float64", *flags)

    def accept(self, listener: socket.socket) -> None:
        listener.settimeout(PATIENCE)
        self.peer = self.enterContext(listener.accept()[0])
        self.peer.settimeout(PATIENCE)

    def listen(self) -> socket.socket:
        path = self.folder / "socket"
        path.unlink(missing_ok=True)
        return self.enterContext(socket.create_server(str(path), family=socket.AF_UNIX))

    def connect(self, structure: str = PLAIN, *flags: str) -> None:
        listener = self.listen()
        self.launch(structure, "--unix", self.folder / "socket", "--quiet", *flags)
        self.accept(listener)

    def finish(self) -> Run:
        self.peer.close()
        output, errors = self.client.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess([], self.client.returncode, output, errors)

    def read(self, layout: str) -> tuple[Any, ...]:
        data = b""
        while len(data) < struct.calcsize(layout):
            part = self.peer.recv(struct.calcsize(layout) - len(data))
            self.assertTrue(part, "the client has gone")
            data += part
        return struct.unpack(layout, data)

    def expect(self, message: bytes, answer: str) -> None:
        self.peer.sendall(message)
        self.assertEqual(self.read("12s"), (header(answer),))

    def assert_forces(self, *frames: str) -> None:
        """Asks for the results, which must be those of eval."""
        expected = self.objects("eval", MODEL, self.write("e.xyz", "".join(frames)), "--precision", "float64")
        count = len(frames)
        self.expect(header("GETFORCE"), "FORCEREADY")
        energy, atoms = self.read(f"{count}d"), self.read("i")
        forces, virial = self.read(f"{9 * count}d"), self.read(f"{9 * count}d")
        self.assertEqual((atoms, self.read(f"{count}i")), ((3,), (0,) * count))
        a, b, c = CELL
        volume = sum(a[i] * (b[i - 2] * c[i - 1] - b[i - 1] * c[i - 2]) for i in range(3))
        checks = [("energy", energy, HARTREE), ("forces", forces, HARTREE / BOHR)]
        if expected[0]["stress"]:
            checks.append(("stress", virial, -HARTREE / volume))
        for key, values, unit in checks:
            theirs = flat([result[key] for result in expected])
            error = max(abs(ours * unit - value) for ours, value in zip(values, theirs, strict=True))
            self.assertLess(error, 1e-11 * max(map(abs, theirs)), key)

    def test_a_whole_conversation_over_tcp(self) -> None:
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.launch(PLAIN, "--connect", f"127.0.0.1:{listener.getsockname()[1]}", "--json")
        self.accept(listener)
        self.expect(header("STATUS"), "NEEDINIT")
        self.expect(init("") + header("STATUS"), "READY")
        for atoms in [ATOMS, ATOMS[::-1]]:
            for byte in posdata(CELL, atoms):
                self.peer.sendall(bytes([byte]))
            self.expect(header("STATUS"), "HAVEDATA")
            self.assert_forces(frame(CELL, atoms))
            self.expect(header("STATUS"), "READY")
        self.peer.sendall(header("EXIT"))
        self.assertEqual(self.peer.recv(1), b"")
        run = self.finish()
        self.assertEqual((run.returncode, json.loads(run.stdout)), (0, {"evaluations": 2}))
        self.assertIn("counts as periodic", run.stderr)

    def test_the_file_says_what_is_periodic(self) -> None:
        cases = [(frame(CELL, ATOMS, pbc), CELL, pbc) for pbc in ["T F T", "F F F"]]
        for structure, cell, pbc in [*cases, (PLAIN, NO_CELL, "F F F")]:
            with self.subTest(structure):
                self.connect(structure)
                self.peer.sendall(posdata(cell, ATOMS))
                self.assert_forces(frame(CELL, ATOMS, pbc))
                run = self.finish()
                self.assertEqual((run.returncode, run.stdout, run.stderr), (0, "", ""))

    def test_a_batch(self) -> None:
        self.connect()
        cells, atoms = [CELL, [CELL[1], CELL[2], CELL[0]]], [ATOMS, ATOMS[::-1]]
        self.peer.sendall(init("a : 1, batch_size:2") + header("POSDATA") + integer(3))
        self.peer.sendall(b"".join(map(cell_bytes, cells)) + lengths(atoms))
        self.assert_forces(*map(frame, cells, atoms))

    def test_the_server_may_start_second(self) -> None:
        self.objects("info", MODEL, "--precision", "float64")
        self.launch(PLAIN, "--unix", "./socket")
        time.sleep(0.5)
        self.accept(self.listen())
        self.expect(header("STATUS"), "NEEDINIT")

    def test_a_server_that_disconnects_within_a_message(self) -> None:
        whole = posdata(CELL, ATOMS)
        cuts = [(whole[:5], "a header"), (whole[:12], "the cell"), (whole[:158], "the number of atoms")]
        for message, place in [*cuts, (whole[:-1], "the positions"), (init("text")[:-2], "INIT")]:
            with self.subTest(place):
                self.connect()
                self.peer.sendall(message)
                self.assert_fails(self.finish(), f"socket: the server disconnected while sending {place}")

    def test_a_server_that_does_not_take_the_forces(self) -> None:
        self.connect()
        self.peer.shutdown(socket.SHUT_RD)
        self.peer.sendall(posdata(CELL, ATOMS) + header("GETFORCE"))
        self.assert_fails(self.finish(), "disconnected before it took")

    def test_faulty_messages(self) -> None:
        for message, pattern in [
            (b"HELLO\x1b[0m\n  ", r"'HELLO\?\[0m\?  ', which is not in"),
            (header("GETFORCE"), "before it sent positions"),
            (posdata(CELL, ATOMS[:2]), "sent 2 atoms, but the structure file has 3"),
            (header("INIT") + integer(0) + integer(-1), "text of -1 bytes"),
            (init("batch_size:0"), "batch_size is not"),
            (posdata(CELL, [ATOMS[0]] * 3), "structure 1 from the server: .*atoms"),
            (posdata(CELL, [*ATOMS[:2], [float("nan"), 0, 0]]), "structure 1 from the server: .*atom 2"),
        ]:
            with self.subTest(pattern):
                self.connect()
                self.peer.sendall(message)
                self.assert_fails(self.finish(), pattern)

    def test_faults_that_are_found_before_connecting(self) -> None:
        path = self.write("start.xyz", PLAIN.replace("Si", "Ra", 1))
        self.assert_fails(self.gradyn("ipi", MODEL, path, "--unix", "./socket"), "start.xyz.*atom 0 is Ra")
        for flags, text in [
            ([], "either --unix"),
            (["--unix", "./socket", "--connect", "nonsense"], "either --unix"),
            (["--unix", 200 * "x"], "/tmp/ipi_xxx"),
            *((["--connect", bad], "is not HOST:PORT") for bad in ["31415", ":31415", "[]:1", "name:65536"]),
        ]:
            with self.subTest(flags):
                run = self.gradyn("ipi", MODEL, path, *flags)
                self.assertEqual(run.returncode, 2)
                self.assertIn(text, run.stderr)
