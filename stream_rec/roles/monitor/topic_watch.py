"""Keep an eye on the topics' settings, which anyone may change while the system runs."""

from contextlib import suppress

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.topic_check import check_topics
from stream_rec.live.pacing import Every
from stream_rec.roles.monitor.alert_book import Findings
from stream_rec.settings import Settings

_CHECK_SECONDS = 60


class TopicWatch:
    def __init__(self) -> None:
        self._checking = Every(_CHECK_SECONDS)
        self._findings: Findings = {}

    def judge(self, settings: Settings, kafka_answers: bool) -> Findings:
        """The verdict of the latest check, which is repeated once a minute."""
        if kafka_answers and self._checking.due():
            with suppress(KafkaUnavailable):
                found = [one for one in check_topics(settings) if one.spoils_rebuild]
                self._findings = {
                    ("topic_settings", name): " ".join(str(one) for one in found if one.topic == name)
                    for name in settings.input_topics
                }
        return self._findings
