"""The faults. Each is a generator that breaks something, yields while events keep coming, then mends it."""

import shutil
import signal
import time

from stream_rec.engine.ranking.model import Model
from stream_rec.store.queue import CLAIM_SECONDS
from stream_rec.store.snapshots import MODEL
from tests.support.servers import connect

MAX_WORKERS = 3


class Faults:
    """`redis` has the `primary` of the moment. `tampering` is applied to every ingest worker."""

    def __init__(self, system, redis, random, tampering=None):
        self._system, self._pair, self._random, self._tampering = system, redis, random, tampering

    @property
    def _valkey(self):
        return self._pair.primary

    @property
    def _redis(self):
        return connect(self._valkey)

    def all(self):
        """Each fault by name."""
        faults = {
            f"{number.name} {role}": lambda role=role, number=number: self.signal(role, number)
            for role in ("ingest", "rank", "train", "monitor", "serve")
            for number in (signal.SIGKILL, signal.SIGTERM)
        }
        return faults | {
            "add or remove an ingest worker": lambda: self.scale("ingest"),
            "add or remove a rank worker": lambda: self.scale("rank"),
            "freeze ingest until its partitions move": self.freeze_ingest,
            "freeze rank until its claims lapse": self.freeze_rank,
            "kill the trainer while it publishes": self.kill_publishing_trainer,
            "kill Redis": self.kill_redis,
            "restore Redis from an older copy": self.restore_redis,
            "empty Redis": self.empty_redis,
            "flush Redis's scripts": self.flush_scripts,
            "fill Redis to maxmemory": self.fill_redis,
        }

    def failovers(self):
        """The further faults of a Redis that has a replica."""
        return {"fail Redis over": self.fail_over, "fail Redis over, losing writes": self.fail_over_losing}

    def start(self, role):
        return self._system.start(role, self._tampering if role == "ingest" else None)

    def signal(self, role, number):
        victim = self._any(role)
        victim.send_signal(number)
        yield
        status = self._system.reap(victim)
        assert status == (0 if number == signal.SIGTERM else -number), f"{role} ended with status {status}"
        self.start(role)

    def scale(self, role):
        count = len(self._system.of(role))
        if count == 1 or (count < MAX_WORKERS and self._random.random() < 0.4):
            self.start(role)
            yield
        else:
            victim = self._any(role)
            victim.terminate()
            yield
            self._system.reap(victim)

    def freeze_ingest(self):
        victim = self._any("ingest")
        victim.send_signal(signal.SIGSTOP)
        if len(self._system.of("ingest")) == 1:
            self.start("ingest")
        yield
        self._system.wait_until_applied()  # which needs the frozen worker's partitions too
        victim.send_signal(signal.SIGCONT)

    def freeze_rank(self):
        victim = self._any("rank")
        victim.send_signal(signal.SIGSTOP)
        if len(self._system.of("rank")) == 1:
            self.start("rank")
        yield
        time.sleep(CLAIM_SECONDS + 1)
        victim.send_signal(signal.SIGCONT)

    def kill_publishing_trainer(self):
        trainer = self._any("train")
        trainer.terminate()
        self._system.reap(trainer)
        doomed = self._system.start("train", "die_while_publishing")
        yield
        assert self._system.reap(doomed) == -signal.SIGKILL
        assert self._redis.keys("*{model}:staging:*"), "it did not die while publishing"
        if published := self._system.store.snapshots.load(MODEL):
            Model.from_arrays(published[1])
        self.start("train")

    def kill_redis(self):
        self._kill_redis()
        yield
        time.sleep(self._random.uniform(0, 1))
        self._valkey.start()

    def restore_redis(self):
        self._kill_redis()
        data, copy = self._valkey.folder / "appendonlydir", self._valkey.folder / "copy"
        shutil.copytree(data, copy)
        self._valkey.start()
        yield
        self._system.wait_until_applied()
        self._kill_redis()
        shutil.rmtree(data)
        copy.rename(data)
        self._valkey.start()

    def fail_over(self):
        self._pair.replicate()
        self._pair.fail_over()
        yield

    def fail_over_losing(self):
        self._pair.replicate()
        self._pair.promote()
        yield
        self._system.wait_until_applied()
        self._pair.fail_over()

    def empty_redis(self):
        self._redis.flushall()
        yield

    def flush_scripts(self):
        self._redis.script_flush()
        yield

    def fill_redis(self):
        # Below what it holds, at it or just above, so that it is full at once or in the middle of a batch.
        used = self._redis.info("memory")["used_memory"]
        self._redis.config_set("maxmemory", used + self._random.choice([-used // 4, 0, 50_000]))
        yield
        time.sleep(self._random.uniform(0.5, 1.5))
        self._redis.config_set("maxmemory", 0)

    def _kill_redis(self):
        self._valkey.process.kill()
        self._valkey.process.wait()

    def _any(self, role):
        return self._random.choice(self._system.of(role))
