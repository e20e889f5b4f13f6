"""Embedding items' titles and descriptions with a pretrained sentence model. Needs the `text` extra."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from stream_rec.errors import StreamRecError
from stream_rec.schema.items import TEXT_MODEL_BYTES, Item

HUB = "hf://"  # without it a name is a folder, so a mistyped path is never sent anywhere
MAX_TOKENS = 128
BATCH = 16
_MAX_CHARACTERS = 16 * MAX_TOKENS  # spares the tokenizer what would be cut anyway
_NETWORK, _TOKENIZER = "onnx/model.onnx", "tokenizer.json"


class SentenceModel:
    """An ONNX encoder with the mean of its tokens as the embedding. It uses one core."""

    def __init__(self, name: str) -> None:
        """`name` is as in `training.text_model`. Raises StreamRecError."""
        try:
            import onnxruntime
            from tokenizers import Padding, Tokenizer, Truncation
        except ImportError:
            raise StreamRecError("training.text_model needs: pip install 'stream-rec[text]'") from None
        self._stamp = zlib.crc32(name.encode()).to_bytes(TEXT_MODEL_BYTES)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            network, vocabulary = _files(name)
            self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(vocabulary)
            tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
            tokenizer.padding = Padding(pad_id=tokenizer.padding.pad_id if tokenizer.padding else 0)
            self._tokenizer = tokenizer.compile()
            self._encode(["a trial"])
        except Exception as error:  # the three libraries have no narrower class in common
            raise StreamRecError(f"Cannot use {name} as training.text_model: {error}") from error

    def is_due(self, item: Item) -> bool:
        """Whether the item has a text that this model has not embedded."""
        return bool(item.text) and not item.text_vector.startswith(self._stamp)

    def embedded(self, items: Sequence[Item]) -> list[Item]:
        """The same items, with a `text_vector` from this model wherever they have a text."""
        done = list(items)
        # Texts of one length share a batch, since all are padded to the longest.
        due = sorted(
            (at for at, item in enumerate(items) if self.is_due(item)), key=lambda at: len(items[at].text)
        )
        for begin in range(0, len(due), BATCH):
            batch = due[begin : begin + BATCH]
            vectors = self._encode([items[at].text[:_MAX_CHARACTERS] for at in batch])
            levels = np.rint(127 * vectors / (np.abs(vectors).max(axis=1, keepdims=True) + 1e-30))
            for at, row in zip(batch, levels.astype(np.int8), strict=True):
                done[at] = msgspec.structs.replace(items[at], text_vector=self._stamp + row.tobytes())
        return done

    def _encode(self, texts: list[str]) -> np.ndarray:
        """(texts, dimensions), of any length."""
        encodings = self._tokenizer.encode_batch(texts)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {one.name: known[one.name] for one in self._session.get_inputs()})[0]
        return np.einsum("btd,bt->bd", tokens, mask)


def _files(name: str) -> tuple[str, str]:
    """The paths of the network and of its tokenizer."""
    if name.startswith(HUB):
        from huggingface_hub import hf_hub_download

        repository = name.removeprefix(HUB)
        return hf_hub_download(repository, _NETWORK), hf_hub_download(repository, _TOKENIZER)
    folder = Path(name).expanduser()
    network = next((path for path in (folder / _NETWORK, folder / "model.onnx") if path.is_file()), None)
    if network is None or not (folder / _TOKENIZER).is_file():
        raise FileNotFoundError(
            f"it must be a folder with {_TOKENIZER} and model.onnx or {_NETWORK}, or else {HUB}OWNER/NAME."
        )
    return str(network), str(folder / _TOKENIZER)
