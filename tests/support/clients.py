"""Each protocol's official client, behind one shape: `send` gives a reply's text and calls, and `answer` results."""

import json

import anthropic
import ollama
import openai

from agentx.artifacts.records import Call


class Client:
    def __init__(self, root, tools, *, stream=False, key="none", system="", **options):
        self.tools, self.stream, self.system, self.options = tools, stream, system, options
        self.messages = []
        self.api = self.connect(root, key)

    def send(self, request):
        self.messages.append({"role": "user", "content": request})
        return self.ask()

    def functions(self):
        return [{"type": "function", "function": tool.to_json()} for tool in self.tools]

    def instructed(self):
        return [{"role": "system", "content": self.system}] * bool(self.system) + self.messages


class Chat(Client):
    def connect(self, root, key):
        return openai.OpenAI(base_url=f"{root}/v1", api_key=key, max_retries=0)

    def ask(self):
        options = {"model": "any", "messages": self.instructed(), "tools": self.functions(), **self.options}
        if self.stream:
            chunks = [each.choices[0].delta for each in self.api.chat.completions.create(**options, stream=True)]
            text = "".join(each.content or "" for each in chunks)
            self.calls = [call for each in chunks for call in each.tool_calls or ()]
        else:
            message = self.api.chat.completions.create(**options).choices[0].message
            text, self.calls = message.content or "", message.tool_calls or []
        self.messages.append({"role": "assistant", "content": text, "tool_calls": [c.to_dict() for c in self.calls]})
        return text, [Call(call.function.name, json.loads(call.function.arguments)) for call in self.calls]

    def answer(self, *results):
        pairs = zip(self.calls, results, strict=True)
        self.messages += [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in pairs]
        return self.ask()


class Responses(Chat):
    """Sends only what is new, with `previous_response_id`."""

    last = None

    def ask(self):
        tools = [{"type": "function", **tool.to_json()} for tool in self.tools]
        options = {"model": "any", "input": self.messages, "tools": tools, "instructions": self.system, **self.options}
        options["previous_response_id"] = self.last
        if self.stream:
            with self.api.responses.stream(**options) as events:
                deltas = "".join(each.delta for each in events if each.type == "response.output_text.delta")
                response = events.get_final_response()
            assert deltas == response.output_text
        else:
            response = self.api.responses.create(**options)
        self.last, self.messages = response.id, []
        self.calls = [item for item in response.output if item.type == "function_call"]
        return response.output_text, [Call(call.name, json.loads(call.arguments)) for call in self.calls]

    def answer(self, *results):
        pairs = zip(self.calls, results, strict=True)
        self.messages = [{"type": "function_call_output", "call_id": c.call_id, "output": text} for c, text in pairs]
        return self.ask()


class Messages(Client):
    def connect(self, root, key):
        return anthropic.Anthropic(base_url=root, api_key=key, max_retries=0)

    def ask(self):
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in self.tools]
        options = {"model": "any", "max_tokens": 1024, "messages": self.messages, "tools": tools, **self.options}
        options["system"] = [{"type": "text", "text": self.system}]
        if self.stream:
            with self.api.messages.stream(**options) as events:
                message = events.get_final_message()
        else:
            message = self.api.messages.create(**options)
        self.calls = [block for block in message.content if block.type == "tool_use"]
        assert (message.stop_reason == "tool_use") == bool(self.calls)
        self.messages.append({"role": "assistant", "content": message.content})
        text = "".join(block.text for block in message.content if block.type == "text")
        return text, [Call(call.name, call.input) for call in self.calls]

    def answer(self, *results, **marks):
        pairs = zip(self.calls, results, strict=True)
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text, **marks} for call, text in pairs]
        return self.send(blocks)


class Ollama(Client):
    def connect(self, root, key):
        return ollama.Client(root, headers={"Authorization": f"Bearer {key}"}, trust_env=False)

    def ask(self):
        reply = self.api.chat("any", self.instructed(), tools=self.functions(), stream=self.stream, **self.options)
        parts = list(reply) if self.stream else [reply]
        assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
        text = "".join(part.message.content for part in parts)
        calls = [call for part in parts for call in part.message.tool_calls or ()]
        self.messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        return text, [Call(call.function.name, dict(call.function.arguments)) for call in calls]

    def answer(self, *results):
        self.messages += [{"role": "tool", "content": text} for text in results]
        return self.ask()


CLIENTS = [Chat, Responses, Messages, Ollama]
