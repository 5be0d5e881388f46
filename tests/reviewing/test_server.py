"""A review through the calls that its page makes."""

import base64
import json
import socket
from urllib.parse import urlsplit

import numpy as np
import pytest
from support.audio import tone, write_audio
from support.reviews import CANDIDATES, accept, call, request, saved, serve, write_candidates

import harken
from harken.events import Checked
from harken.labels.reading import read_labels
from harken.labels.sets import read_set
from harken.reviewing.orders import spread_turns
from harken.reviewing.precision import wilson_interval
from harken.reviewing.server import listen


@pytest.fixture
def folder(tmp_path):
    return write_candidates(tmp_path)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A review on which no request may have any effect."""
    folder = write_candidates(tmp_path_factory.mktemp("guarded"))
    (folder / "secret.txt").write_text("Not for the page.")
    with serve(folder) as url:
        yield url
    assert saved(folder) == []


REJECTION = json.dumps({"order": "surest", "candidate": 0})


def test_it_listens_on_the_loopback_address_only():
    with listen(None) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=%C3%A9%ff"])
def test_nothing_is_served_without_the_token(guarded, query):
    assert request(guarded, "GET", f"/{query}")[0] == 403
    assert request(guarded, "POST", f"/api/reject{query}", REJECTION)[0] == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "127.0.0.1.example.org"},
        {"Host": "example.org", "Origin": "http://example.org"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(guarded, headers):
    query = urlsplit(guarded).query
    assert request(guarded, "GET", f"/?{query}", None, headers)[0] == 403
    assert request(guarded, "POST", f"/api/reject?{query}", REJECTION, headers)[0] == 403


def test_a_forwarded_port_works(guarded):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert request(guarded, "GET", f"/?{urlsplit(guarded).query}", None, headers)[0] == 200


@pytest.mark.parametrize("path", ["/secret.txt", "/../secret.txt", "/audio/a.wav", "/%2e%2e/a.wav"])
def test_no_path_leads_to_a_file(guarded, path):
    assert request(guarded, "GET", f"{path}?{urlsplit(guarded).query}")[0] == 404


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("excerpt", {"candidate": 0, "start": 0, "end": 1, "path": "../secret.txt"}),
        ("excerpt", {"candidate": "../secret.txt", "start": 0, "end": 1}),
        ("excerpt", {"candidate": 4, "start": 0, "end": 1}),
        ("excerpt", {"candidate": 0, "start": 2, "end": 1}),
        ("excerpt", {"candidate": 0, "start": 60, "end": 61}),
        ("reject", {"order": "surest", "candidate": -1}),
        ("reject", {"order": "surest", "candidate": 4}),
        (
            "add",
            {"order": "surest", "candidate": 0, "box": {"label": "a", "onset": 2, "offset": 1}},
        ),
        (
            "add",
            {"order": "surest", "candidate": 0, "box": {"label": " ", "onset": 1, "offset": 2}},
        ),
    ],
)
def test_a_call_that_makes_no_sense_is_refused(guarded, name, body):
    target = f"/api/{name}?{urlsplit(guarded).query}"
    assert request(guarded, "POST", target, json.dumps(body))[0] == 400


def asked(url, **choices):
    """The confidences, in the order in which the candidates come."""
    confidences = []
    state = call(url, "state", **choices)
    while state["candidate"]:
        confidences.append(state["candidate"]["confidence"])
        state = call(url, "skip", candidate=state["candidate"]["id"], **choices)
    call(url, "unskip")
    return confidences


def test_orders(guarded):
    assert asked(guarded, order="surest") == [0.9, 0.8, 0.45, 0.3]
    assert asked(guarded, order="least-sure") == [0.3, 0.45, 0.8, 0.9]
    assert asked(guarded, order="spread")[:2] == [0.45, 0.8]
    assert asked(guarded, order="surest", only="dog") == [0.9, 0.45, 0.3]


@pytest.mark.parametrize("count", [5, 10, 40])
def test_the_first_few_of_a_spread_cover_all_scores_of_each_class(count):
    confidences = np.random.default_rng(0).permutation(1000) / 1000
    classes = (np.arange(1000) < 100).astype(int)
    turns = spread_turns(confidences, classes)
    assert np.bincount(classes[turns < count]).tolist() == [count, count]
    first = np.sort(confidences[(turns < count) & (classes == 0)])
    assert np.diff(first, prepend=0, append=1).max() < 2.2 / count


def test_the_interval_is_wilsons():
    # Newcombe (1998), Statistics in Medicine 17, table II.
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def decide_three(url):
    state = accept(url, call(url, "state")["candidate"], offset=2.6)
    state = accept(url, state["candidate"], label="fox")
    return accept(url, state["candidate"])


def test_the_decisions_are_a_set_that_other_commands_read(folder):
    with serve(folder) as url:
        last = decide_three(url)["candidate"]
        state = call(url, "reject", candidate=last["id"])
    assert state["candidate"] is None
    tallies = {row["label"]: (row["right"], row["checked"]) for row in state["classes"]}
    assert tallies == {"cat": (0, 1), "dog": (2, 3), "fox": (0, 0)}

    first, second = read_set(folder / "checked")
    # The one that was accepted at 0.45 is as present as any other.
    assert [(each.onset, each.offset, each.confidence) for each in first.events] == [
        (2, 2.6, 1),
        (4, 4.5, 1),
    ]
    assert [event.label for event in second.events] == ["fox"]
    assert set(second.checked) == {Checked(2, 2.5, "cat"), Checked(0.5, 1, "dog")}
    for exported in ["audacity/a.txt", "raven/a.Table.1.selections.txt"]:
        (events,) = read_labels(folder / "checked/export" / exported).events.values()
        assert [event.offset for event in events] == [2.6, 4.5]


def test_the_same_command_resumes_and_can_undo(folder):
    with serve(folder) as url:
        before = decide_three(url)
    with serve(folder) as url:
        after = call(url, "state")
        for key in ("candidate", "progress", "classes", "neighbours"):
            assert after[key] == before[key]
        assert call(url, "undo")["candidate"]["confidence"] == 0.45
    assert [row[0] for row in saved(folder)] == ["accepted", "relabelled"]


def test_another_models_candidates_are_not_asked_where_the_set_has_the_answer(folder):
    with serve(folder) as url:
        decide_three(url)
    moved = [(name, onset + 0.02, offset, *rest) for name, onset, offset, *rest in CANDIDATES]
    with serve(write_candidates(folder, moved)) as url:
        assert asked(url) == [0.3]
    assert len(saved(folder)) == 3


def test_a_model_gives_candidates(folder, energy_model):
    with serve(folder, energy_model, threshold=0.2) as url:
        state = call(url, "state")
    assert (state["candidate"]["label"], state["progress"]["total"]) == ("loud", 4)


def test_a_decision_that_cannot_be_saved_does_not_count(folder, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device", "checked.tsv")

    with serve(folder) as url:
        monkeypatch.setattr("os.fsync", fail)
        target = f"/api/reject?{urlsplit(url).query}"
        assert request(url, "POST", target, REJECTION) == (
            500,
            "checked.tsv: No space left on device",
        )
        assert call(url, "state")["progress"]["done"] == 0


def test_a_sound_beyond_hearing_is_slowed(tmp_path):
    samples = np.random.default_rng(0).normal(0, 1e-3, 192_000)
    samples[96_000:97_920] += tone(0.01, 192_000, 42_000) * np.hanning(1920)
    write_audio(tmp_path / "audio/bat.wav", samples, 192_000)
    with serve(write_candidates(tmp_path, [("bat.wav", 0.5, 0.51, "bat", 0.9)])) as url:
        excerpt = call(url, "excerpt", candidate=0, start=0.45, end=0.55)
    sound = np.frombuffer(base64.b64decode(excerpt["sound"]), "<i2")
    seconds = len(sound) / excerpt["playingRate"]
    assert seconds == pytest.approx(0.1 * excerpt["slowed"], rel=0.01)
    assert 4_000 < np.abs(np.fft.rfft(sound)).argmax() / seconds <= 6_100
    assert excerpt["highestFrequency"] == 96_000


def test_a_taken_port_is_named(folder, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = cli("review", folder / "audio", "-o", folder / "checked", "--port", port)
    assert refused.status == 1
    assert f"port {port} is in use" in refused.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "everyday"}, "not both"),
        ({"like": "marks"}, "not both"),
        ({"order": "learning"}, "needs `like=SET`"),
        ({"threshold": 0.95}, "nothing to review"),
    ],
)
def test_wrong_options_are_refused(folder, options, message):
    with pytest.raises(harken.HarkenError, match=message):
        harken.review(folder / "audio", folder / "out", events=folder / "found.tsv", **options)
