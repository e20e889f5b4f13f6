"""The console in a real browser."""

from contextlib import contextmanager

from playwright.sync_api import expect

WRITE_KEY, READ_KEY = "the-writing-key", "the-reading-key"
expect.set_options(timeout=30_000)


class Console:
    def __init__(self, page, url):
        self.page, self.url = page, url

    def go(self, address):
        """Open a view, such as `users?id=ana`."""
        self.page.goto(f"{self.url}#/{address}")
        return self

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def titles(self, card):
        return self.card(card).locator(".title")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def answer(self, verb):
        """Press a button of the open dialog."""
        self.page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def enter_key(self, key):
        self.page.get_by_label("API key").fill(key)
        self.button("Open").click()

    def says(self, text):
        expect(self.page.locator(".outcome", has_text=text)).to_be_visible()

    def settle(self):
        expect(self.page.locator(".card").first).to_be_visible()
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def wait(self, seconds):
        """Move the page's clock on, which also brings its next poll."""
        self.page.clock.fast_forward(seconds * 1000)

    def fits(self):
        return self.page.evaluate("document.documentElement.scrollWidth") <= self.page.viewport_size["width"]


@contextmanager
def opened(browser, url, width, key=None):
    """A page that must throw nothing, break no rule of its policy, fit its width and call no other host."""
    page = browser.new_page(
        viewport={"width": width, "height": 800}, has_touch=width < 700, timezone_id="Asia/Tokyo"
    )
    faults, requests = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    page.clock.install()
    if key:
        page.add_init_script(f"sessionStorage.setItem('stream-rec-key', '{key}')")
    try:
        console = Console(page, url)
        yield console
        assert console.fits()
        assert not faults, faults
        assert all(request.startswith(url) for request in requests)
    finally:
        page.unroute_all(behavior="ignoreErrors")
        page.close()
