"""The reader of torch's files, against torch's own writer."""

import numpy as np
import pytest
import torch

from harken.convert.checkpoints import read_checkpoint, weights_of
from harken.errors import ModelError

pytestmark = pytest.mark.slow


@pytest.fixture(params=["zip", "legacy"])
def save(request, tmp_path):
    def save(contents):
        path = tmp_path / "checkpoint.pt"
        torch.save(contents, path, _use_new_zipfile_serialization=request.param == "zip")
        return path

    return save


def test_every_kind_of_tensor_is_read(save):
    matrix = torch.arange(24.0).reshape(4, 6)
    tensors = torch.nn.BatchNorm1d(3).state_dict()
    tensors.update(
        whole=matrix,
        shared=matrix,
        transposed=matrix.T,
        sliced=matrix[1:, 2::2],
        expanded=matrix[0].expand(3, -1),
        empty=torch.zeros(0, 3),
        parameter=torch.nn.Parameter(matrix + 1),
        half=matrix.half(),
        bfloat=matrix.bfloat16(),
        double=matrix.double(),
        flags=matrix > 5,
    )
    weights = weights_of(read_checkpoint(save(tensors)))
    assert list(weights) == list(tensors)
    for name, tensor in tensors.items():
        expected = tensor.detach().float() if tensor.is_floating_point() else tensor
        np.testing.assert_array_equal(weights[name], expected.numpy(), strict=True, err_msg=name)


def test_what_a_trainer_saves_beside_the_weights_does_no_harm(save):
    network = torch.nn.Linear(2, 2)
    optimiser = torch.optim.Adam(network.parameters())
    network(torch.ones(2)).sum().backward()
    optimiser.step()
    extras = [np.float64(1e-3), {1, 2}, torch.Size([2]), torch.device("cpu"), b"\xff"]
    contents = {"state_dict": network.state_dict(), "optimiser": optimiser.state_dict()}
    read = read_checkpoint(save(contents | {"extras": extras}))
    np.testing.assert_array_equal(read["state_dict"]["weight"], network.weight.detach())


def test_code_in_a_file_is_not_run(save, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    with pytest.raises(ModelError, match="holds only tensors"):
        read_checkpoint(save({"weight": torch.ones(1), "hook": MakesAFolder()}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_file_that_was_cut_short_is_refused(share, save):
    path = save({"weight": torch.ones(10_000)})
    contents = path.read_bytes()
    path.write_bytes(contents[: int(share * len(contents))])
    with pytest.raises(ModelError, match=r"checkpoint\.pt: is damaged"):
        read_checkpoint(path)
