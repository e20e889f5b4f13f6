"""Print half a year of invented views and purchases, up to yesterday, as CSV. See docs/recipes/shop.md."""

import random
import time

DAY, DAYS, CUSTOMERS = 86400, 180, 150
# What a customer comes for, and the chance that each other item is in the same order.
ORDERS = {
    "tent": {"pegs": 0.9, "groundsheet": 0.55, "mallet": 0.25},
    "tent-large": {"pegs": 0.8, "mallet": 0.5},
    "tent-light": {"sleeping-mat": 0.5},
    "sleeping-bag": {"sleeping-mat": 0.8},
    "stove": {"gas": 0.95, "matches": 0.7, "pot": 0.3},
    "torch": {"batteries": 0.8},
    "dripper": {"filters": 0.9, "grinder": 0.4},
    "press": {"grinder": 0.5, "beans-decaf": 0.3},
    "pasta": {"pesto": 0.8, "olive-oil": 0.4},
    "tea": {"honey": 0.6},
}
ALTERNATIVES = [("tent", "tent-large", "tent-light"), ("dripper", "press")]  # looked at before choosing
LASTS_DAYS = {"oat-milk": 7, "beans": 14, "cat-food": 21, "cat-litter": 21, "soap": 30, "sponges": 45}

chance, today = random.Random(1), int(time.time())


def order(user: str, days_ago: int, items: list[str]) -> None:
    second = today - days_ago * DAY - chance.randrange(6 * 3600)
    viewed = next((group for group in ALTERNATIVES if items[0] in group), items[:1])
    for event, item in [*(("view", item) for item in viewed), *(("purchase", item) for item in items)]:
        second += chance.randrange(5, 60)
        print(user, item, event, second, sep=",")


print("user_id,item_id,event,timestamp")
for number in range(CUSTOMERS):
    for wanted in chance.sample(list(ORDERS), 3):
        extras = [item for item, share in ORDERS[wanted].items() if chance.random() < share]
        order(f"customer-{number}", chance.randrange(1, DAYS), [wanted, *extras])
    for staple in chance.sample(list(LASTS_DAYS), 2):
        days_ago = chance.randint(1, LASTS_DAYS[staple])
        while days_ago < DAYS:
            order(f"customer-{number}", days_ago, [staple])
            days_ago += round(LASTS_DAYS[staple] * chance.uniform(0.85, 1.15))

# Ana buys oat milk most often, but has just had some. Her beans are due today, and her soap soon.
for staple, days_ago in (("oat-milk", 1), ("beans", 14), ("soap", 22)):
    for earlier in range(days_ago, DAYS, LASTS_DAYS[staple]):
        order("ana", earlier, [staple])
order("ana", 40, ["torch"])
