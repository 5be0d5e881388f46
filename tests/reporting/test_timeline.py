"""The timeline page, in headless Chromium."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait
from support.audio import burst, write_audio
from support.models import write_energy_model

import harken
from harken.audio import open_mono
from harken.reporting import timeline

HOSTILE = ["</script><script>document.title='run'</script>", "=SUM(A1)\t$x^$"]


@pytest.fixture(scope="module")
def browser():
    chromium, driver = (
        shutil.which("chromium") or shutil.which("google-chrome"),
        shutil.which("chromedriver"),
    )
    if not (chromium and driver):
        pytest.skip("needs Chromium and ChromeDriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "mute-audio",
    ):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.add_argument("--window-size=1200,800")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("view")
    write_audio(folder / "<script>.wav", burst(20, 2, 4) + 0.4 * burst(20, 14, 16), 16_000)
    (folder / "labels.txt").write_text("2\t4\tonly labelled\n")
    write_energy_model(folder / "model", HOSTILE)
    return folder


@pytest.fixture
def page(browser, files):
    path = harken.view(
        files / "<script>.wav",
        files / "page.html",
        model=files / "model",
        reference=files / "labels.txt",
    )
    browser.get(path.as_uri())
    until(browser, "audio.readyState >= 2 && tiles.every((tile) => tile.complete) && !pending")
    yield browser
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def until(browser, condition):
    WebDriverWait(browser, 20, 0.02).until(lambda _: browser.execute_script(f"return {condition}"))


def brightest(page, seconds):
    return page.execute_script(
        f"return Math.max(...pen.getImageData(xOf({seconds}), AXIS, 1, 190).data.filter((_, i) => i % 4 == 0))"
    )


def test_it_draws_and_names_stay_text(page):
    assert brightest(page, 3) > 200 > 60 > brightest(page, 10)
    assert page.title == page.find_element("id", "name").text == "<script>.wav"
    labels = page.execute_script(
        "return [...document.querySelectorAll('#labels div')].map((label) => label.textContent)"
    )
    assert sorted(labels) == [*HOSTILE, "only labelled"]


def test_a_click_seeks_and_plays(page):
    canvas = page.find_element("id", "canvas")
    page.execute_script("audio.onseeking = () => (window.sought = audio.currentTime)")
    ActionChains(page).move_to_element_with_offset(
        canvas, canvas.size["width"] // 4, -100
    ).click().perform()
    until(page, "!audio.paused && window.sought")
    assert page.execute_script("return [sought, audio.duration]") == pytest.approx(
        [15, 20], abs=0.1
    )


def test_the_slider_changes_the_events(page):
    count, slider = page.find_element("id", "count"), page.find_element("id", "threshold")
    assert count.text == "4 events"
    slider.send_keys(Keys.ARROW_RIGHT * 20)
    assert count.text == "2 events"
    slider.send_keys(Keys.END)
    assert count.text == "0 events"
    page.find_element("id", "threshold-reset").click()
    assert count.text == "4 events"


def test_zoom(page):
    page.find_element("id", "zoom-in").click()
    until(page, "!pending")
    assert page.execute_script("return [view.start, view.span]") == [5, 10]
    assert brightest(page, 14.5) > 200


def test_a_picture(files, cli):
    command = [
        "view",
        files / "<script>.wav",
        "--model",
        files / "model",
        "--output",
        files / "picture.png",
    ]
    assert [cli(*command).status for _ in range(2)] == [0, 0]
    assert np.asarray(Image.open(files / "picture.png")).std() > 30
    (files / "picture.png").write_text("A holiday photo.")
    assert cli(*command).status == 1


def test_a_long_spectrogram_is_thinned_and_keeps_its_times(energy_model, monkeypatch):
    monkeypatch.setattr(timeline, "_MOST_COLUMNS", 1000)
    drawn = timeline.build_timeline(
        harken.load(energy_model),
        open_mono(burst(900, 880, 881), 16_000),
        "long",
        None,
        playable=False,
    )
    loud = np.flatnonzero(drawn.spectrogram.max(axis=0) > 200) * drawn.column
    assert drawn.spectrogram.shape[1] <= 1000
    assert (loud[0], loud[-1]) == pytest.approx((880, 881), abs=drawn.column)
