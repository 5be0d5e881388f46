"""Each source of a recording's start, in a file built to its published layout."""

import os
import struct
from datetime import datetime

import av
import numpy as np
import pytest
from support.formats.wav import chunk, wav

from harken.audio.clock import ClockOptions, start_time
from harken.errors import UsageError

SECOND = np.zeros(8000, np.int16)
AUDIOMOTH = (
    "Recorded at 23:00:05 02/01/2027 (UTC{}) by AudioMoth 24F319055FDF2F5B at medium gain "
    "while battery was 4.5V and temperature was 11.2C."
)


def start(path, **options):
    time = start_time(path, ClockOptions.of(options))
    return time and time.isoformat()


def write(path, **chunks):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(wav(SECOND, 8000, **chunks))
    return path


def write_tagged(path, codec, tags):
    """Ten seconds of audio."""
    options = {"movflags": "use_metadata_tags"} if any("." in key for key in tags) else {}
    with av.open(str(path), "w", container_options=options) as container:
        container.metadata.update(tags)
        track = container.add_stream(codec, rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.tile(SECOND, (1, 10)), format="s16", layout="mono")
        frame.sample_rate, frame.pts = 8000, 0
        container.mux([*track.encode(frame), *track.encode(None)])
    return path


def bext(date_and_time):
    return chunk(b"bext", bytes(256 + 32 + 32) + date_and_time + bytes(264))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2027-01-02T23:00:05", "2027-01-02T23:00:05"),
        ("2027-01-02T23:00:05Z", "2027-01-02T23:00:05+00:00"),
        ("2027-01-02T23:00:05.250+05:30", "2027-01-02T23:00:05.250000+05:30"),
        (" 2027-01-02 23:00:05-7:00\r", "2027-01-02T23:00:05-07:00"),
        ("soon", "2020-01-01T00:00:00"),
    ],
)
def test_guano_after_the_samples_outranks_the_name(written, expected, tmp_path):
    guano = chunk(b"guan", f"GUANO|Version: 1.0\nMake: Ünï\nTimestamp:{written}\n".encode())
    assert start(write(tmp_path / "20200101_000000.wav", after=guano)) == expected


def test_wildlife_acoustics_chunk(tmp_path):
    fields = {0: b"\1\0", 1: b"SM4", 5: b"2027-01-02 23:00:05-05:00"}
    content = b"".join(struct.pack("<HI", key, len(value)) + value for key, value in fields.items())
    path = write(tmp_path / "a.wav", after=chunk(b"wamd", content))
    assert start(path) == "2027-01-02T23:00:05-05:00"


@pytest.mark.parametrize(
    ("written", "zone"),
    [("", "+00:00"), ("+2", "+02:00"), ("-3:30", "-03:30"), ("-0:30", "-00:30"), ("+12", "+12:00")],
)
def test_audiomoth_comment(written, zone, tmp_path):
    comment = chunk(b"ICMT", AUDIOMOTH.format(written).encode().ljust(384, b"\0"))
    path = write(tmp_path / "a.WAV", before=chunk(b"LIST", b"INFO" + comment))
    assert start(path) == f"2027-01-02T23:00:05{zone}"


def test_audiomoth_comment_outlives_conversion(tmp_path):
    path = write_tagged(tmp_path / "a.flac", "flac", {"comment": AUDIOMOTH.format("+1")})
    assert start(path) == "2027-01-02T23:00:05+01:00"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (b"2027-01-0223:00:05", "2027-01-02T23:00:05"),
        (b"2027:01:0223-00-05", "2027-01-02T23:00:05"),
        (b"1970-01-0100:00:00", None),
        (bytes(18), None),
    ],
)
def test_broadcast_wave_states_no_zone(written, expected, tmp_path):
    assert start(write(tmp_path / "ZOOM0001.WAV", before=bext(written))) == expected


CREATED = {"creation_time": "2027-01-02T22:00:10Z"}
ANDROID = CREATED | {"com.android.version": "14"}
IPHONE = CREATED | {"com.apple.quicktime.creationdate": "2027-01-02T23:00:00+0100"}


@pytest.mark.parametrize(
    ("name", "tags", "expected"),
    [
        ("memo.m4a", CREATED, "2027-01-02T22:00:10+00:00"),
        ("memo.m4a", ANDROID, "2027-01-02T22:00:00+00:00"),
        ("IMG_0001.mov", IPHONE, "2027-01-02T23:00:00+01:00"),
        ("VID_20270102_230000.mp4", ANDROID, "2027-01-02T23:00:00+01:00"),
        ("2027-01-02-17-00-00.m4a", CREATED, "2027-01-02T17:00:00-05:00"),
        ("exported_20261224_180000.m4a", CREATED, "2026-12-24T18:00:00"),
        ("memo.m4a", {}, None),
    ],
)
def test_a_phones_creation_time(name, tags, expected, tmp_path):
    assert start(write_tagged(tmp_path / name, "alac", tags)) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("S4A03895_20270102_230005.wav", "2027-01-02T23:00:05"),
        ("SM3_0+1_20270102$230005.wav", "2027-01-02T23:00:05"),
        ("20270102_230005T.WAV", "2027-01-02T23:00:05"),
        ("24F319055FDF2F5B_20270102_230005.WAV", "2027-01-02T23:00:05"),
        ("5E9089F0.WAV", "2020-04-10T15:00:00+00:00"),
        ("SwiftOne_20270102_230005(-0500).wav", "2027-01-02T23:00:05-05:00"),
        ("Swift_20270102_230005Z.wav", "2027-01-02T23:00:05+00:00"),
        ("20270102T230005+1000_REC.wav", "2027-01-02T23:00:05+10:00"),
        ("20270102_230005-0001.wav", "2027-01-02T23:00:05"),
        ("20270102_230005_Zoo.wav", "2027-01-02T23:00:05"),
        ("270102-230005.WAV", "2027-01-02T23:00:05"),
        ("Voice 270102_230005.m4a", "2027-01-02T23:00:05"),
        ("5678.270102230005.wav", "2027-01-02T23:00:05"),
        ("20270102230005.mp3", "2027-01-02T23:00:05"),
        ("PXL_20270102_230005250.mp4", "2027-01-02T23:00:05.250000"),
        ("2027-01-02 23-00-05.mkv", "2027-01-02T23:00:05"),
        ("2027_01_02_23_00_05.mp3", "2027-01-02T23:00:05"),
        ("2027-01-02_230005.wav", "2027-01-02T23:00:05"),
        ("2027-01-02 23.00.wav", "2027-01-02T23:00:00"),
        ("2027-01-02-birdnet-23:00:05.wav", "2027-01-02T23:00:05"),
        ("WhatsApp Audio 2027-01-02 at 11.00.05 PM.ogg", "2027-01-02T23:00:05"),
        ("20271302_230005.wav", None),
        ("20270102.wav", None),
        ("270102_0001.wav", None),
        ("60123456.wav", None),
        ("5e9089f0.wav", None),
        ("site-120101-130101.wav", None),
        ("1-100032-A-0.wav", None),
    ],
)
def test_usual_names(name, expected, tmp_path):
    assert start(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("pond 02.01.2027 2300.wav", "%d.%m.%Y %H%M", "2027-01-02T23:00:00"),
        ("2027-01-02/pond_2300.wav", "%Y-%m-%d/*_%H%M", "2027-01-02T23:00:00"),
        ("2Jan27_11PM+0100.wav", "%d%b%y_%I%p%z", "2027-01-02T23:00:00+01:00"),
        ("cam_1798930800.wav", "cam_%s", "2027-01-02T23:00:00+00:00"),
        ("other.wav", "%d.%m.%Y", "2020-01-01T00:00:00"),
    ],
)
def test_a_pattern_outranks_metadata_where_it_matches(name, pattern, expected, tmp_path):
    path = write(tmp_path / name, before=bext(b"2020-01-0100:00:00"))
    assert start(path, clock_pattern=pattern) == expected


@pytest.mark.parametrize("pattern", ["%H%M", "YYYYMMDD", "%Y%m%d%Q", "%Y%m%d_%H%m"])
def test_a_pattern_that_states_no_date_is_refused(pattern):
    with pytest.raises(UsageError, match="clock_pattern"):
        ClockOptions.of({"clock_pattern": pattern})


def test_the_modification_time_is_the_end_and_is_used_only_when_asked(tmp_path):
    path = write(tmp_path / "a.wav")
    closed = datetime(2027, 1, 2, 23, 0, 6).timestamp()
    os.utime(path, (closed, closed))
    assert start(path) is None
    assert start(path, modified_time=True) == "2027-01-02T23:00:05"
