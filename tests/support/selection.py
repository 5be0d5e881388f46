"""Which tests run: `--strict-skips` for CI, and a quick start for `-m "not slow"`."""

import pytest
from support.places import NO_SHARED_DATA

WHOLE_FILE_IS_SLOW = "\npytestmark = pytest.mark.slow\n"


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips",
        action="store_true",
        help="fail a test that skips for any reason but the lack of other people's data",
    )


def pytest_ignore_collect(collection_path, config):
    """Importing a file of slow tests would load torch, only for all of them to be left out."""
    if config.option.markexpr != "not slow" or collection_path.suffix != ".py":
        return None
    return WHOLE_FILE_IS_SLOW in collection_path.read_text(encoding="utf-8") or None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return _fail_if_skipped(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return _fail_if_skipped(report, collector.config)


def _fail_if_skipped(report, config):
    if report.skipped and config.option.strict_skips and NO_SHARED_DATA not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"unexpected skip: {report.longrepr}"
    return report
