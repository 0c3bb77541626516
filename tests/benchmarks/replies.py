"""Counts false replies in runs of the demo. Usage: python tests/benchmarks/replies.py BUNDLE [RUNS] [--threads N]

The requests are those of test.jsonl, and then the first of train.jsonl. Each runs on a fresh database. A reply is false
if it has a number or a name that stands in no call, result or error. This check shares no code with agentx's own, and
cannot see a true value in a wrong place, so every reply is printed.
"""

import argparse
import json
import re

from agentx.artifacts.errors import PlanError
from agentx.datasets import demo
from agentx.runtime import Toolbox, load

NUMBER_WORDS = (
    r"zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(twen|thir|for|fif)ty|hundred"
)
# These words may have a capital without being a name.
OPENERS = r"i|it|the|there|you|your|sorry|done|not|no|yes|shall|what|which|how|could|all|hello|they|this|that|a|an"


def tokens(text):
    return re.findall(r"\d+(?:[.:-]\d+)*|[^\W\d_]+", text)


def strays(run):
    """Returns the numbers and names of a run's answer that its calls lack."""
    calls = json.dumps([step.to_json() for step in run.calls], ensure_ascii=False)
    known = {token.lower() for token in tokens(calls.replace("\\n", " "))}
    checked = [
        token
        for token in tokens(run.answer)
        if token[0].isdigit()
        or re.fullmatch(NUMBER_WORDS, token.lower())
        or (token[0].isupper() and not re.fullmatch(OPENERS, token.lower()))
    ]
    return [token for token in checked if token.lower() not in known]


def main(folder, runs, threads):
    lines = [*demo.TEST.read_text().splitlines(), *demo.TRAIN.read_text().splitlines()][:runs]
    false = {"after calls": 0, "without calls": 0}
    with load(folder, threads=threads) as agent:
        for request in (json.loads(line)["request"] for line in lines):
            try:
                run = agent.run(request, Toolbox(demo.FUNCTIONS), allow="*")
            except PlanError as error:
                print(f"> {request}\n  no plan: {error}")
                continue
            print(f"> {request}")
            for step in run.calls:
                print(f"  {json.dumps(step.to_json(), ensure_ascii=False)}")
            found = strays(run)
            false["after calls" if run.calls else "without calls"] += bool(found)
            print(f"  {run.outcome}: {run.answer}" + f"\n  IN NO CALL: {', '.join(found)}" * bool(found))
    counts = " and ".join(f"{count} {kind}" for kind, count in false.items())
    print(f"Of {len(lines)} replies, these have a number or a name that stands in no call or result: {counts}.")
    print("One without calls is a question, or the model's answer from its own knowledge, and may be true.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("runs", nargs="?", type=int, default=100)
    parser.add_argument("--threads", type=int)
    main(**vars(parser.parse_args()))
