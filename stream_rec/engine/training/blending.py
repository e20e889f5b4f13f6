"""Learning the blend from examples, and deciding whether it replaces the current one."""

from dataclasses import replace
from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.ranking.aims import NEXT, Aim
from stream_rec.engine.ranking.blend import Blend, LearnedBlend, as_shares
from stream_rec.engine.ranking.features import LASTING, NAMES, ROW
from stream_rec.engine.state.trends import PASSED_SPANS, SPANS
from stream_rec.engine.training.examples import Examples
from stream_rec.engine.vectors.optimizer import Adam

MIN_EXAMPLES = 500
MIN_HELD_OUT = 50
HIDDEN_UNITS = 32
STEP_EXAMPLES = 128
EPOCHS = 8
MIN_STEPS = 400
RATE = 0.01
DECAY = 1.0
LEANINGS = (2.0, 1.5, 1.0, 0.5, 0.0)  # see `_leaning_on_affinity`
LEANING_PRICE = 0.02  # in `quality`

# The features that say what happened in the last day or so. Where an item has a user or two a day they are
# chance, and a blend that reads them ranks by who happened to come last. So they have to earn their place.
_OF_TODAY = (*(f"trending.{span}" for span in SPANS[:PASSED_SPANS]), "trending.idle", "user.best_trend")
STEADY = np.array([not name.startswith(_OF_TODAY) for name in NAMES])
TODAY_PRICE = 0.01  # in `log_loss`


def learn_blend(
    examples: Examples, held_out: Examples, current: Blend, aim: Aim = NEXT
) -> tuple[LearnedBlend | None, dict[str, Any]]:
    """A new blend, or None if `current` beats it, and a report for status pages.

    For `next` it is the best of a linear blend, one with a hidden layer, and such a one of the STEADY
    features alone. For `taste` it is linear, in the features that do not go by the user's last few items.

    `held_out` judges, and must have every rival: a rank among sampled ones flatters whichever blend
    differs most from the one that chose the sample.
    """
    report: dict[str, Any] = {"examples": len(examples), "blend_replaced": False}
    if len(examples) < MIN_EXAMPLES or len(held_out) < MIN_HELD_OUT:
        return None, report
    if aim.goal == "taste":
        best = _fit(examples, 0, LASTING)
    else:
        fits = [(_fit(examples, hidden), TODAY_PRICE) for hidden in (0, HIDDEN_UNITS)]
        fits.append((_fit(examples, HIDDEN_UNITS, STEADY), 0.0))
        best, _ = min(fits, key=lambda fit: log_loss(fit[0], held_out) + fit[1])
    before, after = quality(current, held_out), quality(best, held_out)
    report |= {"blend_quality": after, "previous_blend_quality": before, "blend_replaced": after >= before}
    if after < before:
        return None, report
    if aim.goal == "taste":
        best = _leaning_on_affinity(best, held_out, after - LEANING_PRICE)
    features = held_out.features[-500:].astype(np.float32)
    best.shares = as_shares(best.contributions(features)[:, :, 0].sum(axis=0))
    best.focus = aim.focus
    return best, report


def _leaning_on_affinity(blend: LearnedBlend, held_out: Examples, least_quality: float) -> LearnedBlend:
    """The blend with the most extra weight on `affinity` that leaves it this quality.

    What users took later also reflects what they happened to be shown, so a blend that only predicts it
    underrates their own history. Where items soon go stale, as news does, it is left as it is.
    """
    for leaning in LEANINGS:
        linear = blend.linear.copy()
        linear[ROW["affinity.sum.log"]] += leaning
        if quality(leaned := replace(blend, linear=linear), held_out) >= least_quality:
            break
    return leaned


def quality(blend: Blend, examples: Examples) -> float:
    """The weighted mean of 1 / log2(1 + the chosen item's rank among the candidates)."""
    logits = _logits(blend, examples)
    if not np.isfinite(logits).all():
        return 0.0
    ahead = ((logits[:, 1:] >= logits[:, :1]) * examples.stands_for[:, 1:]).sum(axis=1)
    return float(np.average(1 / np.log2(2 + ahead), weights=examples.weights))


def log_loss(blend: LearnedBlend, examples: Examples) -> float:
    chances = _softmax(_logits(blend, examples), examples.stands_for)
    return float(np.average(-np.log(chances[:, 0] + 1e-12), weights=examples.weights))


def _logits(blend: Blend, examples: Examples) -> np.ndarray:
    parts = np.array_split(examples.features, len(examples) // STEP_EXAMPLES + 1)
    return np.concatenate([blend.logits(part.astype(np.float32)) for part in parts])


def _softmax(logits: np.ndarray, stands_for: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True)) * stands_for
    return odds / odds.sum(axis=1, keepdims=True)


def _fit(examples: Examples, hidden: int, used: np.ndarray | bool = True) -> LearnedBlend:
    """Minimise the weighted softmax loss by Adam, on the standardised features that are flagged as `used`."""
    random = np.random.default_rng(0)
    sample = examples.features[:: len(examples) // 2000 + 1].astype(np.float32)
    spread = sample.std(axis=(0, 2), dtype=np.float64).astype(np.float32)
    # A feature that never varied gets no weight, so it can do no harm once it starts to.
    mean, scale = sample.mean(axis=(0, 2)), (used & (spread > 1e-3)) / np.maximum(spread, np.float32(0.05))
    low, high = sample.min(axis=(0, 2)), sample.max(axis=(0, 2))
    linear, bias, output = (np.zeros(size, np.float32) for size in (len(NAMES), hidden, hidden))
    layer = random.standard_normal((hidden, len(NAMES)), np.float32) * len(NAMES) ** -0.5
    optimizer = Adam([linear, layer, bias, output])
    steps = max(MIN_STEPS, (EPOCHS if hidden else EPOCHS // 2) * len(examples) // STEP_EXAMPLES)
    epochs = steps * STEP_EXAMPLES // len(examples) + 1
    rows = np.concatenate([random.permutation(len(examples)) for _ in range(epochs)])
    for step in range(steps):
        batch = examples[rows[step * STEP_EXAMPLES : (step + 1) * STEP_EXAMPLES]]
        inputs = _standardised(batch.features.view(np.uint16), _FLOATS, mean, scale)
        active = np.maximum(inputs @ layer.T + bias, 0)
        slopes = _softmax((inputs @ linear + active @ output).reshape(STEP_EXAMPLES, -1), batch.stands_for)
        slopes[:, 0] -= 1
        slopes = (slopes * (batch.weights / batch.weights.sum())[:, None]).ravel()
        gated = (active > 0) * slopes[:, None]
        gradients = [
            slopes @ inputs,
            output[:, None] * (gated.T @ inputs),
            output * gated.sum(axis=0),
            slopes @ active,
        ]
        optimizer.step(gradients, RATE * (1 - step / steps), DECAY)
    layer *= scale
    return LearnedBlend(linear * scale, layer, bias - layer @ mean, output, low, high)


# numba has no 16-bit floats, and numpy converts them slowly: look each one up by its bits.
_FLOATS = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@kernel
def _standardised(bits: np.ndarray, floats: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(examples x columns, NAMES), from the bits of float16 features of (examples, NAMES, columns).

    Each feature has its `mean` taken off, and is multiplied by its `scale`. `floats` is _FLOATS.
    """
    examples, names, columns = bits.shape
    inputs = np.empty((examples * columns, names), np.float32)
    for example in range(examples):
        for column in range(columns):
            for name in range(names):
                inputs[example * columns + column, name] = (
                    floats[bits[example, name, column]] - mean[name]
                ) * scale[name]
    return inputs
