"""A new scorer takes its own file, a line in SCORERS and a name in the settings, and nothing else."""

import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np

from stream_rec.engine.ranking.features import NAMES
from stream_rec.engine.scorers import SCORERS
from stream_rec.settings.ranking import ScorerName
from tests.support.world import World, taste_events


def test_the_settings_name_every_scorer():
    assert sorted(get_args(ScorerName)) == sorted(scorer.name for scorer in SCORERS)


def test_no_two_scorers_share_a_feature_or_a_stored_array():
    declared = sum(2 * len(scorer.scores) + len(scorer.facts) + len(scorer.peaks) for scorer in SCORERS)
    assert len(set(NAMES)) == len(NAMES) == declared + 4  # the user's situation belongs to none
    stored = [name for scorer in SCORERS if scorer.fit for name in scorer.fit.stored_as]
    assert len(set(stored)) == len(stored)


def test_a_toy_scorer_is_fitted_stored_learned_and_explained(tmp_path):
    """The blend's tables are derived on import, so the longer list of scorers needs a process of its own."""
    world = World().send(taste_events(users=400)).train_a_blend()
    listing = world.listing("a1")
    np.savez(tmp_path / "model.npz", **world.engine.model.to_arrays())
    command = [
        sys.executable,
        "-m",
        "tests.engine.scorers.with_toy",
        tmp_path / "model.npz",
        listing.items[0],
    ]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "checked\n"), run.stderr
