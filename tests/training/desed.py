"""A miniature of DESED and MAESTRO, with seeded checkpoints of the encoders beside it."""

import json

import numpy as np
import torch
from support.audio import tone, write_audio
from support.networks import published, published_small
from support.places import CONFORMANCE

from harken.training.recipe.files import read_recipe

DESED = read_recipe("mat-sed").data.classes
MAESTRO = ("car", "people talking", "footsteps", "cutlery and dishes")
RATE = 8000

# Each strong set's audio, its labels, and how its files' names start.
STRONG_SETS = [
    ("audio/train/strong_label_real", "metadata/train/audioset_strong.tsv", "Yreal"),
    ("audio/validation/validation", "metadata/validation/validation.tsv", "Ytest"),
    *(
        (f"dcase_synth/audio/{path}", f"dcase_synth/metadata/{path}.tsv", "")
        for path in (
            "train/synthetic21_train/soundscapes",
            "validation/synthetic21_validation/soundscapes",
        )
    ),
]


def write_recording(path, rng, seconds=10):
    noise = rng.normal(0, 0.02, round(seconds * RATE))
    sound = tone(seconds, RATE, rng.uniform(200, 3000)) * rng.random()
    write_audio(path, noise + sound, RATE, "pcm_s16le")


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_desed(root, rng):
    for folder, labels, prefix in STRONG_SETS:
        rows = ["filename\tonset\toffset\tevent_label"]
        rows += [f"{prefix}0.wav\t{n / 2}\t{n / 2 + 2}\t{label}" for n, label in enumerate(DESED)]
        # One clip has no events, and one has gone from YouTube.
        rows += [f"{prefix}1.wav\t\t\t", "Ygone_0.000_10.000.wav\t0\t1\tDog"]
        write_lines(root / labels, rows)
        write_recording(root / folder / f"{prefix}0.wav", rng)
        write_recording(root / folder / f"{prefix}1.wav", rng, 7.3)
    rows = ["filename\tevent_labels"]
    for index in range(6):
        rows.append(f"Y{index}.wav\t{','.join(DESED)}")
        write_recording(root / f"audio/train/weak/Y{index}.wav", rng)
    write_lines(root / "metadata/train/weak.tsv", rows)
    write_recording(root / "audio/train/unlabel_in_domain/Yu.wav", rng)


def write_maestro(root, rng):
    for name in ("city_center_01", "city_center_02", "city_center_05"):
        write_recording(root / f"development_audio/city_center/{name}.wav", rng, 21.5)
        rows = [
            f"{second}\t{second + 1}\t{label}\t{rng.random():.3f}"
            for second in range(21)
            for label in MAESTRO
        ]
        write_lines(root / f"development_annotation/city_center/{name}.txt", rows)


def write_miniature(root, full_size):
    """With `passt.pt` and `beats.pt`, which are narrow unless `full_size`."""
    rng = np.random.default_rng(0)
    write_desed(root, rng)
    write_maestro(root / "MAESTRO_original/maestro_dev", rng)  # As DCASE's script leaves it.
    seeded = published if full_size else published_small
    torch.save(seeded("passt"), root / "passt.pt")
    layout = json.loads((CONFORMANCE / "beats.layout.json").read_text())
    torch.save({"cfg": layout["cfg"], "model": seeded("beats")}, root / "beats.pt")
    return root
