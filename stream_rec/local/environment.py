"""Hand settings to other processes."""

import json
import os
from typing import Any

from pydantic import SecretStr

from stream_rec.finding import PREFIX
from stream_rec.settings import Settings


def environment(settings: Settings) -> dict[str, str]:
    """This process's environment, with the variables that give a child exactly these settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(PREFIX)}
    # The processes share the cores, so a thread pool in each would only contend with the others.
    variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | inherited
    for name, value in settings.model_dump(exclude_defaults=True).items():
        nested = isinstance(value, dict | list | tuple)
        variables[PREFIX + name.upper()] = json.dumps(value, default=_reveal) if nested else _reveal(value)
    return variables


def _reveal(value: Any) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
