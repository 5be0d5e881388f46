"""The timeline's page in a browser, and its picture."""

import json
import warnings

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from support.audio import burst, write_audio
from support.browser import (
    box_of,
    click_at,
    drag,
    errors,
    evaluate,
    expose,
    next_frame,
    overflows,
    press,
    table_rows,
    text_of,
    until,
    visit,
)
from support.scripted import RATE, plateaus, scripted_detector, wandering

import harken
from harken.labels.formats import FORMATS
from harken.postprocess.settings import Calibration, Postprocessing, Rule

pytestmark = pytest.mark.slow

SECONDS = 20
HOSTILE = ["</script><script>document.title='run'</script>", '=SUM(A1)\t"$x^$", {a_b}']
LONG_NAME = "Chirp, tweet of a great spotted woodpecker (Dendrocopos_major_pinetorum)"


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "<b>yard, 1.wav"
    return write_audio(path, burst(SECONDS, 2, 4) + 0.4 * burst(SECONDS, 14, 16), RATE)


@pytest.fixture(scope="module")
def yard():
    dog = plateaus(SECONDS, (2, 4, 0.9), (14, 16, 0.6))
    cat = plateaus(SECONDS, (8, 9, 0.8), (11, 12, 0.2))
    return scripted_detector({"dog": dog, "cat": cat})


@pytest.fixture(scope="module")
def crowd():
    """Sixty classes that sound for long, and a rooster that crows once."""
    scores = {f"noise {index}": plateaus(SECONDS, (1, 15, 0.7)) for index in range(59)}
    scores[LONG_NAME] = plateaus(SECONDS, (0, 15, 0.7))
    scores["rooster"] = plateaus(SECONDS, (17, 17.1, 0.96))
    scores["faint"] = plateaus(SECONDS, (18, 19, 0.05))
    return scripted_detector(scores)


@pytest.fixture
def show(browser, audio, tmp_path):
    """Opens a detector's timeline."""

    def open_timeline(detector, width=1200, height=800, **options):
        path = harken.view(audio, tmp_path / "page.html", model=detector, **options)
        visit(browser, path.as_uri(), width, height)
        until(browser, "document.getElementById('count').value && audio.readyState >= 2")
        expose(browser, "page/state.js", "state")
        next_frame(browser)
        return browser

    yield open_timeline
    assert errors(browser) == []


def listed(page):
    return table_rows(page, "#events tr")


def lane_names(page):
    names = "[...document.querySelectorAll('#lanes .track:not([hidden]) .name')]"
    return evaluate(page, f"{names}.map((name) => name.textContent)")


def slide_to(page, threshold):
    script = "threshold.value = arguments[0]; threshold.dispatchEvent(new Event('input'))"
    page.execute_script(script, threshold)


def click(page, element_id):
    page.find_element("id", element_id).click()


def x_of(page, seconds):
    box = box_of(page, "#spectrogram")
    start, span = evaluate(page, "[state.start, state.span]")
    return box["x"] + (seconds - start) / span * box["width"]


def brightest(page, seconds):
    x = x_of(page, seconds) - box_of(page, "#spectrogram")["x"]
    pixels = f"spectrogram.getContext('2d').getImageData({x}, 24, 1, 190).data"
    return evaluate(page, f"Math.max(...{pixels}.filter((_, index) => index % 4 == 0))")


def test_it_draws_and_names_stay_text(show):
    page = show(scripted_detector(dict.fromkeys(HOSTILE, plateaus(SECONDS, (2, 4, 0.9)))))
    assert brightest(page, 3) > 200 > 60 > brightest(page, 10)
    assert page.title == text_of(page, "#name") == "<b>yard, 1.wav"
    assert lane_names(page) == [row[0] for row in listed(page)] == HOSTILE


def test_a_row_of_the_table_leads_to_its_event(show, yard):
    page = show(yard)
    assert listed(page) == [
        ["dog", "0:02.00", "2.00", "0.90"],
        ["cat", "0:08.00", "1.00", "0.80"],
        ["dog", "0:14.00", "2.00", "0.60"],
    ]
    press(page, "++")
    page.find_element("css selector", "#events tr:last-child").click()
    assert until(page, "!audio.paused && audio.currentTime") == pytest.approx(15, abs=1)
    assert evaluate(page, "state.start < 14 && state.start + state.span > 16")
    press(page, "p")
    assert evaluate(page, "state.selected.onset") == 8
    press(page, "n")
    assert evaluate(page, "state.selected.onset") == 14
    Select(page.find_element("id", "filter")).select_by_visible_text("cat")
    assert [row[0] for row in listed(page)] == ["cat"]


def test_the_slider_changes_the_events(show, yard):
    page = show(yard)
    slider = page.find_element("id", "threshold")
    slider.send_keys(Keys.ARROW_RIGHT * 20)
    assert (text_of(page, "#threshold-value"), text_of(page, "#count")) == ("0.70", "2 events")
    slider.send_keys(Keys.HOME)
    assert len(listed(page)) == 4
    click(page, "threshold-reset")
    assert text_of(page, "#count") == "3 events"


def saved(page, format_name, folder):
    """The text that the Save button downloads."""
    folder.mkdir()
    behaviour = {"behavior": "allow", "downloadPath": str(folder)}
    page.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    Select(page.find_element("id", "format")).select_by_value(format_name)
    click(page, "save")
    pattern = f"[!.]*{FORMATS[format_name].suffix}"
    (path,) = WebDriverWait(page, 60, 0.02).until(lambda _: list(folder.glob(pattern)))
    return path.read_text()


def parsed(format_name, text):
    """JSON's spacing, and how it writes a whole number, are of no account."""
    if format_name == "jsonl":
        return [json.loads(line) for line in text.splitlines()]
    return json.loads(text) if format_name in ("json", "labelstudio") else text


def test_saving_gives_the_files_of_detect_for_every_kind_of_rule(show, audio, tmp_path):
    calibration = Calibration(bias=-1, duration=0.5)
    rules = {
        HOSTILE[0]: Rule(method="median", length=0.1, threshold=0.4),
        HOSTILE[1]: Rule(method="boxes", threshold=0.3),
        "crow": Rule(method="hysteresis", length=0.06, gap=0.2, calibration=calibration),
    }
    scores = {label: wandering(SECONDS, seed) for seed, label in enumerate(rules)}
    detector = scripted_detector(scores, Postprocessing(classes=rules), bands={"crow": (500, 9000)})
    page = show(detector)
    formats = [(name, 0.37) for name in FORMATS]
    for index, (name, threshold) in enumerate([("tsv", None), *formats, ("tsv", 0.9)]):
        if threshold:
            slide_to(page, threshold)
        expected = tmp_path / f"{index}.out"
        harken.detect(audio, expected, model=detector, threshold=threshold, format=name)
        # Raven's table from a page has no path, as pages are shared.
        text = expected.read_text().replace(str(audio), "")
        assert "crow" in text
        assert parsed(name, saved(page, name, tmp_path / str(index))) == parsed(name, text)


def test_no_event_is_out_of_reach(show, crowd):
    page = show(crowd)
    assert len(lane_names(page)) == len(listed(page)) == 61
    Select(page.find_element("id", "order")).select_by_value("confidence")
    assert listed(page)[0] == ["rooster", "0:17.00", "0.10", "0.96"]
    page.find_element("css selector", "#events tr").click()
    lane = evaluate(page, "state.selected.lane.row.getBoundingClientRect().toJSON()")
    assert box_of(page, "#overview")["bottom"] <= lane["top"] < lane["bottom"] <= 801
    slide_to(page, 0.02)
    assert "faint" in lane_names(page)


def test_a_long_table_has_pages(show):
    clicks = [(onset, onset + 0.04, 0.9) for onset in np.arange(0, SECONDS, 0.08)]
    page = show(scripted_detector({"click": plateaus(SECONDS, *clicks)}))
    click(page, "page-next")
    assert text_of(page, "#page-range") == "201 to 250 of 250"
    assert listed(page)[-1][1] == "0:19.92"


@pytest.fixture
def labels(audio, tmp_path):
    rows = [(2.1, 4.1, "Dog"), (6, 7, "Dog"), (14.5, 16, "Dog"), (8, 9, "cat"), (11, 12, "cat")]
    lines = [f"{audio.name}\t{onset}\t{offset}\t{label}\n" for onset, offset, label in rows]
    path = tmp_path / "labels.tsv"
    path.write_text("filename\tonset\toffset\tevent_label\n" + "".join(lines))
    return path


@pytest.mark.parametrize(
    ("options", "threshold", "counts"),
    [
        ({}, None, (2, 3, 1)),
        ({}, 0.1, (3, 2, 1)),
        ({"collar": 0.6}, None, (3, 2, 0)),
        ({"classes": ["dog"]}, 0.7, (1, 2, 0)),
    ],
)
def test_hits_misses_and_false_alarms_are_those_of_evaluate(
    show, yard, audio, labels, options, threshold, counts
):
    page = show(yard, reference=labels, **options)
    if threshold:
        slide_to(page, threshold)
    outcomes = [row[-1] for row in listed(page)]
    assert tuple(map(outcomes.count, ["hit", "miss", "false alarm"])) == counts
    assert [int(part.split()[0]) for part in text_of(page, "#tally").split(", ")] == list(counts)
    result = harken.evaluate(labels, model=yard, audio=audio.parent, threshold=threshold, **options)
    for key, count in zip(["hits", "misses", "false_alarms"], counts, strict=True):
        assert sum(figures[key] for figures in result.per_class.values()) == count


def test_what_was_not_checked_or_cannot_be_detected_is_not_counted(show, yard, tmp_path):
    (tmp_path / "marks.txt").write_text("2\t4\tdog\n5\t6\towl\n")
    page = show(yard, reference=tmp_path / "marks.txt", marked="until-last")
    assert text_of(page, "#tally") == "1 hit, 0 misses, 0 false alarms"
    assert lane_names(page) == ["dog", "owl", "cat"]


def test_a_click_picks_the_nearest_event(show):
    ticks = plateaus(SECONDS, (10, 10.02, 0.9), (10.06, 10.08, 0.9), (10.12, 10.14, 0.9))
    page = show(scripted_detector({"tick": ticks}))
    y = box_of(page, "#lanes canvas")["y"] + 20
    for seconds, onset in [(10.07, 10.06), (10.17, 10.12), (9.98, 10)]:
        click_at(page, x_of(page, seconds), y)
        assert evaluate(page, "state.selected.onset") == onset


def test_a_click_on_the_spectrogram_plays_from_there(show, yard):
    page = show(yard)
    page.execute_script("audio.onseeking = () => (window.sought = audio.currentTime)")
    click_at(page, x_of(page, 15), box_of(page, "#spectrogram")["y"] + 60)
    until(page, "!audio.paused && window.sought")
    assert evaluate(page, "[sought, audio.duration]") == pytest.approx([15, SECONDS], abs=0.1)


def test_space_plays_after_a_zoom_button_was_used(show, yard):
    page = show(yard)
    click(page, "zoom-in")
    next_frame(page)
    assert brightest(page, 14.5) > 200
    press(page, Keys.SPACE)
    assert evaluate(page, "[audio.paused, state.span]") == [False, 10]
    press(page, Keys.SPACE)
    assert evaluate(page, "[audio.paused, state.span]") == [True, 10]


def test_a_zoomed_view_follows_the_playhead(show, yard):
    page = show(yard)
    press(page, "+" * 6)
    page.execute_script("audio.playbackRate = 4")
    press(page, Keys.SPACE)
    until(page, "audio.currentTime > 2")
    press(page, Keys.SPACE)
    until(page, "document.getElementById('play').textContent === 'Play'")
    canvas = box_of(page, "#spectrogram")
    assert evaluate(page, "state.span") == 0.5
    assert canvas["left"] - 1 <= box_of(page, ".playhead")["x"] <= canvas["right"]


def test_dragging_moves_the_view(show, yard):
    page = show(yard)
    click(page, "zoom-in")
    drag(page, x_of(page, 10), box_of(page, "#spectrogram")["y"] + 60, x_of(page, 8))
    assert evaluate(page, "state.start") == pytest.approx(7, abs=0.05)
    assert evaluate(page, "audio.paused")


def test_the_time_axis_stays_in_sight(show, crowd):
    page = show(crowd)
    before = box_of(page, "#spectrogram")
    page.execute_script("document.querySelector('#lanes').lastChild.hidden = false")
    page.execute_script("document.querySelector('#lanes').lastChild.scrollIntoView()")
    assert box_of(page, "#lanes")["top"] < -1000
    assert box_of(page, "#spectrogram") == before


@pytest.mark.parametrize("width", [360, 390])
def test_a_phone_shows_whole_names_and_readable_times(show, crowd, labels, width):
    page = show(crowd, width, 740, reference=labels)
    assert not overflows(page)
    cut_off = """
        [...document.querySelectorAll("header *, .name, #plot, #listing, .tools")].filter((each) =>
            each.scrollWidth > each.clientWidth + 1 ||
            each.getBoundingClientRect().right > innerWidth
        ).map((each) => each.outerHTML)
    """
    assert evaluate(page, cut_off.strip()) == []
    canvas = box_of(page, "#spectrogram")
    assert canvas["width"] > 0.85 * width
    expose(page, "page/state.js", "scaleFor")
    ticks = evaluate(page, "scaleFor(spectrogram).ticks()")
    assert [tick["text"] for tick in ticks] == ["0:00", "0:05", "0:10", "0:15"]
    assert min(np.diff([tick["x"] for tick in ticks])) > 60


def test_a_notebook_shows_the_page_in_a_frame(browser, audio, yard, tmp_path):
    shown = harken.view(audio, tmp_path / "page.html", model=yard)._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<meta charset='utf-8'>{shown}", encoding="utf-8")
    visit(browser, (tmp_path / "notebook.html").as_uri())
    browser.switch_to.frame(0)
    try:
        assert until(browser, "document.getElementById('count').value") == "3 events"
        until(browser, "audio.readyState >= 2")
    finally:
        browser.switch_to.default_content()


def test_the_picture_draws_every_label_however_short(audio, tmp_path):
    onsets = np.linspace(0.3, SECONDS - 0.3, 68)
    labels = tmp_path / "labels.txt"
    labels.write_text("".join(f"{onset}\t{onset + 0.004}\tcall\n" for onset in onsets))
    detector = scripted_detector({"call": plateaus(SECONDS)})
    picture = harken.view(audio, tmp_path / "a.png", model=detector, reference=labels)
    assert picture._repr_png_().startswith(b"\x89PNG")
    pixels = np.asarray(Image.open(picture).convert("RGB"), int)
    is_red = pixels[..., 0] > pixels[..., 2] + 20
    lanes = is_red[len(is_red) * 2 // 3 :]
    assert (np.diff(lanes.astype(int), axis=1) == 1).sum(axis=1).max() == 68


def test_a_script_that_the_font_lacks_gives_no_raw_warning(audio, tmp_path):
    nushu = "\U00016fe1\U0001b170"  # A script that few fonts have.
    scores = dict.fromkeys(["犬の声", nushu, HOSTILE[1]], plateaus(SECONDS, (2, 4, 0.9)))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        picture = harken.view(audio, tmp_path / "a.png", model=scripted_detector(scores))
    assert np.asarray(Image.open(picture)).std() > 30
