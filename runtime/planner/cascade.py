"""In a cascade, the cheaper model answers where it is sure. Here the prior does, and the trained model never runs."""

import re
from time import perf_counter

from agentx.runtime.decoding.loop import Decoded
from agentx.runtime.kv_cache.cache import LoadedPrompt
from agentx.runtime.planner.input_processor import PreparedRequest

# The prior scores words and not sentences, so it is as sure of a request that forbids an action as of one for it.
_NEGATION = re.compile(r"\b(not|never|dont|nicht|nie|kein\w*)\b|n['\u2019]t\b|[不别]", re.IGNORECASE)


def prior_plan(prepared: PreparedRequest, least: float) -> Decoded | None:
    """Returns the prior's plan, if it has at least this probability and passes the grammar and filters.

    The prior reads the request alone, and knows only the bundle's tools. So it leaves all else to the model.
    """
    request = prepared.request
    params = prepared.params
    is_follow_up = request.made or any(turn.role == "user" for turn in request.history)
    if is_follow_up or params.sampling or params.single or not prepared.has_learnt_tools or not prepared.prior:
        return None
    if _NEGATION.search(request.text) or not (found := prepared.prior.likeliest_plan(least)):
        return None
    text, prob = found
    matcher = prepared.matcher()
    for token in prepared.toolset.renderer.plan_tokenizer.text(text):
        if not matcher.allows(token):
            return None
        matcher.take(token)
    if not matcher.may_end:
        return None
    prompt = LoadedPrompt(())
    return Decoded(prompt, text, len(matcher.tokens) + 1, steps=0, prefill_end=perf_counter(), confidence=prob)
