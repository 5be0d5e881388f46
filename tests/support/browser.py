"""One headless Chromium for all tests of pages."""

import os
import shutil

import pytest

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--mute-audio",
    "--no-first-run",
    # The browser talks to the tests' own servers, and to nothing else.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def start_browser():
    """A Selenium driver, or None where Chromium or its driver is not installed."""
    from selenium import webdriver

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    if not (chromium and driver):
        return None
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root with it.
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="session")
def browser():
    running = start_browser()
    if running is None:
        pytest.skip("needs Chromium and ChromeDriver")
    with running:
        yield running


def visit(browser, url, width=1200, height=800):
    """Open a page in a viewport of this size."""
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get("about:blank")
    browser.get_log("browser")
    browser.get(url)


def evaluate(browser, expression):
    return browser.execute_script(f"return {expression}")


def until(browser, expression):
    """Wait until a JavaScript expression is true, and return its value."""
    from selenium.webdriver.support.wait import WebDriverWait

    wait = WebDriverWait(browser, timeout=30, poll_frequency=0.02)
    return wait.until(lambda _: evaluate(browser, expression), f"never true: {expression}")


def expose(browser, module, name):
    """Make what a page's module exports a global, for expressions to use."""
    script = """
        const [module, name, done] = arguments;
        import(module).then((exports) => (window[name] = exports[name])).then(() => done());
    """
    browser.execute_async_script(script, module, name)


def next_frame(browser):
    """Wait until the page has drawn what it was asked to."""
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


def press(browser, *keys):
    """Type on whatever has the focus."""
    from selenium.webdriver import ActionChains

    ActionChains(browser).send_keys(*keys).perform()


def mouse(browser, kind, x, y):
    """Send "Pressed", "Moved" or "Released" at a place in the viewport, between pixels too."""
    event = {"type": f"mouse{kind}", "x": x, "y": y, "button": "left", "clickCount": 1}
    browser.execute_cdp_cmd("Input.dispatchMouseEvent", event)


def click_at(browser, x, y):
    mouse(browser, "Pressed", x, y)
    mouse(browser, "Released", x, y)


def drag(browser, x, y, to_x):
    mouse(browser, "Pressed", x, y)
    mouse(browser, "Moved", (x + to_x) / 2, y)
    mouse(browser, "Moved", to_x, y)
    mouse(browser, "Released", to_x, y)


def box_of(browser, selector):
    script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
    return browser.execute_script(script, selector)


def text_of(browser, selector):
    return browser.find_element("css selector", selector).get_property("textContent")


def table_rows(browser, selector):
    """The text of each cell, for the rows that match."""
    script = """
        const rows = [...document.querySelectorAll(arguments[0])];
        return rows.map((row) => [...row.cells].map((cell) => cell.textContent));
    """
    return browser.execute_script(script, selector)


def overflows(browser):
    """Whether the page is wider than the viewport."""
    return evaluate(browser, "document.documentElement.scrollWidth > innerWidth")


def errors(browser):
    return [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
