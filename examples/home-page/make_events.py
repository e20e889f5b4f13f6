"""Print a month of invented viewing, up to an hour ago, as CSV. See docs/recipes/home-page.md."""

import csv
import random
import time
from pathlib import Path

HOUR, HOURS, VIEWERS = 3600, 30 * 24, 300
TONIGHT = {"puffin-island": 60, "tracking-wolves": 35, "turtle-beach": 18}  # viewers in the last hours

genres: dict[str, list[str]] = {}
with Path(__file__).with_name("items.csv").open() as file:
    for item in csv.DictReader(file):
        genres.setdefault(item["tags"], []).append(item["item_id"])
chance, now = random.Random(1), int(time.time())


def watch(user: str, item: str, hours_ago: float, share: float = 1.0) -> None:
    print(user, item, "watch", share, now - round(hours_ago * HOUR), sep=",")


print("user_id,item_id,event,watch_ratio,timestamp")
for number in range(VIEWERS):
    # Each viewer goes through two genres, mostly from the top of the catalogue's order down.
    for genre in chance.sample(list(genres), 2):
        hours_ago = chance.uniform(48, HOURS)
        for place, item in enumerate(genres[genre]):
            if chance.random() < 0.95 - 0.11 * place:
                watch(f"viewer-{number}", item, hours_ago - 2 * place)
for item, viewers in TONIGHT.items():
    for number in chance.sample(range(VIEWERS), viewers):
        watch(f"viewer-{number}", item, chance.uniform(1, 3))

watch("ana", "weeknight-noodles", 50, share=0.3)
watch("ana", "a-year-with-otters", 30, share=0.6)
watch("ana", "voyage-to-titan", 4)
# Somebody has watched horror on the child's profile.
watch("kim", "pip-the-penguin", 26)
watch("kim", "cellar-door", 6)
watch("kim", "night-shift-at-the-mill", 4)
