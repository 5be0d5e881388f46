"""The review page, in a browser."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from support.browser import (
    box_of,
    click_at,
    drag,
    errors,
    evaluate,
    expose,
    overflows,
    press,
    table_rows,
    text_of,
    until,
    visit,
)
from support.reviews import saved, serve, write_candidates

pytestmark = pytest.mark.slow

FIRST = ("a.wav", "dog", 2.0, 2.5)
SECOND = ("b.wav", "cat", 2.0, 2.5)
THIRD = ("a.wav", "dog", 4.0, 4.5)
# Keeps the start and the length, in seconds of the excerpt, of everything that is played.
LISTEN = """
    window.played = [];
    const start = AudioBufferSourceNode.prototype.start;
    AudioBufferSourceNode.prototype.start = function (when, offset, seconds) {
        played.push([offset, seconds]);
        start.call(this, when, offset, seconds);
    };
"""


def settle(page):
    until(page, "document.body.ariaBusy === 'false'")


def attach(page):
    """Wait for a freshly loaded page, and make its stage and its sound visible to the test."""
    settle(page)
    expose(page, "page/view.js", "view")
    page.execute_script(LISTEN)
    return page


def open_page(browser, url, width=1200, height=800):
    visit(browser, url, width, height)
    return attach(browser)


@pytest.fixture
def folder(tmp_path):
    return write_candidates(tmp_path)


@pytest.fixture
def page(browser, folder):
    with serve(folder) as url:
        yield open_page(browser, url)
        assert errors(browser) == []


def keys(page, *pressed):
    for key in pressed:
        press(page, key)
        settle(page)


def chord(page, modifier, key):
    ActionChains(page).key_down(modifier).send_keys(key).key_up(modifier).perform()
    settle(page)


def shown(page):
    candidate = evaluate(page, "view.candidate")
    return candidate["recording"], candidate["label"], candidate["onset"], candidate["offset"]


def stretch(page):
    return evaluate(page, "[view.excerpt.start, view.excerpt.end]")


def point_at(page, seconds):
    box = box_of(page, "#spectrogram")
    start, end = stretch(page)
    return box["x"] + (seconds - start) / (end - start) * box["width"], box["y"] + 80


def drag_between(page, from_seconds, to_seconds):
    drag(page, *point_at(page, from_seconds), point_at(page, to_seconds)[0])


def last_played(page):
    return evaluate(page, "played.at(-1)")


def test_it_shows_the_candidate_in_its_context(page):
    assert text_of(page, "#question") == "Is this dog?"
    assert text_of(page, "#place") == "a.wav · 0:02.000 to 0:02.500 (0.500 s)"
    assert stretch(page) == [0.5, 4.0]

    def brightest(seconds):
        x = point_at(page, seconds)[0] - box_of(page, "#spectrogram")["x"]
        pixels = f"spectrogram.getContext('2d').getImageData({x}, 30, 1, 400).data"
        return evaluate(page, f"Math.max(...{pixels}.filter((_, index) => index % 4 == 0))")

    assert min(brightest(2.05), brightest(2.45)) > 200 > 60 > max(brightest(1.9), brightest(2.6))


def test_accept_reject_and_skip(page, folder):
    keys(page, "a")
    assert saved(folder) == [("accepted", *FIRST)]
    assert last_played(page) == pytest.approx([1.48, 0.54])
    keys(page, "s", "R")
    assert saved(folder) == [("accepted", *FIRST), ("rejected", *THIRD)]
    assert text_of(page, "#progress-text") == "2 of 4 checked, 1 skipped"
    assert table_rows(page, "#classes tr") == [
        ["1cat", "0 / 1", ""],
        ["2dog", "2 / 3", "50 % (9–91)"],  # noqa: RUF001
    ]
    keys(page, "a", "a")
    assert page.find_element("id", "finished").is_displayed()
    page.find_element("id", "unskip").send_keys(Keys.ENTER)
    settle(page)
    assert shown(page) == SECOND
    assert len(saved(folder)) == 3


def test_relabel_by_number_by_search_and_by_a_new_name(page, folder):
    keys(page, "1")
    keys(page, "l", "a", Keys.ESCAPE)
    keys(page, "l", "OG", Keys.ENTER)
    keys(page, "l", "d", Keys.ARROW_DOWN, Keys.ENTER)
    keys(page, "3")
    assert [row[:3] for row in saved(folder)] == [
        ("relabelled", "a.wav", "cat"),
        ("relabelled", "b.wav", "dog"),
        ("relabelled", "a.wav", "d"),
        ("relabelled", "b.wav", "d"),
    ]


def test_replay_context_and_slowing(page):
    page.find_element("id", "zoom-in").click()  # Space must not press this again.
    settle(page)
    keys(page, "-", Keys.SPACE)
    assert evaluate(page, "played") == [pytest.approx([1.48, 0.54], abs=0.001)]
    keys(page, "c")
    assert last_played(page) == pytest.approx([0, 3.5], abs=0.001)
    click_at(page, *point_at(page, 3))
    assert last_played(page) == pytest.approx([2.5, 1], abs=0.01)
    keys(page, "t")
    until(page, "played.length === 4")
    assert last_played(page) == pytest.approx([5.98, 2.04], abs=0.01)
    assert text_of(page, "#slow-text").startswith("Slowed 4")


def test_zooming_and_looking_around(page):
    keys(page, "+")
    assert stretch(page) == pytest.approx([1.375, 3.125], abs=0.001)
    keys(page, "]")
    assert stretch(page) == pytest.approx([2.25, 4.0], abs=0.001)
    keys(page, "[", "-")
    assert stretch(page) == pytest.approx([0.5, 4.0], abs=0.001)


def test_arrows_move_the_edges(page, folder):
    keys(page, Keys.ARROW_RIGHT, Keys.ESCAPE, Keys.ARROW_LEFT, Keys.ARROW_LEFT)
    chord(page, Keys.SHIFT, Keys.ARROW_RIGHT)
    keys(page, "a")
    assert saved(folder)[0][3:] == pytest.approx((1.965, 2.5175))


def test_dragging_moves_an_edge(page, folder):
    drag_between(page, 2.0, 1.7)
    drag_between(page, 2.5, 2.3)
    keys(page, "a")
    drag_between(page, 2.0, 3.5)  # Past the other edge.
    keys(page, "a")
    first, second = saved(folder)
    assert first[0] == "accepted"
    assert first[3:] == pytest.approx((1.7, 2.3), abs=0.005)
    assert 2.48 < second[3] < second[4] == 2.5


def test_dragging_adds_a_missed_sound(page, folder):
    drag_between(page, 2.0, 1.9)
    drag_between(page, 3.5, 3.0)
    assert text_of(page, "#question") == "Add this missed sound as dog?"
    keys(page, "r")
    assert saved(folder) == []
    drag_between(page, 3.5, 3.0)
    keys(page, "1")
    assert shown(page) == FIRST
    keys(page, "a")
    added, accepted = saved(folder)
    assert added[:3] == ("added", "a.wav", "cat")
    assert (*added[3:], *accepted[3:]) == pytest.approx((3.0, 3.5, 1.9, 2.5), abs=0.005)


def test_a_missed_sound_can_be_added_with_keys_alone(page, folder):
    keys(page, "n", Keys.ARROW_LEFT, "a")
    ((decision, _, label, onset, offset),) = saved(folder)
    assert (decision, label) == ("added", "dog")
    assert 2.5 < onset < offset < 4


def test_undo_takes_back_each_kind_of_step(page, folder):
    keys(page, "a", "s", "1", "n", "a")
    assert [row[0] for row in saved(folder)] == ["accepted", "relabelled", "added"]
    keys(page, "u")
    chord(page, Keys.CONTROL, "z")
    assert (shown(page), saved(folder)) == (THIRD, [("accepted", *FIRST)])
    keys(page, "u")
    assert shown(page) == SECOND
    keys(page, "u", "u")
    assert (shown(page), saved(folder)) == (FIRST, [])
    assert text_of(page, "#progress-text") == "0 of 4 checked"


def test_a_key_that_is_held_down_decides_once(page, folder):
    for is_repeat in (False, True, True):
        event = {"type": "keyDown", "key": "a", "autoRepeat": is_repeat}
        page.execute_cdp_cmd("Input.dispatchKeyEvent", event)
        settle(page)
    assert len(saved(folder)) == 1


def test_export(page, folder):
    keys(page, "a", "e")
    assert text_of(page, "#message").startswith("Wrote 2 files in")
    assert (folder / "checked/export/audacity/a.txt").read_text() == "2.000000\t2.500000\tdog\n"


def test_the_order_and_the_class_can_be_chosen(page, folder):
    Select(page.find_element("id", "order")).select_by_value("least-sure")
    settle(page)
    assert shown(page) == ("b.wav", "dog", 0.5, 1.0)
    Select(page.find_element("id", "only")).select_by_value("cat")
    settle(page)
    keys(page, "a")  # While the menu has the focus.
    assert saved(folder) == [("accepted", *SECOND)]
    assert text_of(page, "#finished-title") == "There are no more candidates for cat."


def test_a_reload_loses_nothing(page, folder):
    keys(page, "a", "s")
    page.refresh()
    attach(page)
    assert shown(page) == THIRD
    assert text_of(page, "#progress-text") == "1 of 4 checked, 1 skipped"
    keys(page, "u", "u")
    assert (shown(page), saved(folder)) == (FIRST, [])


def test_two_tabs_lose_nothing(page, folder):
    first_tab = page.current_window_handle
    url = page.current_url
    page.switch_to.new_window("tab")
    second_tab = page.current_window_handle
    try:
        open_page(page, url)
        keys(page, "a")
        page.switch_to.window(first_tab)
        keys(page, "r")
        assert text_of(page, "#message").startswith("Another tab was first: it accepted dog")
        assert (shown(page), saved(folder)) == (SECOND, [("accepted", *FIRST)])
        keys(page, "r")
        page.switch_to.window(second_tab)
        keys(page, "u")  # Its own decision, though the other tab's came later.
        assert (shown(page), saved(folder)) == (FIRST, [("rejected", *SECOND)])
    finally:
        page.switch_to.window(second_tab)
        page.close()
        page.switch_to.window(first_tab)


@contextmanager
def review_process(folder):
    command = [sys.executable, "-m", "harken", "review", "audio", "--output", "checked"]
    command += ["--events", "found.tsv", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_a_server_that_is_killed_loses_nothing(browser, folder):
    with review_process(folder) as (process, url):
        page = open_page(browser, url)
        keys(page, "a", "r")
        process.kill()
        process.wait()
        keys(page, "a")
        assert "has stopped, so this was not saved" in text_of(page, "#message")
        assert shown(page) == THIRD
    assert saved(folder) == [("accepted", *FIRST), ("rejected", *SECOND)]

    with review_process(folder) as (process, url):
        page = open_page(browser, url)
        assert shown(page) == THIRD
        keys(page, "u")
        assert shown(page) == SECOND
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert (folder / "checked/export/raven/a.Table.1.selections.txt").is_file()


def test_a_recording_that_has_gone_can_only_be_skipped(browser, folder):
    with serve(folder) as url:
        (folder / "audio/a.wav").unlink()
        page = open_page(browser, url)
        assert "a.wav" in text_of(page, "#unreadable")
        keys(page, "a", "r", "1", "s")
        assert (shown(page), saved(folder)) == (SECOND, [])


def test_names_stay_text_and_fit_a_phone(browser, tmp_path):
    label = "<img src=x onerror=alert(1)>" + "_long" * 12
    name = "<b>" + "recording_" * 8 + ".wav"
    with serve(
        write_candidates(tmp_path, [(name, 2, 2.5, label, 0.9), (name, 4, 5, "b", 0.5)])
    ) as url:
        for width in (360, 390):
            page = open_page(browser, url, width, 844)
            assert text_of(page, "#question") == f"Is this {label}?"
            assert text_of(page, "#place").startswith(name)
            assert not overflows(page)
            for button in ("accept", "skip", "zoom-in", "undo"):
                box = box_of(page, f"#{button}")
                assert box["right"] <= width
                assert box["bottom"] <= 844
        page.find_element("id", "relabel").click()
        keys(page, "=1+1", Keys.ENTER)
        assert evaluate(page, "document.querySelectorAll('img, b').length") == 0
    assert saved(tmp_path) == [("relabelled", name, "=1+1", 2, 2.5)]
