"""`python -m tests.support.warmup` compiles the kernels, so that no two test processes do it at once."""

from stream_rec.local import warmup
from tests.support.world import World, taste_events

if __name__ == "__main__":
    warmup.main()
    World().send(taste_events(users=400)).train_a_blend()  # `up` leaves these to its trainer
