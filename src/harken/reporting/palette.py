"""The colours that pages and pictures share."""

import numpy as np

# For classes, in turn. Each is dark enough to read as text on white.
COLOURS = ("#2f6fd0", "#c4521c", "#1d7f5c", "#b0479b", "#8f6d00", "#0f7f94", "#c9384e", "#6d5bd0")

# Red, green and blue, from silence to the loudest sound.
_INKS = np.array([(13, 16, 33), (52, 36, 110), (150, 50, 120), (238, 110, 70), (253, 235, 170)])
_INK_LEVELS = np.linspace(0, 255, len(_INKS))
_CHANNELS = [np.interp(np.arange(256), _INK_LEVELS, channel) for channel in _INKS.T]
# The colour of each level of a spectrogram: (256, 3).
SPECTROGRAM_COLOURS = np.stack(_CHANNELS, axis=1).astype(np.uint8)


def class_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]
