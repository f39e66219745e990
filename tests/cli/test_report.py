"""`tunewright report`, and its page in Chromium."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

import tunewright as tw
from tunewright.cli.report_sections import of_stored
from tunewright.tuning.records import archive

NAME = "</title><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"
COMMENT = "</code></pre><iframe srcdoc='x'></iframe><style>*{display:none}</style> &amp;"

JOB = f"""
import sys
import numpy as np
import tunewright as tw
from tunewright.cli.report_sections import of_stored
from tunewright.tuning.records import archive

def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))  # {COMMENT}
    return e / e.sum(axis=-1, keepdims=True)

@tw.kernel
def scale(x, out):
    for i, j in tw.tiles(x.shape):
        out[i, j] = x[i, j] * 3

softmax.__name__ = {NAME!r}
x = np.random.default_rng(0).standard_normal((256, int(sys.argv[1])), dtype=np.float32)
tw.jit(softmax, strategy="heuristic-baseline")(x)  # One kernel, however the timings fall.
scale(x, x.copy())
tw.autotune({{"right": np.sort, {NAME!r}: np.negative}}, name="sort")(x[0])
"""

SORT = """
import numpy as np
import tunewright as tw
from tunewright.cli.report_sections import of_stored
from tunewright.tuning.records import archive

tw.autotune({"quick": np.sort, "wrong": np.negative}, name="sort")(np.arange(99.0))
"""


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("it needs Debian's chromium and chromium-driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for argument in ("headless", "no-sandbox", "disable-dev-shm-usage"):
        options.add_argument(f"--{argument}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def visit(browser, path, width=1200, scheme="light"):
    """Unfolds everything, and gives the visible text."""
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
    browser.get(path.as_uri())
    run = browser.execute_script
    run("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert browser.get_log("browser") == []
    assert run("return performance.getEntriesByType('resource')") == []
    assert run("return document.documentElement.scrollWidth") <= width
    assert not every(browser, "script, img, iframe")
    assert len(every(browser, "style")) == 1
    targets = "[...document.querySelectorAll('a')].map(a => a.getAttribute('href'))"
    assert run(f"return {targets}.filter(href => !document.querySelector(href))") == []
    return run("return document.body.innerText")


def every(browser, selector):
    return browser.find_elements("css selector", selector)


def brightness(browser, part):
    colour = browser.execute_script(f"return getComputedStyle(document.body).{part}")
    return sum(map(int, colour[4:-1].split(","))) / 3


@pytest.mark.slow
def test_the_page_in_a_browser(cli, script, tmp_path, browser):
    result = cli("report", "--budget", "0.5", script(JOB), "512", "--output", "<b>")
    assert result.returncode == 0, result.stderr
    page = tmp_path / "tunewright-report.html"
    for width, scheme, sign in ((360, "dark", -1), (1200, "light", 1)):
        text = visit(browser, page, width, scheme)
        assert sign * (brightness(browser, "backgroundColor") - brightness(browser, "color")) > 150
    assert browser.title == "job.py 512 --output '<b>' · Tunewright"
    assert every(browser, "h2")[0].text.startswith(NAME)
    for part in (COMMENT, "out[i, j] = x[i, j] * 3", "winner", "wrong: ", "obligation", "define "):
        assert part in text
    assert len(every(browser, ".plot circle")) == 2
    assert every(browser, ".race .bar line")

    assert browser.execute_script("return fetch('data:,').then(() => false, () => true)")
    assert "Content Security Policy" in str(browser.get_log("browser"))

    assert cli("report", "-o", "stored.html").returncode == 0
    assert "does not apply" not in visit(browser, tmp_path / "stored.html", 360)
    names = [each.text.splitlines()[0] for each in every(browser, "h2")]
    assert names == [NAME, "scale", "sort"]
    assert len(every(browser, ".plan > li")) == 2


@pytest.mark.slow
def test_a_hundred_kernels_fit_a_phone(tmp_path, browser):
    plan = tw.jit(lambda x: x + 1).plan(np.ones(9))
    first = plan._stages[0]
    stages = (*[first._replace(after=())] * 99, first._replace(after=tuple(range(99))))
    (tmp_path / "cell.html").write_text(
        "<!DOCTYPE html><meta charset=utf-8>" + replace(plan, _stages=stages)._repr_html_(), "utf-8"
    )
    visit(browser, tmp_path / "cell.html", 360)
    rails, rows = every(browser, ".rail"), every(browser, ".plan > li > details")
    assert len(rails) == len(rows) == 100
    assert round(rails[50].size["height"]) == round(rows[50].size["height"])
    assert rows[50].size["width"] > 180


def test_a_script_that_fails_still_gets_its_page(cli, script, tmp_path):
    source = SORT + "import os\nos.chdir('cache')\nraise SystemExit(3)"
    result = cli("report", "--budget", "0.1", "-o", "page.html", script(source))
    assert result.returncode == 3
    assert "The script exited with status 3" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 1, "there are no tuning records yet"),
        (["job.py"], 1, "so no page was written"),
        (["absent.py"], 2, "cannot read the script absent.py"),
        (["-o", "absent/page.html", "job.py"], 2, "there is no such folder"),
        (["-o", ".", "job.py"], 2, "it is a folder"),
        (["-o", "job.py", "job.py"], 2, "it is the script"),
    ],
)
def test_refusals(cli, script, tmp_path, arguments, status, message):
    script("pass")
    result = cli("report", *arguments)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr
    assert not list(tmp_path.glob("*.html"))
    assert (tmp_path / "job.py").read_text() == "pass"


def test_stored_records_of_a_name_with_a_colon_make_one_section(empty_cache):
    def doubled(x):
        return x * 2

    doubled.__name__ = doubled.__qualname__ = "step 1: double"
    tw.jit(doubled).tune(np.ones(50_000), budget=0.05)
    (section,) = of_stored(archive.all_records())
    assert section.function[:2] == ("step 1: double", "float64[50000]")
