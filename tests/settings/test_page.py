"""docs/settings.md lists every setting. Run this file as a script to rewrite its tables."""

import json
from pathlib import Path

from pydantic import BaseModel

from stream_rec.settings import Settings
from stream_rec.settings.feeds import FeedSettings
from stream_rec.settings.shared import SHARED
from stream_rec.settings.sources import SourceSettings

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
START = "## Top level\n"


def table(model):
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in model.model_fields.items():
        if not isinstance(field.default, BaseModel):
            default = "" if field.default in (None, {}) else f"`{json.dumps(field.default, default=str)}`"
            default = "[See signals](events.md#signals)" if name == "weights" and default else default
            assert field.description, name
            rows.append(f"| `{name}` | {default} | {field.description} |")
    return "\n".join(rows)


def liveness(section):
    keys = SHARED.get(section.partition(".")[0])
    if isinstance(keys, set):
        names = ", ".join(f"`{key}`" for key in sorted(keys))
        return f"**Live:** {names}. Each process reads the rest at its start."
    return "**Live.**" if keys else "Each process reads these at its start."


def tables():
    sections = {
        name: type(f.default) for name, f in Settings.model_fields.items() if isinstance(f.default, BaseModel)
    }
    sections["feeds.NAME"] = FeedSettings
    sections['sources."TOPIC"'] = SourceSettings
    parts = [
        f"{START}\n{liveness('')}\n\n{table(Settings)}\n",
        *(f"## [{name}]\n\n{liveness(name)}\n\n{table(model)}\n" for name, model in sections.items()),
    ]
    return "\n".join(parts)


def test_the_page_matches_the_code():
    assert START + PAGE.read_text("utf-8").partition(START)[2] == tables()


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(START)[0] + tables(), "utf-8")
