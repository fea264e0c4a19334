"""Tensors that lie in files beside the model."""

import os

import numpy as np
import onnx
import pytest
from graphs import model, normal
from numpy.testing import assert_allclose

import gradyn

X = normal(3, 4)


def save(folder, weights, **entries):
    """The entries replace what the tensor `w` says of its data."""
    graph = model(
        "(double[n, 4] x) => (double[n, 4] y) { p = MatMul(x, w) y = Add(p, b) }", b=np.ones(4), w=weights
    )
    folder.mkdir(exist_ok=True)
    (folder / "weights").unlink(missing_ok=True)
    onnx.save(graph, folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    for entry in graph.graph.initializer[1].external_data:
        entry.value = entries.get(entry.key, entry.value)
    (folder / "model.onnx").write_bytes(graph.SerializeToString())
    return folder / "model.onnx"


def run(path):
    return gradyn.Function(path, precision="float64", threads=1)({"x": X})["y"]


def test_the_cache_follows_the_data(tmp_path):
    for weights in (normal(4, 4), -normal(4, 4)):
        assert_allclose(run(save(tmp_path, weights)), X @ weights + 1, 1e-12)


def test_a_link_within_the_folder(tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / "below/link").symlink_to("../weights")
    assert_allclose(run(save(tmp_path, np.eye(4), location="below/link")), X + 1)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "../outer/weights"}, "must lie in the model's folder"),
        ({"location": "{}/outer/weights"}, "must lie in the model's folder"),
        ({"location": "link"}, "leads out of the model's folder"),
        ({"location": "linked/weights"}, "leads out of the model's folder"),
        ({"location": "absent"}, "cannot read its data in 'absent'"),
        ({"location": "pipe"}, "not a regular file"),
        ({"offset": "40"}, "run past the end"),
        ({"length": "-1"}, "not a count of bytes"),
        ({"length": "8"}, "but 1 numbers"),
        ({"location": "huge", "length": str(3 << 30)}, "larger than 2048 MB"),
    ],
)
def test_refused(entries, words, tmp_path):
    save(tmp_path / "outer", np.eye(4))
    folder = tmp_path / "out"
    path = save(folder, np.eye(4), **{key: value.format(tmp_path) for key, value in entries.items()})
    (folder / "link").symlink_to("../outer/weights")
    (folder / "linked").symlink_to("../outer")
    os.mkfifo(folder / "pipe")
    with (folder / "huge").open("wb") as sparse:
        sparse.truncate(4 << 30)
    with pytest.raises((gradyn.Error, OSError), match=f"tensor 'w'.*{words}"):
        run(path)


def test_bytes_have_no_folder(tmp_path):
    with pytest.raises(gradyn.ModelError, match="loaded by its path"):
        run(save(tmp_path, np.eye(4)).read_bytes())
