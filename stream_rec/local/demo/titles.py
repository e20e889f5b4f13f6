"""A made-up catalogue of videos for the simulated audience."""

from itertools import product

# For each genre, the ways a title can begin and end. Every pair of them is one video.
_PARTS = {
    "space": (
        "Voyage to|Signals from|Stranded on|The Storms of|First Light on|The Long Fall to|Mapping|Ice Under",
        "Mars|Titan|Europa|Neptune|Ceres|Triton|Venus|Pluto",
    ),
    "cooking": (
        "Weeknight|Five-Minute|Grandma's|Fiery|One-Pan|Street-Style|Slow-Cooked|Crispy",
        "Noodles|Dumplings|Tacos|Curry|Flatbread|Risotto|Falafel|Pancakes",
    ),
    "mystery": (
        "A Body at|The Stranger at|Midnight at|No Alibi at|The Last Guest at|Poison at|Footsteps at|Lies at",
        "Gull Point|the Old Mill|Harrow Hall|the Opera|Pier Nine|the Abbey|Fog Station|the Regatta",
    ),
    "wildlife": (
        "A Year with|Tracking|The Secret Life of|Winter with|Raising|The Return of|Night Watch:|Saving",
        "Otters|Snow Leopards|Puffins|Wolves|Octopuses|Elephants|Barn Owls|Sea Turtles",
    ),
    "football": (
        "Ten Great|How to Coach|The Art of|Last-Minute|Unbelievable|Sunday League|Cup Final|Slow-Motion",
        "Free Kicks|Saves|Volleys|Tackles|Headers|Comebacks|Penalties|Counterattacks",
    ),
    "music": (
        "Late-Night|Rooftop|Beginner's|Unplugged|Rainy-Day|Basement|Sunrise|Festival",
        "Jazz Piano|Blues Guitar|Cello|Drum Solos|Synth Jams|Bossa Nova|Bluegrass|Choirs",
    ),
    "travel": (
        "48 Hours in|By Train to|Hidden|On Foot Through|Off-Season|Cycling Around|Dawn in|Lost in",
        "Lisbon|Kyoto|Oaxaca|Tbilisi|Hanoi|Marrakesh|Bergen|Valparaiso",
    ),
    "workshop": (
        "Building|Restoring|Fixing|Painting|Designing|Rescuing|Shrinking|Upgrading",
        "a Canoe|an Old Radio|a Workbench|a Treehouse|a Bicycle|a Wall Clock|a Greenhouse|an Armchair",
    ),
}

CREATORS = ("Lantern Films", "Northlight", "Paper Kite", "Red Fern", "Studio Tide", "Twelve Hills")
COUNTRIES = ("BR", "DE", "IN", "JP", "US")

TITLES = {
    genre: [" ".join(pair) for pair in product(starts.split("|"), ends.split("|"))]
    for genre, (starts, ends) in _PARTS.items()
}
