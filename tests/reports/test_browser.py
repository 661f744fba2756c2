"""The HTML reports in real Chromium."""

import os

import pytest
from playwright.sync_api import sync_playwright

from tests.support.builder import MIB, Builder
from tests.support.commands import ROOT, program, triage
from tests.support.logs import bracket, fault

SCRIPT = (
    "</script></title></svg><img src=x onerror='document.title=1'><script>document.title=1</script>"
)
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        # Chromium will not start its sandbox as root.
        browser = playwright.chromium.launch(
            executable_path=path, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("request", lambda request: request.url.endswith(".html") or trouble.append(request.url))

    def open_page(path):
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def test_the_finding_draws_its_figures_and_filters_its_kernels(visit, tmp_path):
    sample = (ROOT / "fixtures/gather.hrr", "--original-log", ROOT / "fixtures/gather.log")
    triage("run", *sample, "--no-replay", "--format", "html", "-o", tmp_path / "report.html")

    page = visit(tmp_path / "report.html")
    page.fill("#filter", "GATHER")

    buffer, marker = (
        page.locator(f"#memory-map {part}").bounding_box() for part in (".the-one", "line")
    )
    assert 0 < marker["x"] + marker["width"] - buffer["x"] - buffer["width"] < 20
    assert page.locator("#streams .in-flight").count() == 3
    assert page.locator("#live-memory polygon").bounding_box()["height"] > 100
    assert page.locator("#kernels tbody tr:visible").all_inner_texts() == ["2\t_Z6gatherPfPKiPKfi"]
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_markup_in_a_name_stays_text_and_a_big_capture_stays_small(visit, tmp_path):
    calls = Builder()
    for number in range(20_000):
        calls.launch(f"{SCRIPT}{number}{'<' * 300}", calls.malloc(MIB))
    (tmp_path / "c.log").write_text(fault(calls.next_address - 256 * MIB))
    triage("run", calls.write(tmp_path / "c"), "--format", "html", "-o", tmp_path / "report.html")

    page = visit(tmp_path / "report.html")

    assert (page.title(), page.locator("img").count()) == ("MAF: illegal_memory_access", 0)
    assert SCRIPT in page.inner_text("#kernels")
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


def test_the_batch_index_links_to_each_finding(visit, tmp_path):
    (tmp_path / "a #1?.log").write_text(bracket("gather"))
    (tmp_path / "known.yaml").write_text(
        "issues: [{id: x, fault_class: illegal_memory_access, link: 'javascript:1'}]"
    )
    triage("batch", tmp_path, "-o", tmp_path / "out", "--known", tmp_path / "known.yaml")

    page = visit(tmp_path / "out/index.html")
    page.click("a")

    assert "GPU memory fault in gather" in page.inner_text(".lead")
