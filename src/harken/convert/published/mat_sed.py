"""What the code of MAT-SED's authors writes, on either of their branches."""

from harken.convert.published import passt
from harken.convert.published.base import PublishedDetector, count_layers, renamed
from harken.model.weights import Weights, prefixed, under, without
from harken.networks.settings import ContextSettings, Fusion, MatSedSettings
from harken.postprocess.settings import Postprocessing, Rule

# DESED's classes in output order, each with the seconds of the authors' median filter.
_FILTERS = {
    "Alarm_bell_ringing": 0.32,
    "Blender": 1.28,
    "Cat": 0.32,
    "Dishes": 0.32,
    "Dog": 0.32,
    "Electric_shaver_toothbrush": 1.28,
    "Frying": 1.28,
    "Running_water": 1.28,
    "Speech": 0.32,
    "Vacuum_cleaner": 1.28,
}
_RENAMES = [
    *passt.RENAMES,
    (r"^decoder\.encoder_blocks\.", "context.network.blocks."),
    (r"\.attn\.linear_pos\.", ".attention.position."),
    (r"\.attn\.pos_bias_u$", ".attention.content_bias"),
    (r"\.attn\.pos_bias_v$", ".attention.position_bias"),
    (r"^out_norm\.", "pool.norms.0."),
    (r"^classifier\.", "detection_head."),
    # The misspelling is theirs.
    (r"^at_adpater\.0\.f_att_token$", "tagging_head.pool.query"),
    (r"^at_adpater\.0\.frequency_att\.in_proj_", "tagging_head.pool.qkv."),
    (r"^at_adpater\.0\.frequency_att\.out_proj\.", "tagging_head.pool.output."),
    (r"^at_adpater\.1\.", "tagging_head.classifier."),
]


def is_first_stage(published: Weights) -> bool:
    """Whether it is from masked reconstruction, and so has untrained heads."""
    return "mask_token" in published


def detector(published: Weights) -> PublishedDetector:
    """The network, set up as the authors test it. A reconstruction head is dropped."""
    prefix = "backbone." if "backbone.cls_token" in published else "patch_transformer."
    encoder = passt.encoder(under(prefix, published))
    head = renamed(without((prefix, "mask_token", "mlm_mlp."), published), _RENAMES)
    context = ContextSettings(
        width=encoder.settings.width,
        heads=len(head["context.network.blocks.0.attention.content_bias"]),
        layers=count_layers("context.network.blocks.", head),
    )
    network = MatSedSettings(
        context=context,
        tagging="attention" if "tagging_head.pool.query" in head else "mean",
        fusion=Fusion(cover_every_frame=False),
    )
    rules = {label: Rule(length=seconds) for label, seconds in _FILTERS.items()}
    return PublishedDetector(
        encoder.settings,
        network,
        prefixed("encoder.", encoder.weights) | head,
        list(_FILTERS),
        Postprocessing(weak_mask=True, classes=rules),
    )
