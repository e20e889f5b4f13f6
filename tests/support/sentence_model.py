"""A sentence model of a few words, in the files of a real one."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

# Words in one group mean the same.
MEANINGS = (("sofa", "couch", "settee"), ("cup", "mug", "beaker"), ("lamp", "light", "lantern"))


def write_model(folder, network="model.onnx"):
    """Returns the folder as `training.text_model` names it. Padding points far off, so it must be masked."""
    words = ["[PAD]", "[UNK]", *(word for group in MEANINGS for word in group)]
    vectors = np.zeros((len(words), 8), np.float32)
    vectors[0, -1], vectors[1, -2] = 100, 0.1
    vectors[2:, : len(MEANINGS)] = np.eye(len(MEANINGS)).repeat(3, axis=0)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["tokens"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "length"])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, ["texts", "length", 8])],
        [numpy_helper.from_array(vectors, "vectors")],
    )
    (folder / network).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), folder / network
    )
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)
