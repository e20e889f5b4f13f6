"""The shapes of well-known producers, each after its maker's specification."""

from stream_rec.settings.sources import PresetName
from stream_rec.sources.presets.cloudevents import CLOUDEVENTS
from stream_rec.sources.presets.debezium import DEBEZIUM
from stream_rec.sources.presets.ga4 import GA4
from stream_rec.sources.presets.preset import Preset, Record
from stream_rec.sources.presets.segment import SEGMENT
from stream_rec.sources.presets.snowplow import SNOWPLOW

PRESETS: dict[PresetName, Preset] = {
    "segment": SEGMENT,
    "ga4": GA4,
    "snowplow": SNOWPLOW,
    "cloudevents": CLOUDEVENTS,
    "debezium": DEBEZIUM,
}


def preset_of(record: Record) -> PresetName | None:
    """The preset whose envelope the record has. It is only ever suggested, never assumed."""
    return next((name for name, preset in PRESETS.items() if preset.recognises(record)), None)
