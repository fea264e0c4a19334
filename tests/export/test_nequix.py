"""The Nequix exporter, against the nequix package."""

import equinox
import jax
import nequix.model
import numpy as np
import pytest

from gradyn.export import export_jax
from gradyn.export._family import Seeded
from gradyn.export.nequix import load, seeded


def varied(**changes):
    """Return a tiny model whose gains are not all one, as they are before training."""
    model, config = seeded("tiny", 0, **changes).model
    vary = lambda x: x * jax.numpy.linspace(0.7, 1.3, x.shape[-1]) if equinox.is_inexact_array(x) else x  # noqa: E731
    return jax.tree.map(vary, model), config


@pytest.mark.parametrize(
    "changes",
    [{"n_layers": 3}, pytest.param({"index_weights": True, "layer_norm": False}, marks=pytest.mark.slow)],
)
def test_jax_weights(exports, tmp_path, changes):
    nequix.model.save_model(tmp_path / "model.nqx", *varied(**changes))
    exports("nequix", tmp_path / "model.nqx", outputs=["embeddings"])


@pytest.mark.parametrize("architecture", ["tiny", pytest.param("nequix", marks=pytest.mark.slow)])
def test_the_jax_model_itself_exports(tmp_path, architecture):
    loaded = load(Seeded(varied()) if architecture == "tiny" else seeded(architecture, 0))
    kinds = np.searchsorted(loaded.elements, np.arange(loaded.elements[-1] + 1)).astype(np.int32)

    def energies(numbers, centers, neighbors, vectors):
        return loaded.original.node_energies(vectors, jax.numpy.asarray(kinds)[numbers], neighbors, centers)[
            :, 0
        ]

    limits = {"cutoff": loaded.cutoff, "elements": loaded.elements}
    report = export_jax(energies, tmp_path / "model.mlir", **limits, calculator=loaded.calculator)
    assert report.frames > 2 and not report.failures


@pytest.mark.slow
def test_torch_weights_hold_the_same_model(command, exports, tmp_path):
    from nequix.torch_impl.model import save_model
    from nequix.torch_impl.utils import convert_model_jax_to_torch

    model = exports("nequix", "--seeded", "tiny", "--save-checkpoint", tmp_path / "model.nqx")
    original = nequix.model.load_model(tmp_path / "model.nqx")
    save_model(tmp_path / "model.pt", *convert_model_jax_to_torch(*original, False))
    status, output, errors = command("nequix", tmp_path / "model.pt", "--check", model)
    assert status == 0, output + errors
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".nqx", ".onnx", ".pt"]


def test_refusals(command, tmp_path):
    (tmp_path / "text.nqx").write_text("no model")
    for source, reason in [
        ("nequix-9", "neither a file nor one of nequix-mp-1"),
        (tmp_path / "text.nqx", "text.nqx: cannot be read"),
    ]:
        status, _, errors = command("nequix", source, "-o", tmp_path / "model.onnx")
        assert status == 1 and reason in errors
