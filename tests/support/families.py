"""A tiny random checkpoint of each family, with a tokenizer and a chat template that have the family's traits.

mlx-lm's classes give the tensors' shapes, and the logits that both engines are held against.
"""

import json
from functools import cache
from importlib import import_module

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

import tiny

WINDOW = 24
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_TAGS = ["<tool_call>", "</tool_call>", "<think>", "</think>"]
_TURN = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
_OPEN = "<|im_start|>assistant\n"

DATED = (
    "{{ bos_token }}<|im_start|>system\nDate: {{ strftime_now('%d %b %Y') }}\n\n"
    "{% for m in messages %}{{ '' if m.role == 'system' else '<|im_end|><|im_start|>' + m.role + '\n' }}{{ m.content }}"
    "{% endfor %}<|im_end|>" + _OPEN
)
NO_SYSTEM = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no system role') }}"
    "{% endif %}" + _TURN + "{% endfor %}" + _OPEN
)
THINKING = tiny.CHATML + "<think>\n{% if enable_thinking is false %}</think>\n{% endif %}"
HERMES = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% if m.role == 'system' and tools %}{{ '\nTools:' }}{% for t in tools %}{{ '\n' }}{{ t.function | tojson }}"
    "{% endfor %}{{ '\nPut each call between <tool_call> and </tool_call>.' }}{% endif %}"
    "{% for c in m.tool_calls or [] %}{{ '' if loop.first else '\n' }}<tool_call>\n"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}\n</tool_call>{% endfor %}'
    "<|im_end|>\n{% endfor %}" + _OPEN
).replace("{% for m in messages %}", "{% for m in messages %}{% if tools and loop.first and m.role != 'system' %}"
          "{{ tools | tojson }}{% endif %}")  # fmt: skip

_SHAPE = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
_SHAPE |= {"num_hidden_layers": 2, "head_dim": 16, "max_position_embeddings": 4096, "rms_norm_eps": 1e-6}
_SLIDING, _FULL = "sliding_attention", "full_attention"
_LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
# Each has its model's type, its settings, how its tokenizer cuts digits (None for SentencePiece), and its template.
FAMILIES = {
    "llama3": (
        "llama",
        {"rope_theta": 5e5, "rope_scaling": _LLAMA3 | {"original_max_position_embeddings": 64}},
        r"\p{N}{1,3}",
        DATED,
    ),
    "qwen2": ("qwen2", {"rope_theta": 1e6, "tie_word_embeddings": False}, r"\p{N}", HERMES),
    "qwen3": ("qwen3", {"head_dim": 32, "rope_parameters": {"rope_theta": 1e6}}, r"\p{N}", THINKING),
    "qwen3.5": (
        "qwen3_5",
        {
            **{"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_conv_kernel_dim": 4},
            **{"linear_key_head_dim": 32, "linear_value_head_dim": 32, "full_attention_interval": 2, "head_dim": 32},
            "rope_parameters": {"rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]},
        },
        r"\p{N}",
        THINKING,
    ),
    "gemma3": (
        "gemma3_text",
        {"num_hidden_layers": 3, "sliding_window": WINDOW, "sliding_window_pattern": 2, "query_pre_attn_scalar": 16},
        None,
        NO_SYSTEM,
    ),
    "gemma4": (
        "gemma4",
        {
            **{"num_hidden_layers": 4, "layer_types": [_SLIDING, _FULL] * 2, "sliding_window": WINDOW},
            **{"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "hidden_size_per_layer_input": 32},
            **{"global_head_dim": 32, "final_logit_softcapping": 30.0},
            "rope_parameters": {
                _FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
                _SLIDING: {"rope_type": "default", "rope_theta": 1e4},
            },
        },
        None,
        "{{ bos_token }}" + tiny.CHATML,
    ),
    "granite4": (
        "granitemoehybrid",
        {
            **{"attention_multiplier": 0.125, "embedding_multiplier": 3, "residual_multiplier": 0.6},
            **{"layer_types": ["attention"] * 2, "num_local_experts": 0, "shared_intermediate_size": 96},
            **{"position_embedding_type": "rope", "rope_theta": 1e7, "attention_bias": False, "logits_scaling": 2},
        },
        r"\p{N}{1,3}",
        HERMES,
    ),
    "lfm2": (
        "lfm2",
        {
            **{"num_hidden_layers": 3, "layer_types": ["conv", _FULL, "conv"], "conv_L_cache": 3, "conv_bias": False},
            **{"norm_eps": 1e-5, "block_dim": 64, "block_auto_adjust_ff_dim": True, "block_multiple_of": 32},
            "block_ffn_dim_multiplier": 1.0,
        },
        r"\p{N}{1,3}",
        "{{ bos_token }}" + tiny.CHATML,
    ),
}
RECURRENT = ("qwen3.5", "lfm2")
_MULTIMODAL = ("qwen3_5", "gemma4")  # whose checkpoints hold the text model among others


def checkpoint(folder, family, seed=0, template=None):
    from mlx.utils import tree_flatten

    kind, settings, digits, own_template = FAMILIES[family]
    folder.mkdir(parents=True)
    tokenizer = _tokenizer(digits)
    size = len(tokenizer["model"]["vocab"]) + len(_TAGS) + 5  # the last rows have no token
    text = _SHAPE | {"model_type": kind, "vocab_size": size, "vocab_size_per_layer_input": size}
    text |= {"tie_word_embeddings": True} | settings
    config = {"model_type": kind, "text_config": text, "vocab_size": size} if kind in _MULTIMODAL else text
    chat = {"bos_token": "<s>", "eos_token": "<|im_end|>", "add_bos_token": "bos_token" in own_template}
    files = {"config": config, "tokenizer": tokenizer, "tokenizer_config": chat}
    for name, value in files.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    (folder / "chat_template.jinja").write_text(template or own_template)
    module, random = import_module(f"mlx_lm.models.{kind}"), np.random.default_rng(seed)
    network = module.Model(module.ModelArgs.from_dict(json.loads(json.dumps(config))))
    weights = {"model.vision_tower.patch.weight": np.ones((2, 2))} if kind == "gemma4" else {}
    for name, like in tree_flatten(network.parameters()):
        if "lm_head" not in name or not text["tie_word_embeddings"]:
            weights[name.replace("language_model.model.", "model.language_model.")] = _weight(name, like, kind, random)
    if kind == "granitemoehybrid":
        _stack_mlps(weights)
    save_file(
        {name: np.ascontiguousarray(each, np.float16) for name, each in weights.items()}, folder / "model.safetensors"
    )
    return folder


def logits(folder, tokens):
    """After each token, by mlx-lm alone."""
    import mlx.core as mx
    from mlx_lm.utils import load_model

    network = load_model(folder)[0]
    network.set_dtype(mx.float32)
    return np.array(network(mx.array([tokens]))[0])


def _stack_mlps(weights):
    """Lays the MLPs out as Granite 4's checkpoints do. mlx-lm takes them apart as it loads."""
    for layer in [name.removesuffix(".mlp.up_proj.weight") for name in weights if "up_proj" in name]:
        gate, up, down = (weights.pop(f"{layer}.mlp.{part}_proj.weight") for part in ("gate", "up", "down"))
        weights[f"{layer}.shared_mlp.input_linear.weight"] = np.vstack([gate, up])
        weights[f"{layer}.shared_mlp.output_linear.weight"] = down


def _weight(name, like, kind, random):
    if like.ndim == 3:  # a checkpoint has a kernel's taps last
        return random.normal(0, 0.5, like.shape).swapaxes(1, 2)
    if like.ndim == 2:
        return random.normal(0, like.shape[1] ** -0.5, like.shape)
    # A weak last norm keeps the model's opinions under the prior's, and weak queries keep its attention spread.
    weak = name.endswith(("model.norm.weight", "embedding_norm.weight", "q_norm.weight"))
    adds_one = kind in ("gemma3_text", "qwen3_5") and "norm" in name and "linear_attn" not in name
    return random.normal(0.3 if weak else 1, 0.1, like.shape) - adds_one - name.endswith("bias")


@cache
def _tokenizer(digits):
    if digits:
        tokenizer, cut = Tokenizer(models.BPE()), Regex(_WORDS.replace("DIGITS", digits))
        steps = [
            pre_tokenizers.Split(cut, "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=1200, special_tokens=tiny.CONTROLS, initial_alphabet=alphabet)
        tokenizer.train_from_iterator(tiny.texts(), trainer)
    else:
        tokenizer = Tokenizer.from_str(json.dumps(tiny.sentencepiece_tokenizer()))
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.add_tokens(_TAGS)
    return json.loads(tokenizer.to_str())
