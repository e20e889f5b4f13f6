"""Each view's main actions."""

import re
from datetime import datetime
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from stream_rec.roles.train.fitting import train_now
from tests.support.api import ids

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'


def test_a_feed_is_written_with_errors_in_place_previewed_saved_changed_and_deleted(console, api, user):
    page, name = console.page, f"cheap-{user}"
    condition, live, draft = (
        page.get_by_label("Filter"),
        console.titles("Live"),
        console.titles("With these rules"),
    )
    console.go("feeds")
    page.get_by_role("link", name="New feed").click()
    console.button(user).click()
    condition.fill("price < < 3")
    expect(console.card("Rules").get_by_role("alert").locator("mark")).to_have_text("<")
    expect(condition).to_have_attribute("aria-invalid", "true")
    condition.fill("price < 3")
    expect(draft).to_have_count(5)  # of six, since the user has had a1
    page.get_by_label("Name").fill(name)
    console.button("Save").click()
    expect(live).to_have_text(draft.all_inner_texts())
    assert set(ids(api.recommend(user, feed=name))) == {"a0", "a2", "b0", "b1", "b2"}

    console.button("Add a boost").click()
    page.get_by_label("When").fill("price >")
    expect(page.get_by_role("group", name="boost").get_by_role("alert")).to_be_visible()
    console.button("Remove boost 1").click()
    console.button("Add a pin").click()
    page.get_by_role("group", name="pin").get_by_label("Item").fill("b2")
    console.button("Film b2").click()
    expect(draft.first).to_have_text("Film b2")
    assert live.first.inner_text() != "Film b2" and console.fits()
    console.button("Save").click()
    console.answer("Replace")
    console.says("Saved")
    expect(live.first).to_have_text("Film b2")

    served = api.recommend(user, feed=name, k=4)
    deeds = [*((item, "impression") for item in ids(served)), ("b2", "click")]
    fields = {"user_id": user, "list_id": served["list_id"]}
    api.call(
        "POST", "/v1/events", [fields | {"item_id": item, "event": event} for item, event in deeds], wait=True
    )
    console.go("feeds")
    console.wait(2)
    expect(page.get_by_role("row").filter(has_text=name)).to_contain_text("25.0%")
    page.get_by_role("link", name=name).click()
    console.button("Delete…").click()
    console.answer("Delete")
    expect(console.card("Feeds")).to_be_visible()
    assert name not in api.get("/v1/feeds")["feeds"]


def test_a_recent_user_has_attributes_a_whole_history_any_feed_and_reasons_why_not(console, api, user):
    page = console.page
    api.call("PUT", "/v1/feeds", {"filter": "price >= 28"}, name="dear")
    api.call("PUT", "/v1/users", {"attributes": {"country": "NZ"}}, user_id=user)
    api.send([(user, f"a{n}") for n in range(2, 26)], step=7)
    console.go("users")
    page.get_by_role("link", name=user).click()
    expect(console.card("Attributes")).to_contain_text("NZ")
    for last in (16, 6, 1):
        expect(console.titles("History").last).to_have_text(f"Film a{last}")
        if last > 1:
            console.button("Older").click()
    expect(console.card("History")).to_contain_text("21 to 25 of 25")

    page.get_by_label("Feed").select_option("dear")
    expect(console.titles("List")).to_have_count(4)
    why = console.card("Why not this item?")
    for item, verdict in (("b3", "price >= 28"), ("b29", "At place")):
        why.get_by_role("searchbox").fill(item)
        console.button(f"Film {item}").click()
        expect(why).to_contain_text(verdict)

    console.button("Erase…").click()
    console.answer("Erase")
    console.says("erased")
    assert api.http.get("/v1/users", params={"user_id": user}).status_code == 404


def test_an_item_is_found_described_hidden_and_shown(console, api):
    page = console.go("items").page
    page.get_by_label("Search").press_sequentially("FILM b17")
    expect(console.titles("Items")).to_have_text(["Film b17"])
    console.titles("Items").click()
    expect(console.card("Attributes")).to_contain_text("price17")
    expect(console.card("Trend").locator(".track")).to_have_count(5)
    expect(console.titles("Similar items").first).to_contain_text("Film b")
    console.button("Find them").click()
    expect(console.titles("Audience").first).to_contain_text("b")

    def listed():
        return "b17" in ids(api.get("/v1/trending", k=100))

    for verb, stays in (("Cancel", True), ("Hide", False)):
        console.button("Hide").click(delay=450)
        console.answer(verb)
        if not stays:
            console.says("hidden from every list")
        assert listed() == stays
    console.button("Show").click(delay=450)
    console.says("no longer hidden")
    assert listed()
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("FILM b17")


def test_data_shows_rates_and_dead_letters_and_retracts_only_what_a_dry_run_counted(console, api, user):
    page = console.page
    api.http.post("/v1/events?wait=true", json={"user_id": user, "item_id": MARKUP, "event": "poke"})
    api.send([(user, f"b{n}") for n in range(4)], step=3600)
    console.go(f"data?user_id={user}")
    letters = console.card("Dead letters")
    expect(letters).to_contain_text("unknown event")
    expect(letters.locator("pre")).to_contain_text("<b>bold</b>")
    rate = page.get_by_role("row").filter(has_text=api.settings.topics.events).get_by_role("cell").nth(2)
    expect(rate).to_contain_text(re.compile("[1-9]"))

    assert console.button("Retract…").count() == 0
    console.button("Dry run").click()
    expect(console.card("Retract events")).to_contain_text("5 events would be")
    since = datetime.fromtimestamp(api.time - 5400, ZoneInfo("Asia/Tokyo"))  # the browser's zone
    page.get_by_label("From", exact=True).fill(f"{since:%Y-%m-%dT%H:%M}")
    expect(console.button("Retract…")).to_have_count(0)
    console.button("Dry run").click(delay=450)
    expect(console.card("Retract events")).to_contain_text("2 events would be")
    assert api.get("/v1/users/history", user_id=user)["total"] == 5
    console.button("Retract…").click()
    console.answer("Retract")
    console.says("Retracted 2 events")
    expect(page.locator(".outcome")).to_be_focused()
    assert [event["item_id"] for event in api.get("/v1/users", user_id=user)["events"]] == ["a1", "b0", "b1"]


def test_a_model_is_rolled_back_thawed_and_frozen(console, api):
    def state():
        model = api.get("/v1/model")
        return model["version"], model["frozen"]

    api.call("POST", "/v1/model/thaw")
    train_now(api.settings, api.store)
    while len(versions := api.get("/v1/model")["versions"]) < 2:
        train_now(api.settings, api.store)
    earlier = versions[-1]["version"]
    console.go("models").button(f"Roll back to version {earlier}").click()
    console.answer("Make it live")
    console.says(f"Version {earlier} is live")
    assert state() == (earlier, True)
    for verb, outcome in (("Thaw", "Refits go live"), ("Freeze", "is frozen")):
        console.button(verb).click(delay=450)
        console.says(outcome)
        assert state() == (earlier, verb == "Freeze")


def test_markup_in_ids_titles_tags_and_attributes_shows_as_text(console, api):
    page, odd = console.page, f"{MARKUP}#&?= +%"
    attributes = {"attributes": {MARKUP: MARKUP}}
    api.describe(
        {"item_id": odd, "title": MARKUP, "description": MARKUP, "tags": ["<i>tag</i>"]} | attributes
    )
    api.call("PUT", "/v1/users", attributes, user_id=odd)
    api.send([(odd, odd, "like")])
    for view, texts in (("users", [odd]), ("items", [MARKUP, "<i>tag</i>"])):
        for query in ({"id": odd}, {"q": "bold"}):
            console.go(f"{view}?{urlencode(query)}").settle()
            for text in texts:
                expect(page.locator("main")).to_contain_text(text)
            assert page.locator("main img, main b, .tag i").count() == 0 and console.fits()
    assert page.title() == "Items · stream-rec"
    api.call("DELETE", "/v1/items", item_id=odd)
