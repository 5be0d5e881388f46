import logging

import pytest
from support.training import write_sets


@pytest.fixture(scope="session")
def sets(tmp_path_factory):
    return write_sets(tmp_path_factory.mktemp("sets"))


@pytest.fixture
def warnings():
    """The warnings that harken logs, as they come."""
    messages = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    logger = logging.getLogger("harken.training")
    logger.addHandler(handler)
    yield messages
    logger.removeHandler(handler)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """In place of pre-training: each channel follows five bands, and the layers change little."""
    import torch
    from support.networks import tiny_network

    from harken.convert.writing import write_encoder
    from harken.model.description import EncoderDescription

    network = tiny_network().encoder
    for name, parameter in network.named_parameters():
        if "norm" not in name:
            parameter.data *= 0.02
    network.first_convolution.weight.data[:, 80:160] = torch.eye(16).repeat_interleave(5, dim=1)
    network.second_convolution.weight.data[:, 16:32] = torch.eye(16)
    folder = tmp_path_factory.mktemp("encoder")
    weights = network.state_dict(prefix="encoder.")
    write_encoder(folder, weights, EncoderDescription(encoder=network.settings))
    return folder


_MAT_SED = """
network.window = 2.0
network.frame = 0.04
network.overlap = 0.2
network.context = { width = 16, heads = 2, layers = 1, channel_dropout = 0 }
augmentation.speed = 0.02
"""
_LEARNING_FAST = """
[stages.detection]
steps = 80
validate_every = 40
learning_rates = { context = 2e-2, heads = 1e-1 }
objective.teacher_decay = 0.8
"""
_SHRUNK = {
    "quick": """
network = { window = 1.28, bands = 16, channels = [4, 4, 8, 16], width = 16, layers = 1 }
beside.precision = "float32"
beside.cached_examples = 40
beside.network = { window = 2.0, context = { width = 16, channel_dropout = 0 } }
"""
    + _LEARNING_FAST.replace("[stages", "[beside.stages")
    + _LEARNING_FAST.replace("{ context", "{ cnn = 2e-2, context"),
    "frozen-encoder": _MAT_SED
    + "cached_examples = 80\nstages.reconstruction.steps = 2"
    + _LEARNING_FAST
    + "batch = { strong = 6, weak = 2, unlabelled = 1 }",
    "frozen-encoder-deep": _MAT_SED + "cached_examples = 80" + _LEARNING_FAST,
    "mat-sed-small": _MAT_SED
    + """
stages.reconstruction.steps = 2
stages.heads.steps = 2
[stages.end-to-end]
steps = 4
validate_every = 2
objective.fusion = { window = 1.0, step = 1.0 }
""",
    "crnn-small": """
network = { window = 2.0, overlap = 0.2, channels = [4, 4, 4, 4, 4, 4, 8], gru_width = 8 }
stages.detection = { steps = 8, validate_every = 4 }
""",
}


@pytest.fixture(scope="session")
def recipes(encoder, tmp_path_factory):
    """Files by the name of the built-in recipe that each shrinks, on the tiny encoder."""
    folder = tmp_path_factory.mktemp("recipes")
    for base, changes in _SHRUNK.items():
        (folder / f"{base}.toml").write_text(
            f"extends = '{base}'\n"
            f"encoder = {{ weights = '{encoder}', layers = 3, taps = [1, 2] }}\n"
            f"precision = 'float32'\ntuning.methods = ['median', 'edges']\n{changes}"
        )
    return {base: folder / f"{base}.toml" for base in _SHRUNK}
