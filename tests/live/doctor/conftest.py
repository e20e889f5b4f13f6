import os
import time
from unittest.mock import patch

import pytest

from stream_rec.live.doctor import examine
from stream_rec.local.environment import environment


@pytest.fixture
def doctor():
    """`doctor(settings, "redis.")` gives the results whose check starts so, and which are not ok.

    With `ahead`, this machine's clock is that many seconds fast. The servers keep the true time.
    """

    def results(settings, prefix="", ahead=0):
        now = time.time
        with patch.dict(os.environ, environment(settings)), patch("time.time", lambda: now() + ahead):
            found = [result for result in examine(None, None) if result.check.startswith(prefix)]
        assert found, f"no check of {prefix} was made"
        assert all(bool(result.remedy) == (result.status != "ok") for result in found)
        return [result for result in found if result.status != "ok"]

    return results
