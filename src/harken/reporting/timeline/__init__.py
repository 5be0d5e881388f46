"""A recording's timeline: its spectrogram, and a lane of scores and events for each class."""
