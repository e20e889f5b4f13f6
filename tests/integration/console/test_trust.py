"""What the console shows is current and is whom it says, a press counts once, and anyone can work it."""

import re

from playwright.sync_api import expect

from tests.support.api import serving
from tests.support.console import READ_KEY, WRITE_KEY, opened

VIEWS = ("", "feeds", "feeds?name=%2B", "users", "users?id=a3", "items", "items?id=a3", "data", "models")

# The lowest contrast of any text with what lies behind it, by WCAG's formula, and that text.
LOWEST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const lightness = (...layers) => {
    for (const colour of layers) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) =>
    node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  return [...document.querySelectorAll("body *")]
    .filter((node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim()))
    .map((node) => {
      const ratio = lightness(...behind(node)) / lightness(getComputedStyle(node).color);
      return [Math.max(ratio, 1 / ratio), node.textContent];
    })
    .sort((a, b) => a[0] - b[0])[0];
}"""


def events_of(api, user):
    return [(event["event"], event["item_id"]) for event in api.get("/v1/users", user_id=user)["events"]]


def test_a_failed_lookup_leaves_nothing_of_the_user_before(console, api, user):
    page, buttons = console.page, console.page.locator(".actions button")

    def show(name):
        page.get_by_label("User id").fill(name)
        console.button("Show").click()
        expect(page.get_by_role("heading", name=name)).to_be_visible()

    console.go(f"users?id={user}")
    page.route(re.compile("user_id=ana"), lambda route: route.abort())
    for name, error in (("x" * 300, "user_id"), ("ana", "does not answer")):
        show(user)
        expect(buttons).to_have_count(24)
        show(name)
        expect(console.card("List").get_by_role("alert")).to_contain_text(error)
        assert buttons.count() == page.locator("main .title").count() == 0
        assert console.fits()


def test_with_a_silent_or_absent_server_all_looks_stale_wherever_one_has_scrolled(console):
    page, banner, held = console.page, console.page.locator("header [role=alert]"), []
    console.go("").settle()
    for fail in (lambda route: held.append(route), lambda route: route.abort()):
        expect(page.locator("main")).not_to_have_class("stale")
        page.route("**/v1/**", fail)
        console.card("System").scroll_into_view_if_needed()
        console.wait(7)
        expect(banner).to_contain_text(re.compile(r"Last contact was at \d\d:\d\d:\d\d"), timeout=5000)
        expect(banner).to_be_in_viewport()
        expect(page.locator(".health")).to_have_text("No contact")
        expect(console.card("System")).to_contain_text("as of")
        filters = page.locator(".card").evaluate_all(
            "all => all.map((card) => getComputedStyle(card).filter)"
        )
        assert set(filters) == {"grayscale(1)"}
        page.unroute_all(behavior="ignoreErrors")
        console.wait(16)
        expect(banner).to_have_count(0)


def test_the_user_on_the_page_follows_events_outages_time_and_erasure(console, api, user):
    page, history = console.page, console.card("History")
    page.route("**/v1/users/history*", lambda route: route.abort())
    console.go(f"users?id={user}")
    expect(history).to_contain_text("does not answer")
    page.unroute_all()
    api.call("POST", "/v1/events", {"user_id": user, "item_id": "b7", "event": "like"}, wait=True)
    console.wait(2)
    expect(console.titles("History")).to_have_text(["Film b7", "Film a1"])
    console.wait(600)
    expect(history.locator("li").first).to_contain_text(re.compile("1. min ago"))
    api.call("DELETE", "/v1/users", user_id=user)
    console.wait(2)
    expect(history).to_contain_text("Nothing is held")
    assert console.titles("History").count() == 0


def test_a_double_click_and_a_second_try_each_store_one_event(console, api, user):
    page, titles = console.page, console.titles("List")
    console.go(f"users?id={user}")
    skipped = titles.first.inner_text()
    box = console.button(f"Skip {skipped}").bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    console.says(f"Sent: skip of {skipped}")
    # The second click of a double click comes after the list has moved up.
    page.locator(".actions button").nth(2).hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    list_as_it_is = api.recommend(user, k=8, explain=True, details=True)
    page.route("**/v1/recommendations*", lambda route: route.fulfill(json=list_as_it_is))
    page.route("**/v1/events*", lose_the_answer, times=1)
    clicked = list_as_it_is["items"][0]
    for outcome in ("does not answer", "Sent: click"):
        console.wait(2)
        console.button(f"Click {clicked['title']}").click(delay=450)
        console.says(outcome)
    assert events_of(api, user)[1:] == [
        ("skip", skipped.removeprefix("Film ")),
        ("click", clicked["item_id"]),
    ]


def test_an_empty_system_says_what_to_try_counts_no_lookups_and_keeps_what_is_typed(make_settings, browser):
    with serving(make_settings(), roles=()) as api:
        assert "default-src 'none'" in api.http.get("/").headers["content-security-policy"]
        for width in (1300, 320):
            with opened(browser, f"{api.url}/", width) as console:
                page = console.go("").page
                expect(console.card("No events yet")).to_contain_text(f"curl '{api.url}/v1/events")
                expect(page.locator(".alert")).to_contain_text("No monitor is reporting")
                expect(page.locator(".plot.blank")).to_have_count(6)
                expect(console.card("The default blend").locator(".track").first).to_be_visible()
                assert "has learned" not in page.locator("main").inner_text()
                for view in (*VIEWS, "users?id=guest"):
                    console.go(view).settle()
                    assert page.locator("main [role=alert]").count() == 0, view
                page.get_by_label("User id").fill("half-typ")
                page.get_by_role("heading", name="guest").click()
                with page.expect_response("**/v1/recommendations*"):
                    console.wait(2)
                expect(page.get_by_label("User id")).to_have_value("half-typ")
        api.get("/v1/trending")
        store = api.store
    assert store.counters()["served"] == 1  # the server writes its last counts as it stops


def test_a_wrong_key_is_plainly_refused_and_a_change_asks_for_the_write_key(browser, api, user, width):
    with opened(browser, f"{api.url}/", width) as console:
        page = console.go(f"users?id={user}").page
        for key, refusal in (("wrong ✓", "That key was refused."), ("wrong", "(Attempt 2)")):
            console.enter_key(key)
            expect(page.get_by_role("alert")).to_contain_text(refusal)
        console.enter_key(READ_KEY)
        expect(console.card("History")).to_contain_text("The read key does not show this")

        page.locator(".actions button").nth(0).click()
        console.answer("Cancel")
        console.says("Nothing was changed")
        page.locator(".actions button").nth(1).click()
        console.enter_key(READ_KEY)
        expect(page.get_by_role("dialog")).to_contain_text("That is the read key")
        console.enter_key(WRITE_KEY)
        console.says("Sent: watch")
        expect(console.titles("History")).to_have_count(2)
        assert [name for name, _ in events_of(api, user)] == ["click", "watch"]

        console.button("Write key").click()
        console.enter_key(READ_KEY)
        expect(console.button("Read key")).to_be_visible()
        assert console.fits()
        console.button("Lock").click()
        expect(console.card("This server needs a key")).to_be_visible()
        assert user not in page.locator("main").inner_text()


def test_the_keyboard_keeps_its_place_all_reasons_show_and_back_goes_back(console, api, user):
    page, titles = console.page, console.titles("List")
    console.go(f"users?id={user}").settle()
    for item in api.recommend(user, k=8, explain=True, details=True)["items"]:
        row = console.card("List").locator("li", has=page.get_by_role("link", name=item["title"], exact=True))
        assert item["reasons"] and all(reason in row.inner_text() for reason in item["reasons"])

    watched = titles.nth(1).inner_text()
    console.button(f"Watch {watched}").press("Enter")
    console.says("Sent: watch")
    assert titles.nth(1).inner_text() != watched
    expect(console.button(f"Watch {titles.nth(1).inner_text()}")).to_be_focused()

    titles.first.press("Enter")
    expect(console.card("Trend")).to_be_visible()
    expect(page.locator("main")).to_be_focused()
    page.go_back()
    expect(page.get_by_role("heading", name=user)).to_be_visible()


def test_every_view_fits_and_has_enough_contrast(console):
    for view in VIEWS:
        console.go(view).settle()
        assert console.fits(), view
        for scheme in ("light", "dark"):
            console.page.emulate_media(color_scheme=scheme)
            ratio, text = console.page.evaluate(LOWEST_CONTRAST)
            assert ratio >= 4.5, (view, scheme, text)
