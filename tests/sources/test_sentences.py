import sys

import huggingface_hub
import numpy as np
import pytest

from stream_rec.errors import StreamRecError
from stream_rec.schema.items import TEXT_MODEL_BYTES, Item
from stream_rec.sources.sentences import SentenceModel
from tests.support.sentence_model import write_model


@pytest.fixture(autouse=True)
def downloads(monkeypatch, tmp_path):
    """What was asked of the hub, which here is the folder `hub`."""
    asked = []

    def download(repository, name):
        asked.append((repository, name))
        return str(tmp_path / "hub" / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


@pytest.mark.parametrize("network", ["model.onnx", "onnx/model.onnx"])
def test_a_text_is_embedded_alike_in_any_company_and_a_folder_needs_no_download(tmp_path, network, downloads):
    model = SentenceModel(write_model(tmp_path, network))
    items = [Item("long", description="cup " * 25_000), Item("a", "Sofa"), Item("bare"), Item("b", "couch")]
    long, sofa, bare, couch = model.embedded(items)
    assert np.frombuffer(sofa.text_vector, np.int8, offset=TEXT_MODEL_BYTES).tolist() == [127, *[0] * 7]
    assert couch.text_vector == sofa.text_vector != long.text_vector
    assert bare == items[2]
    assert not any(map(model.is_due, (long, sofa, bare)))
    assert SentenceModel(write_model(tmp_path / "other")).is_due(sofa)
    assert not downloads


def test_only_a_name_that_asks_for_the_hub_is_downloaded(tmp_path, downloads):
    with pytest.raises(StreamRecError, match=r"must be a folder with tokenizer\.json .* hf://OWNER/NAME"):
        SentenceModel("owner/name")
    assert not downloads
    write_model(tmp_path / "hub", "onnx/model.onnx")
    assert SentenceModel("hf://owner/name").embedded([Item("a", "mug")])[0].text_vector
    assert downloads == [("owner/name", "onnx/model.onnx"), ("owner/name", "tokenizer.json")]


@pytest.mark.parametrize("broken", ["model.onnx", "tokenizer.json"])
def test_a_damaged_file_is_refused(tmp_path, broken):
    name = write_model(tmp_path)
    (tmp_path / broken).write_text("version: a pointer to a large file")
    with pytest.raises(StreamRecError, match=r"Cannot use .* as training\.text_model"):
        SentenceModel(name)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(StreamRecError, match=r"pip install 'stream-rec\[text\]'"):
        SentenceModel("hf://owner/name")
