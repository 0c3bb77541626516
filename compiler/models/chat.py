"""What a checkpoint's settings say of chats: the templates, and the tokens that start and end a reply."""

import json

from agentx.artifacts.records import Json
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.runtime.engines.base import ModelFacts

# A checkpoint does not always list the token with which its template ends a turn. llama.cpp knows these by name too.
_ENDS = {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<|endoftext|>", "<end_of_turn>", "<turn|>"}


def chat_facts(checkpoint: Checkpoint, tokenizer: dict[str, Json], quantisation: str) -> ModelFacts:
    """`tokenizer` is its tokenizer.json."""
    settings, file = checkpoint.settings("tokenizer_config.json"), checkpoint.folder / "chat_template.jinja"
    bos, eos = _content(settings.get("bos_token")), _content(settings.get("eos_token"))
    given = file.read_text(encoding="utf-8-sig") if file.exists() else settings.get("chat_template")
    templates = {each["name"]: each["template"] for each in given} if isinstance(given, list) else {"default": given}
    added = {each["content"]: each["id"] for each in tokenizer.get("added_tokens") or []}
    stops = {token for text, token in added.items() if text in _ENDS or text == eos}
    for name in ("config.json", "generation_config.json"):
        listed = checkpoint.settings(name).get("eos_token_id") if (checkpoint.folder / name).exists() else None
        stops |= set(listed if isinstance(listed, list) else [listed]) & set(added.values())
    processor_adds_bos = bool(bos) and json.dumps(bos) in json.dumps(tokenizer.get("post_processor"))
    return ModelFacts(
        quantisation=quantisation,
        context=int(checkpoint.config["max_position_embeddings"]),
        chat_template=templates.get("default") or None,
        bos=bos,
        eos=eos,
        adds_bos=bool(settings.get("add_bos_token") or processor_adds_bos),
        stops=frozenset(stops),
        tool_template=templates.get("tool_use"),
    )


def _content(token: Json) -> str:
    return str(token["content"] if isinstance(token, dict) else token or "")
