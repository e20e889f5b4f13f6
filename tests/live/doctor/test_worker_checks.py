import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stream_rec.live.health.pulse import Pulse
from stream_rec.live.shared_settings.record import change_record
from tests.support.polling import eventually


@contextmanager
def beating(settings, store, turn):
    """A rank worker that does nothing but `turn(pulse)`."""
    pulse, stop = Pulse("rank", settings), threading.Event()

    def work():
        while not stop.wait(0.05):
            turn(pulse)

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            eventually(store.workers.read)
            yield pulse
        finally:
            stop.set()
            working.result()
            pulse.close()


def test_missing_workers_are_named_with_their_commands(doctor, store, settings):
    assert [(found.status, found.remedy.split("`")[1]) for found in doctor(settings, "workers")] == [
        ("problem", "stream-rec worker ingest"),
        ("problem", "stream-rec worker rank"),
        ("problem", "stream-rec worker train"),
        ("warning", "stream-rec worker monitor"),
    ]


def test_a_worker_that_waits_is_not_missing_and_gives_its_cause(doctor, store, settings):
    with beating(settings, store, lambda pulse: pulse.wait("The disk is full.")) as pulse:
        pulse.about["started"] -= 600
        found = [one for one in doctor(settings, "workers") if "rank" in one.message]
    assert [(one.check, one.message.split(": ")[1]) for one in found] == [
        ("workers.waiting", "The disk is full.")
    ]


def test_settings_that_differ(doctor, store, settings, make_settings):
    _, record = change_record(store, lambda record: record.after_apply({"ranking": {"diversity": 0.25}}))
    assert doctor(settings, "settings") == []
    [found] = doctor(make_settings(namespace=settings.namespace, ranking={"diversity": 0.5}), "settings")
    assert found.status == "warning" and "ranking.diversity: 0.25 -> 0.5" in found.message
    with beating(settings, store, lambda pulse: pulse.beat(settings=record.fingerprint + 1)) as pulse:
        [found] = doctor(settings, "settings")
    assert found.status == "problem" and pulse.name in found.message


def test_a_worker_with_a_slow_clock_is_not_taken_for_a_dead_one(doctor, stack):
    eventually(lambda: doctor(stack.settings, "workers") == [], 120)
    [found] = doctor(stack.settings, "workers", ahead=3600)
    assert (found.check, found.status) == ("workers.clock", "problem")
    assert "s behind this machine's" in found.message
