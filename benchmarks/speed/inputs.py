"""Seeded audio, labels, scores and full-size models to time. Each is made once, and then found in its place."""

import sys
import wave
from pathlib import Path

import numpy as np

import harken
from harken.audio import stream
from harken.files import replacing, write_text

CONFORMANCE = Path(__file__).parent.parent / "tests" / "conformance"
sys.path.append(str(CONFORMANCE))
import seeded  # noqa: E402

RATE = 44_100
HEADER = "filename\tonset\toffset\tevent_label\n"


def _tens_of_seconds(count: int, rate: int = RATE):
    """Stretches of the example recording at random levels, over faint noise, so that no window is silent."""
    example, rng = np.concatenate(list(stream(harken.EXAMPLE, rate))), np.random.default_rng(0)
    noise = rng.normal(0, 3e-4, 10 * rate)
    for _ in range(count):
        stretch = np.resize(np.roll(example, rng.integers(len(example))), 10 * rate)
        yield (32767 * (stretch * rng.uniform(0.1, 0.9) + noise)).astype("<i2").tobytes()


def _write_wav(path: Path, blocks, rate: int = RATE) -> None:
    with replacing(path) as draft, wave.open(str(draft), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        for block in blocks:
            file.writeframes(block)


def recording(work: Path, seconds: int, rate: int = RATE) -> Path:
    if not (path := work / f"{seconds}s.wav").exists():
        _write_wav(path, _tens_of_seconds(seconds // 10, rate), rate)
    return path


def labelled_folder(work: Path, files: int) -> Path:
    """Ten-second files with the same audio as one recording, and beside them a table of `everyday`'s events."""
    folder = work / f"{files}-files"
    if not (table := folder.with_suffix(".tsv")).exists():
        for index, block in enumerate(_tens_of_seconds(files)):
            _write_wav(folder / f"{index}.wav", [block])
        harken.detect(folder, work / "found.tsv", overwrite=True)
        rows = [
            row.rpartition("\t")[0] + "\n"
            for row in (work / "found.tsv").read_text().splitlines()[1:]
        ]
        write_text(table, HEADER + "".join(rows))
    return folder


def scored_clips(clips: int, classes: int):
    """A reference, and 250 frames of noise in every class, raised where a clip's four events are."""
    rng, names, times = (
        np.random.default_rng(0),
        tuple(f"c{index}" for index in range(classes)),
        np.arange(251) / 25,
    )
    reference, scores = {}, {}
    for clip in (f"{index}.wav" for index in range(clips)):
        values, reference[clip] = rng.uniform(0, 0.3, (250, classes)), []
        for column in rng.choice(classes, 4, replace=False):
            first, length = rng.integers(200), rng.integers(5, 50)
            values[first : first + length, column] += rng.uniform(0.1, 0.7)
            reference[clip].append(harken.Event(names[column], first / 25, (first + length) / 25))
        scores[clip] = harken.Scores(values.astype(np.float32), times, names)
    return reference, scores


def score_files(work: Path, clips: int, classes: int) -> list[str | Path]:
    """The same on disk, as options for `harken evaluate`."""
    folder = work / f"{clips}x{classes}-scores"
    table, durations = folder.with_suffix(".tsv"), folder.with_suffix(".durations.tsv")
    if not table.exists():
        folder.mkdir(exist_ok=True)
        reference, scores = scored_clips(clips, classes)
        for clip, own in scores.items():
            columns, header = (
                np.column_stack([own.times[:-1], own.times[1:], own.values]),
                "\t".join(own.classes),
            )
            path = (folder / clip).with_suffix(".tsv")
            np.savetxt(path, columns, "%.6f", "\t", header=f"onset\toffset\t{header}", comments="")
        write_text(durations, "filename\tduration\n" + "".join(f"{clip}\t10\n" for clip in scores))
        rows = (
            f"{clip}\t{e.onset}\t{e.offset}\t{e.label}\n"
            for clip, events in reference.items()
            for e in events
        )
        write_text(table, HEADER + "".join(rows))
    return ["--reference", table, "--scores", folder, "--durations", durations]


def label_table(work: Path, rows: int) -> Path:
    if not (path := work / f"{rows}-labels.tsv").exists():
        onsets = np.random.default_rng(0).uniform(0, 9, rows)
        lines = (
            f"{row // 5}.wav\t{onset:.3f}\t{onset + 0.8:.3f}\tc{row % 7}\n"
            for row, onset in enumerate(onsets)
        )
        write_text(path, HEADER + "".join(lines))
    return path


def weights(layout: str):
    import torch

    return {
        name: torch.from_numpy(value)
        for name, value in seeded.tensors(CONFORMANCE / f"{layout}.layout.json").items()
    }


def network(name: str):
    """A published network at full size, with seeded weights."""
    import torch

    from harken.convert import checkpoints, importing
    from harken.networks.crnn import Crnn
    from harken.networks.settings import CrnnSettings

    if name == "mat-sed":
        return importing.mat_sed_network(checkpoints.under("module.", weights(name)), Path(name))
    if name == "audioset-small":
        return importing.frame_mn_network(weights("frame-mn10"), Path(name))
    audioset = importing.beats_strong_network(weights("beats-strong"), Path(name))
    if name == "audioset":
        return audioset
    torch.manual_seed(0)
    interactive = Crnn(audioset.encoder.settings, CrnnSettings(exchanges=4), 27)
    interactive.encoder.load_state_dict(audioset.encoder.state_dict())
    for exchange in interactive.exchanges:
        for side in (exchange.to_rows, exchange.to_tokens):
            side.output.reset_parameters()  # Zeros might be optimised away.
    return interactive.eval()


def model(work: Path, name: str, precision: str) -> Path:
    """A folder for that network. Every linear layer is in int8 or none is, as seeded weights can earn nothing."""
    if not (work / f"{name}-int8" / "model.json").exists():
        from harken.convert.export import export_graph
        from harken.convert.quantise import quantise_whole
        from harken.model.description import Description
        from harken.model.timing import Timing

        built = network(name)
        encoder = built.encoder.settings if hasattr(built, "encoder") else None
        classes = tuple(f"c{index}" for index in range(built.detection_head.out_features))
        description = Description(
            classes=classes,
            timing=Timing.of(encoder, built.settings),
            encoder=encoder,
            network=built.settings,
        )
        exact, int8 = (work / f"{name}-{each}" for each in ("float32", "int8"))
        description.write(exact / "model.json")
        export_graph(built, description.timing.window, exact / "model.onnx")
        int8.mkdir(exist_ok=True)
        quantise_whole(exact / "model.onnx", int8 / "model.onnx")
        description.write(int8 / "model.json")
    return work / f"{name}-{precision}"
