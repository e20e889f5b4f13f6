"""What a small network expects the user to meet next. The network is in `vectors.sequence`.

It reads and predicts skipped items too, since they tell what the user is being shown. Whether an item will
be liked is for the other scorers and the rules to say.
"""

from dataclasses import fields

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context, once_per_batch
from stream_rec.engine.offers import Proposal, by_score_table, share_by
from stream_rec.engine.scorers.base import FitInput, Fitter, Focus, Scorer, because_of_cause
from stream_rec.engine.scorers.described import described_items
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.vectors.products import dots
from stream_rec.engine.vectors.regression import ContentPrior
from stream_rec.engine.vectors.sequence import SequenceModel, Sequences

NAME = "sequence"
SHARE = 0.25
SCORES = ("chance",)  # of coming next, against that of the likeliest candidate
FACTS = ("logit",)  # its logarithm, down to LOWEST_LOGIT
_ROWS = len(SCORES + FACTS)
_CHANCE, _LOGIT = range(_ROWS)
LOWEST_LOGIT = -12

EPOCHS = 4
MAX_EXAMPLES = 3_000_000  # over all epochs, which bounds the time of a fit
LEAST_SHARE = 0.2  # of the positions: where that is more than MAX_EXAMPLES, it is the bound
WARM_EPOCHS = 2
FEW_EXAMPLES = 4096  # a refit is never cut to fewer, which would be too few steps
SETTLED_SHARE = 0.85  # of the uses of the items in the new examples
RESTART_EPOCHS, RESTART_RATE = 2, 0.5
DROPOUT, SPARSE_USES = 0.2, 40  # it is less where the average item has more uses than this


def fit(given: FitInput) -> SequenceModel:
    data, rows, earlier = given.data.sequences, given.previous_rows, given.previous.parts.get(NAME)
    network = earlier.carried_over(rows) if earlier else SequenceModel.untrained(len(rows))
    if earlier and not given.thorough:
        _continue(network, data, given.new, rows >= 0)
    else:
        _study(network, given, afresh=earlier is None)
    return network


def _study(network: SequenceModel, given: FitInput, afresh: bool) -> None:
    """Train on all positions, with the items' content to go by where they have few uses."""
    data, pull = given.data.sequences, None
    if described := described_items(given):
        uses = np.bincount(data.items, minlength=len(network.vectors))
        prior = ContentPrior(described.items, described.inputs, uses[described.items])
        pull = prior.pull
        if afresh:
            prior.seed(network.vectors)
    epochs, rate = (EPOCHS, 1.0) if afresh else (RESTART_EPOCHS, RESTART_RATE)
    dropout = DROPOUT * min(SPARSE_USES * len(network.vectors) / len(data.items), 1)
    network.train(data, _shuffled(data.predictable(), epochs), rate=rate, dropout=dropout, pull=pull)


def _continue(network: SequenceModel, data: Sequences, new: int, known: np.ndarray) -> None:
    """Train on the `new` latest positions.

    They get WARM_EPOCHS, with half as many from anywhere, against forgetting. Where they add little to what
    their items had, the first pass over them gains nearly all of that, and the rest is cut short.
    """
    positions = data.predictable()
    if not new or not len(positions):
        return
    latest = data.latest(positions, new)
    wanted = data.items[latest]
    uses, new_uses = (np.bincount(items, minlength=len(known)) for items in (data.items, wanted))
    settled = (uses - new_uses) * known
    others = np.random.default_rng(len(positions)).choice(positions, len(latest) // 2)
    examples = _shuffled(np.concatenate([latest, others]), WARM_EPOCHS)
    if len(examples) > FEW_EXAMPLES and np.mean(settled[wanted] / uses[wanted]) > SETTLED_SHARE:
        examples = np.concatenate([examples[: max(FEW_EXAMPLES - len(latest), 0)], _shuffled(latest, 1)])
    network.train(data, examples, settled)


def _shuffled(positions: np.ndarray, epochs: int) -> np.ndarray:
    """The examples for these epochs, within the bound. It may reorder `positions`."""
    random, most = np.random.default_rng(0), max(MAX_EXAMPLES, int(LEAST_SHARE * len(positions)))
    if len(positions) > most:
        random.shuffle(positions)
        return positions[-most:].copy()
    epochs = min(epochs, most // max(len(positions), 1) + 1)
    return np.concatenate([random.permutation(positions) for _ in range(epochs)])[-most:]


@once_per_batch
def intents_of(evidence: Evidence, context: Context) -> np.ndarray:
    """(users, DIMENSIONS)."""
    rows = evidence.table.model_rows.take(context.met)
    return evidence.fitted.parts[NAME].intents(rows, context.met_recency)


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal | None:
    network, known = evidence.fitted.parts.get(NAME), context.met[:, 0] >= 0
    if network is None or "factors" in focus or not len(evidence.head) or not np.count_nonzero(known):
        return None
    logits = intents_of(evidence, context) @ evidence.head_columns(NAME, network.vectors)
    _roughly_exponentiate(logits.ravel())
    return Proposal(by_score_table(evidence.head, logits), share_by(known, SHARE, 0))


@kernel(fastmath=True)
def _roughly_exponentiate(logits: np.ndarray) -> None:
    """In place and within 6%, by writing the bits of each float32 (Schraudolph, 1999). It keeps the order."""
    bits = logits.view(np.int32)
    for at in range(len(logits)):
        logit = min(max(logits[at], np.float32(-80)), np.float32(80))
        bits[at] = np.int32(logit * np.float32(2**23 / np.log(2))) + np.int32(127 << 23)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray | None:
    if (network := evidence.fitted.parts.get(NAME)) is None:
        return None
    rows = evidence.table.model_rows.take(candidates)
    said = _describe(network.vectors, rows, intents_of(evidence, context))
    said[:, _CHANCE] *= np.exp(said[:, _LOGIT])  # here, where it is vector code
    return said


@kernel
def _describe(vectors: np.ndarray, rows: np.ndarray, intents: np.ndarray) -> np.ndarray:
    """(users, SCORES + FACTS, width), from the model's `rows` (users, width) and `intents_of`.

    `chance` is left at 1. Both features are 0 for an item that has no vector.
    """
    products = dots(vectors, rows, intents.reshape(len(rows), 1, -1))
    said = np.zeros((len(rows), _ROWS, rows.shape[1]), np.float32)
    for user in range(len(rows)):
        best = np.float32(-np.inf)
        for c in range(rows.shape[1]):
            if rows[user, c] >= 0:
                best = max(best, products[user, 0, c])
        for c in range(rows.shape[1]):
            if rows[user, c] >= 0:
                said[user, _CHANCE, c] = 1
                said[user, _LOGIT, c] = max(products[user, 0, c] - best, LOWEST_LOGIT)
    return said


SCORER = Scorer(
    name=NAME,
    scores=SCORES,
    facts=FACTS,
    fleeting=SCORES + FACTS,
    recipe={"chance": 1.0},
    default_weight=0.2,
    fit=Fitter(fit, tuple(f"sequence_{array.name}" for array in fields(SequenceModel)), SequenceModel),
    offer=offer,
    describe=describe,
    reasons=because_of_cause,
)
