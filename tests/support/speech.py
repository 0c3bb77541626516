"""A tiny Whisper with random weights."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WIDTH = 32
MARKS = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "startoflm", "startofprev"]
MARKS += ["nocaptions", "notimestamps"]


def whisper(folder):
    folder.mkdir(parents=True)
    texts = [*sorted(pre_tokenizers.ByteLevel.alphabet()), ""]
    tokenizer = Tokenizer(models.BPE({text: at for at, text in enumerate(texts)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<|{mark}|>" for mark in MARKS])
    tokenizer.save(str(folder / "tokenizer.json"))
    size = tokenizer.get_vocab_size() + 1501
    config = {"vocab_size": size} | {
        f"{side}_{key}": 1 for side in ("encoder", "decoder") for key in ("layers", "attention_heads")
    }
    (folder / "config.json").write_text(json.dumps(config))
    shapes = {
        "encoder.conv1": (WIDTH, 80, 3),
        "encoder.conv2": (WIDTH, WIDTH, 3),
        "decoder.embed_tokens": (size, WIDTH),
    }
    for side, positions, kinds in (("encoder", 1500, ["self"]), ("decoder", 448, ["self", "encoder"])):
        shapes |= {f"{side}.embed_positions": (positions, WIDTH), f"{side}.layer_norm": (WIDTH,)}
        squares = ["fc1", "fc2", *(f"{kind}_attn.{part}_proj" for kind in kinds for part in ("q", "k", "v", "out"))]
        norms = ["final_layer_norm", *(f"{kind}_attn_layer_norm" for kind in kinds)]
        shapes |= {f"{side}.layers.0.{name}": (WIDTH, WIDTH) for name in squares}
        shapes |= {f"{side}.layers.0.{name}": (WIDTH,) for name in norms}
    random, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        weights[f"model.{name}.weight"] = random.normal(0, 0.1, shape).astype(np.float32)
        weights[f"model.{name}.bias"] = np.zeros(shape[0], np.float32)
    save_file(weights, folder / "model.safetensors")
    return folder
