"""Headless Chromium for tests of the pages that we write.

    with chromium() as browser, opened(browser, path) as page:
        assert page.title() == "..."

Starting the browser is the slow part: share it through a module-scoped fixture.
"""

import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

LOOPBACK = {"127.0.0.1", "localhost", "::1"}
LOCAL_SCHEMES = {"file", "data", "blob", "about"}
MARKUP = "</script><!--<script><img src=x onerror=alert(1)><u>&amp;</title></style></svg>'"
"""Text that does something, or looks different, if a page takes it for HTML."""
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    """The Chromium on PATH. The test is skipped without it or without Playwright."""
    api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def opened(browser, address, width=1440, height=900, **context_options):
    """A page at a path or a loopback URL. Script errors, dialogs and outside requests fail."""
    faults = []

    def guard(route):
        url = urlsplit(route.request.url)
        if url.scheme in LOCAL_SCHEMES or url.hostname in LOOPBACK:
            route.continue_()
        else:
            faults.append(f"request to {route.request.url}")
            route.abort()

    def refuse(dialog):
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    context = browser.new_context(viewport={"width": width, "height": height}, **context_options)
    try:
        context.route("**/*", guard)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(f"script error: {error.stack or error}"))
        page.on("dialog", refuse)
        page.goto(address.resolve().as_uri() if isinstance(address, Path) else address)
        yield page
    finally:
        context.close()
        assert not faults, "\n".join(faults)


def settle(page):
    """Wait until the page, or a frame, has drawn itself."""
    page.wait_for_selector("[aria-busy=false]", state="attached", timeout=120_000)
    return page
