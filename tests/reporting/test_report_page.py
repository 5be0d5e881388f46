"""`harken report`'s page, in a browser."""

import pytest
from support.archives import write_burst
from support.browser import errors, evaluate, overflows, table_rows, text_of, until, visit

import harken

pytestmark = pytest.mark.slow

RISKY = "</script><img src=x onerror=alert(1)>"
RIGHT = "\ue014"
DOWN = "\ue015"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name in ("20270102_230000", "20270103_000000", "20270103_020000"):
        write_burst(folder / f"garden/{name}.wav")
    (folder / "found.tsv").write_text(
        "filename\tonset\toffset\tevent_label\tconfidence\n"
        "20270102_230000.wav\t0.5\t1\tdog\t0.6\n"
        "20270103_020000.wav\t0.5\t0.7\tdog\t0.7\n"
        "20270103_020000.wav\t0.8\t1\tdog\t0.9\n"
        f"20270103_000000.wav\t0.5\t1\t{RISKY}\t0.9\n"
    )
    harken.report(folder / "garden", folder / "report.html", events=folder / "found.tsv")
    return folder / "report.html"


def open_page(browser, page, width=1200):
    visit(browser, page.as_uri(), width)
    until(browser, "document.body.dataset.ready")


def test_the_table_has_each_class_as_text_with_its_level(browser, page):
    open_page(browser, page)
    dog, risky = table_rows(browser, "#classes tbody tr")
    assert dog[:4] == ["dog", "3", "0.9 s", "-6.0"]
    assert dog[4].startswith("2027-01-03 02:00:00")
    assert risky[0] == RISKY
    assert text_of(browser, "#title") == "garden"
    assert errors(browser) == []
    assert str(page.parent) not in page.read_text()


def test_the_chart_tells_a_quiet_hour_from_one_that_was_not_recorded(browser, page):
    open_page(browser, page)
    browser.find_element("css selector", "button.label").click()
    readings = []
    for _ in range(4):
        browser.find_element("id", "chart").send_keys(RIGHT)
        readings.append(text_of(browser, "#chart-reading"))
    assert readings == [
        "2027-01-02 23:00: 1 event, heard for 0.5 s of 2 s recorded",
        "2027-01-03 00:00: 0 events, heard for 0 s of 2 s recorded",
        "2027-01-03 01:00: not recorded",
        "2027-01-03 02:00: 2 events, heard for 0.4 s of 2 s recorded",
    ]


def test_the_heat_map_has_days_down_and_hours_across(browser, page):
    open_page(browser, page)
    browser.find_element("id", "heat").send_keys(DOWN, DOWN, RIGHT, RIGHT)
    assert text_of(browser, "#heat-reading").startswith("2027-01-03 02:00: 2 events")


def test_an_event_plays(browser, page):
    open_page(browser, page)
    browser.find_element("css selector", "td.examples button").click()
    until(browser, "document.getElementById('player').played.length")
    assert 0.9 < evaluate(browser, "document.getElementById('player').duration") < 1.3


def test_the_page_fits_a_phone(browser, page):
    open_page(browser, page, width=360)
    assert not overflows(browser)


@pytest.mark.parametrize("by", ["minute", "day", "file"])
def test_each_period_and_no_event_at_all_draw_without_errors(by, browser, energy_model, tmp_path):
    audio = write_burst(tmp_path / "a.wav", 0, 0)
    harken.report(audio, tmp_path / "report.html", model=energy_model, by=by)
    open_page(browser, tmp_path / "report.html")
    assert text_of(browser, "#unheard") == "Not heard: loud."
    assert errors(browser) == []
