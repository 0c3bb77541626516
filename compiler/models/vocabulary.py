"""A checkpoint's tokenizer and chat template as GGUF metadata."""

import json
import re

import gguf

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json
from agentx.compiler.models.checkpoint import PASS_A_GGUF, Checkpoint

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


def add_vocabulary(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    tokenizer, settings = checkpoint.settings("tokenizer.json"), checkpoint.settings("tokenizer_config.json")
    model = tokenizer["model"]
    if model.get("type", "BPE") != "BPE":
        raise InputError(f"{checkpoint.folder}: only BPE tokenizers convert, not {model['type']}. {PASS_A_GGUF}")
    size = checkpoint.config["vocab_size"]
    texts, kinds = [f"[PAD{token}]" for token in range(size)], [gguf.TokenType.UNUSED] * size
    for text, token in model["vocab"].items():
        is_byte = model.get("byte_fallback") and _BYTE.fullmatch(text)
        texts[token], kinds[token] = text, gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", []):
        texts[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added.get("special") else gguf.TokenType.USER_DEFINED
    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    if model.get("byte_fallback"):
        # llama.cpp's SentencePiece joins the pair with the best score first, so a score is minus its merge's rank.
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(text, len(merges))) for text in texts])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_pre_tokenizer(tokenizer["pre_tokenizer"], checkpoint))
        writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_token_list(texts)
    writer.add_token_types(kinds)

    bos, eos = _content(settings.get("bos_token")), _content(settings.get("eos_token"))
    if bos in texts:
        writer.add_bos_token_id(texts.index(bos))
    writer.add_eos_token_id(texts.index(eos))
    processor_adds_bos = bool(bos) and json.dumps(bos) in json.dumps(tokenizer.get("post_processor"))
    writer.add_add_bos_token(bool(settings.get("add_bos_token", processor_adds_bos)))
    file = checkpoint.folder / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.exists() else settings.get("chat_template")
    if isinstance(template, list):
        template = next(entry["template"] for entry in template if entry["name"] == "default")
    if template:
        writer.add_chat_template(template)


def _content(token: Json) -> str:
    return str(token["content"] if isinstance(token, dict) else token or "")


def _pre_tokenizer(settings: dict[str, Json], checkpoint: Checkpoint) -> str:
    """llama.cpp's name for the way in which text is cut into words."""
    steps = settings.get("pretokenizers", [settings])
    types = [step["type"] for step in steps]
    if types == ["ByteLevel"]:
        return "gpt-2"
    if types == ["Digits", "ByteLevel"] and steps[0].get("individual_digits"):
        return "smollm"
    pattern = steps[0].get("pattern", {}).get("Regex", "")
    if types == ["Split", "ByteLevel"] and pattern.startswith("(?i:'s|") and r"|\p{N}{1,3}|" in pattern:
        return "llama-bpe"
    raise InputError(f"{checkpoint.folder}: its pre-tokenizer ({', '.join(types)}) does not convert. {PASS_A_GGUF}")
