"""A person at the console."""

from playwright.sync_api import Browser, ConsoleMessage, Locator, expect

from support import Client
from support.definitions import unique

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


class Person:
    """Has a browser profile of their own. `complaints` gathers what no page may cause."""

    def __init__(self, browser: Browser, client: Client, **options) -> None:
        self.client = client
        self.context = browser.new_context(**options)
        self.page = self.context.new_page()
        self.complaints: list[str] = []
        self.page.on("console", self._hear)
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("request", lambda request: self._check_origin(request.url))

    def _hear(self, message: ConsoleMessage) -> None:
        # The browser also logs each page that is a refusal, and some tests ask for those.
        is_asset = "/assets/" in message.location["url"]
        is_refusal = message.text.startswith("Failed to load resource") and not is_asset
        if message.type in ("error", "warning") and not is_refusal:
            self.complaints.append(message.text)

    def _check_origin(self, url: str) -> None:
        if not url.startswith(self.client.url) or self.client.key and self.client.key in url:
            self.complaints.append(f"a request to {url}")

    def go(self, path: str) -> int:
        reply = self.page.goto(self.client.url + path)
        assert reply
        return reply.status

    def sign_in(self, key: str | None = None) -> None:
        self.page.get_by_label("Key").fill(key or self.client.key or "")
        self.press("Sign in")

    def press(self, name: str, inside: Locator | None = None) -> None:
        """Sends a form, and waits for the page that answers it."""
        button = (inside or self.page).get_by_role("button", name=name, exact=True)
        # A person moves to a button first, which is what frees it on a new page.
        button.hover(force=True)
        with self.page.expect_navigation():
            button.click()

    def is_refused(self, name: str, why: str, inside: Locator | None = None) -> None:
        """Sends a form, which stays and says why it was not taken."""
        button = (inside or self.page).get_by_role("button", name=name, exact=True)
        button.hover(force=True)
        button.click()
        expect((inside or self.page).get_by_role("alert")).to_contain_text(why)

    def follow(self, name: str, inside: str = "body") -> None:
        with self.page.expect_navigation():
            self.page.locator(inside).get_by_role("link", name=name).first.click()

    def sees(self, text: str, inside: str = "main") -> None:
        expect(self.page.locator(inside)).to_contain_text(text)

    def sees_status(self, word: str) -> None:
        expect(self.page.locator("#title .status")).to_have_text(word)

    @property
    def run_id(self) -> str:
        return self.page.locator("#title > code").inner_text()


def holder(client: Client, *scopes: str, **grant) -> Client:
    """Makes a key."""
    made = client.api("POST", "/keys", {"actor": unique("person"), "scopes": scopes, **grant})
    return Client(client.url, made["secret"])
