"""The ANI exporter, against torchani."""

import pytest
import torch
import torchani

from gradyn.export.ani import build_seeded


def test_one_member_with_repulsion(exports, tmp_path):
    torch.manual_seed(0)
    model = torchani.arch.simple_ani(
        ["H", "O", "C"], "wb97x-631gd", ensemble_size=2, radial_shifts=4, angular_shifts=2, repulsion=True
    )
    torch.save(model, tmp_path / "model.pt")
    exports("ani", tmp_path / "model.pt", "--member", 1)


@pytest.mark.slow
def test_ani2x_by_name(exports, monkeypatch):
    """torchani builds the model, and seeded weights stand in for its download."""
    monkeypatch.setattr(torchani.models, "_fetch_state_dict", lambda *_, **__: build_seeded().state_dict())
    exports("ani", "ANI-2x")


def test_refusals(command, tmp_path):
    torch.save({"weights": torch.ones(1)}, tmp_path / "state.pt")
    for words, reason in [
        (["ani9"], "neither a file nor"),
        ([tmp_path / "state.pt"], "not a whole ANI model"),
        (["--seeded", "--member", 8], "has no member 8"),
    ]:
        status, _, errors = command("ani", *words, "-o", tmp_path / "model.onnx")
        assert status == 1 and reason in errors
