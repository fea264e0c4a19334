"""Models past each stated limit are refused, in a process whose memory and processor time are capped."""

import os
import resource
import subprocess
import sys

import onnx
import pytest
from graphs import model

LOAD = """
import sys, gradyn
try:
    gradyn.Function(sys.argv[1])
except gradyn.ModelError as error:
    print(error)
"""
PORTS = "(float[2] x) => (float[2] y)"


def calls(depth, body):
    levels = [f"F{level} (x) => (y) {{ {body.format(f'local.F{level + 1}')} }}" for level in range(depth)]
    return model(f"{PORTS} {{ y = local.F0(x) }}", *levels, f"F{depth} (x) => (y) {{ y = Identity(x) }}")


def delimited(field, payload):
    length = bytes((len(payload) >> shift & 0x7F) | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))
    return bytes([field << 3 | 2]) + length + payload


def with_nodes(encoded):
    """Protobuf merges a second graph into the first."""
    return model(f"{PORTS} {{ }}").SerializeToString() + delimited(7, encoded)


def branches(depth):
    """Written by hand, since protobuf's own library has a limit too."""
    head = onnx.helper.make_node("If", ["x"], ["y"]).SerializeToString()
    graph = b""
    for _ in range(depth):
        graph = delimited(1, head + delimited(5, delimited(1, b"then_branch") + delimited(6, graph)))
    return with_nodes(graph)


def loop(turns, body, size=2, first="Identity"):
    return model(
        f"""(float[1, {size}] x) => (float[] y) {{
            z = {first}(x)
            y = Loop(turns, "", z) <body = b (int64 i, bool c, float[] h) => (bool c, float[] g) {{
                {body} }}> }}""",
        turns=turns,
    )


def constant(entries):
    graph = model(f"{PORTS} {{ y = Add(x, big) }}")
    graph.graph.initializer.append(
        onnx.helper.make_tensor("big", onnx.TensorProto.INT8, [entries], bytes(entries), True)
    )
    return graph


CASES = {
    "fields": (lambda: with_nodes(delimited(1, b"\x0a\x00" * 4_000_001)), "more than 4000000 nodes, names"),
    "recursion": (
        lambda: model(f"{PORTS} {{ y = local.F(x) }}", "F (x) => (y) { y = local.F(x) }"),
        "32 deep",
    ),
    "deep calls": (lambda: calls(33, "y = {0}(x)"), "32 deep"),
    "deep branches": (lambda: branches(5000), "32 deep"),
    "doubling calls": (lambda: calls(30, "a = {0}(x) y = {0}(a)"), "more than 500000 nodes"),
    "turns": (lambda: loop(2**62, "g = Identity(h)"), "more than 500000 nodes"),
    "axes": (lambda: model(f"{PORTS} {{ y = Unsqueeze(x, a) }}", a=range(12)), "more than 12 axes"),
    "constant": (lambda: constant(2**25 + 1), "more than 33554432 entries"),
    # These three are limits of row programs, which Shrink asks for.
    "row": (
        lambda: model(f"{PORTS} {{ e = Expand(x, s) y = Shrink(e) }}", s=[2**24 + 1, 2]),
        "more than 33554432 entries",
    ),
    "work": (lambda: loop(10**5, "g = Identity(h)", 10**5, "Shrink"), "more than 1073741824 entries"),
    "unrolled": (lambda: loop(10**5, "g = Asinh(h)", first="Shrink"), "more than 2000000 nodes"),
    "operands": (
        lambda: model(f'{PORTS} {{ y = Einsum<equation = "{",".join("i" * 17)}">({",".join("x" * 17)}) }}'),
        "more than 16 operands",
    ),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.parametrize("name", CASES)
def test_refused(name, tmp_path):
    make, words = CASES[name]
    content = make()
    path = tmp_path / "model.onnx"
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", LOAD, path]
    done = subprocess.run(
        command, preexec_fn=cap, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert words in done.stdout
