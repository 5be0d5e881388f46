"""The baseline of DCASE 2024 task 4, whose checkpoint holds a student and a teacher."""

from harken.convert.published.base import PublishedDetector, PublishedEncoder, renamed
from harken.model.weights import Weights, prefixed, under
from harken.networks.settings import CrnnSettings
from harken.postprocess.settings import Postprocessing, Rule

# The classes of DESED and MAESTRO in output order, each with the frames of its median filter.
_FILTERS = {
    "Alarm_bell_ringing": 3,
    "Blender": 9,
    "Cat": 9,
    "Dishes": 5,
    "Dog": 5,
    "Electric_shaver_toothbrush": 5,
    "Frying": 9,
    "Running_water": 7,
    "Speech": 11,
    "Vacuum_cleaner": 9,
    "cutlery and dishes": 7,
    "furniture dragging": 3,
    "people talking": 9,
    "children voices": 13,
    "coffee machine": 7,
    "footsteps": 1,
    "large_vehicle": 13,
    "car": 3,
    "brakes_squeaking": 13,
    "cash register beeping": 7,
    "announcement": 5,
    "shopping cart": 5,
    "metro leaving": 1,
    "metro approaching": 13,
    "door opens/closes": 17,
    "wind_blowing": 13,
    "birds_singing": 15,
}
_BLOCKS = 7
_RENAMES = [
    (r"^cnn\.cnn\.conv(\d)\.", r"blocks.\1.convolution."),
    (r"^cnn\.cnn\.batchnorm(\d)\.", r"blocks.\1.norm."),
    (r"^cnn\.cnn\.glu(\d)\.", r"blocks.\1."),
    (r"^rnn\.rnn\.", "gru.recurrence."),
    (r"^cat_tf\.", "merge."),
    (r"^dense\.", "detection_head."),
    (r"^dense_softmax\.", "attention_head."),
]


def detector(published: Weights, beats: PublishedEncoder, student: bool) -> PublishedDetector:
    """The student, or the teacher, which averages the student's weights and is usually better."""
    weights = renamed(under("sed_student." if student else "sed_teacher.", published), _RENAMES)
    for block in range(_BLOCKS):
        # Our gates are 1 by 1 convolutions.
        name = f"blocks.{block}.linear.weight"
        weights[name] = weights[name][..., None, None]
    network = CrnnSettings(
        channels=tuple(len(weights[f"blocks.{block}.norm.bias"]) for block in range(_BLOCKS)),
        gru_width=weights["gru.recurrence.weight_hh_l0"].shape[1],
        gru_layers=len(under("gru.recurrence.weight_hh_l", weights)) // 2,  # Two directions.
    )
    rules = {
        label: Rule(length=round(frames * network.frame, 3)) for label, frames in _FILTERS.items()
    }
    return PublishedDetector(
        beats.settings,
        network,
        weights | prefixed("encoder.", beats.weights),
        list(_FILTERS),
        Postprocessing(classes=rules),
    )
