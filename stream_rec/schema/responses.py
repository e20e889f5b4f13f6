"""The names of the click-through totals, which ingest writes and the monitor reads."""

from typing import Literal

MEASURES = ("impressions", "clicks", "completions", "skips")

Axis = Literal["p", "g"]  # every response is counted twice: by its position, and by its user's group


def total_name(variant: str, axis: Axis, number: int, measure: str) -> str:
    return f"{variant}|{axis}{number}|{measure}"


def read_total_name(name: str) -> tuple[str, str, int, str]:
    variant, cell, measure = name.split("|")
    return variant, cell[0], int(cell[1:]), measure
