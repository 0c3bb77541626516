"""The agent says these things when it has not done what was asked. No model words them, so they are true."""

import json
from collections import Counter
from collections.abc import Sequence

from agentx.artifacts.records import Call
from agentx.runtime.agent.steps import Step
from agentx.runtime.replies.wording import QUESTION_MARKS

_MAX_VALUE = 60  # characters
_VERBS = {"failed": "failed", "unknown": "may or may not have happened", "refused": "was not allowed"}


def failure_report(steps: Sequence[Step], cause: str = "") -> str:
    troubles = dict.fromkeys(
        f"{step.name} {_VERBS[step.status]}: {step.error}" for step in steps if step.status in _VERBS
    )
    counts = Counter(call_text(step) for step in steps if step.status == "done")
    done = [text if count == 1 else f"{text} {count} times" for text, count in counts.items()]
    skipped = dict.fromkeys(step.name for step in steps if step.status == "skipped")
    parts = ["I could not finish", *troubles, cause]
    parts += [f"Done: {', '.join(done)}" if done else "", f"Not run: {', '.join(skipped)}" if skipped else ""]
    return " ".join(part if part.endswith(QUESTION_MARKS) else f"{part.rstrip('.')}." for part in parts if part)


def failure_note(failed: Step) -> str:
    """Tells a new plan of a failure. It says nothing of a bad reference, since the new plan can write none."""
    return "" if failed.error_type == "reference" else f"{call_text(failed)} failed: {failed.error}"


def call_text(call: Call | Step) -> str:
    values = {key: json.dumps(value, ensure_ascii=False) for key, value in call.arguments.items()}
    parts = (f"{key}={text[:_MAX_VALUE]}{'...' * (len(text) > _MAX_VALUE)}" for key, text in values.items())
    return f"{call.name}({', '.join(parts)})"
