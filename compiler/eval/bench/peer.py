"""A peer is a real llama-server. It gets the warm row's model, prompt and grammar, or those of the row tuned."""

import http.client
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal, Protocol, TypeVar

import msgspec

from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Request, Trace
from agentx.compiler.eval.bench.stopwatch import Stopwatch
from agentx.compiler.eval.evaluate import attempt
from agentx.runtime.decoding.loop import Decoded
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.kv_cache.cache import LoadedPrompt
from agentx.runtime.planner.planner import Plan
from agentx.runtime.prompt.renderer import Renderer

_ATTENTION = (["--flash-attn", "off"], ["--flash-attn", "on"])
# Its default n-grams are longer than most plans.
_SPECULATION = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "3", "--spec-ngram-simple-size-m", "7"]
_START_SECONDS = 300
_REPLY_SECONDS = 900
_MAX_REPLY_BYTES = 16_000_000
_SAMPLE = 'Dim "Zoë\'s lamp" to 35.5% (set_level)'
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # a proxy's time is not the server's

_Reply = TypeVar("_Reply")


class Client(Protocol):
    """A client knows what to serve, what to send for a request, and how to read the reply."""

    file: Path  # of the model
    threads: int
    context: int
    max_tokens: int
    tokenizer: Tokenizer
    renderer: Renderer

    def completion(self, request: Request, skip: int = 0) -> tuple[list[int], str]:
        """Returns the prompt, without so many of the nearest examples, and a GBNF grammar or nothing."""

    def finish(self, request: Request, decoded: Decoded, began: float) -> Plan: ...

    def trials(self) -> list[Trace]:
        """Returns some of the bundle's own traces, to choose settings with."""


class _Tokens(msgspec.Struct):
    tokens: list[int]


class _Timings(msgspec.Struct):
    prompt_n: int
    prompt_ms: float
    predicted_n: int
    predicted_ms: float
    draft_n_accepted: int = 0


class _Completion(msgspec.Struct):
    content: str
    stop_type: Literal["none", "eos", "limit", "word"]
    timings: _Timings


class Peer:
    def __init__(self, url: str, settings: str, client: Client, stopwatch: Stopwatch) -> None:
        self._url = url.rstrip("/").removesuffix("/v1")
        self.settings = settings
        self._client = client
        self._stopwatch = stopwatch
        theirs = self._post("tokenize", {"content": _SAMPLE}, _Tokens).tokens
        if theirs[-4:] != client.tokenizer.text(_SAMPLE)[-4:]:
            advice = f"Start it with --model {client.file}"
            raise InputError(f"{url}: the server has another model than the baseline. {advice}")
        # With a grammar, since some servers fail a reply that ends in half a character.
        job = {"prompt": client.renderer.static, "n_predict": 1, "grammar": 'root ::= "a"'}
        self._post("completion", job, _Completion)

    def plan(self, request: Request, skip: int = 0) -> Plan:
        client = self._client
        began = time.perf_counter()
        prompt, grammar = client.completion(request, skip)
        job = {"prompt": prompt, "grammar": grammar, "n_predict": client.max_tokens + 1}
        asked = time.perf_counter()
        reply = self._post("completion", job | {"cache_prompt": True, "temperature": 0, "top_k": 1}, _Completion)
        timings = reply.timings
        self._stopwatch.seconds += (timings.prompt_ms + timings.predicted_ms) / 1000
        if reply.stop_type != "eos":
            raise PlanError("the plan reached the server's token limit unfinished")
        steps = timings.predicted_n - timings.draft_n_accepted
        loaded = LoadedPrompt(prompt, len(prompt) - timings.prompt_n)
        decoded = Decoded(loaded, reply.content, timings.predicted_n, steps, asked + timings.prompt_ms / 1000)
        return client.finish(request, decoded, began)

    def _post(self, route: str, body: object, kind: type[_Reply]) -> _Reply:
        url = f"{self._url}/{route}"
        try:
            request = urllib.request.Request(url, msgspec.json.encode(body), {"Content-Type": "application/json"})
            with _DIRECT.open(request, timeout=_REPLY_SECONDS) as reply:
                return msgspec.json.decode(reply.read(_MAX_REPLY_BYTES), type=kind)
        except urllib.error.HTTPError as error:
            raise InputError(f"{url}: status {error.code}: {error.read(300).decode(errors='replace')}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise InputError(f"{url}: no llama-server answers there: {getattr(error, 'reason', error)}") from None


def check_peer(against: str) -> None:
    if not is_url(against) and not shutil.which(against):
        raise InputError(f'--against takes the http URL of a llama-server, or that program; "{against}" is neither')


@contextmanager
def open_peer(against: str, client: Client, stopwatch: Stopwatch, progress: Progress) -> Iterator[Peer]:
    """A URL's server is taken as it is. A program is started with each setting in turn, and then with the fastest."""
    if is_url(against):
        yield Peer(against, "as it was started", client, stopwatch)
        return
    command = server_command(against, client)
    seconds: dict[tuple[str, ...], float] = {}

    def try_out(settings: Sequence[str]) -> None:
        with serve([*command, *settings]) as url:
            # A trial is its own nearest example, and with its plan in the prompt, speculation would seem to pay.
            plan = partial(Peer(url, "", client, stopwatch).plan, skip=1)
            seconds[tuple(settings)] = sum(attempt(plan, trace).seconds for trace in client.trials())

    with progress.stage("Finding the server's best settings"):
        for settings in _ATTENTION:
            try_out(settings)
        with suppress(InputError):  # an older server has no such options
            try_out([*min(seconds, key=seconds.__getitem__), *_SPECULATION])
    best = min(seconds, key=seconds.__getitem__)
    with serve([*command, *best]) as url:
        yield Peer(url, " ".join(best), client, stopwatch)


def server_command(program: str, client: Client) -> list[str]:
    command = [program, "--model", str(client.file), "--ctx-size", str(client.context)]
    command += ["--threads", str(client.threads), "--parallel", "1"]
    return [*command, "--cache-ram", "0"]  # which would copy the KV aside between requests


def is_url(against: str) -> bool:
    return against.startswith(("http://", "https://"))


@contextmanager
def serve(command: Sequence[str]) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile() as log:
        try:
            address = ["--host", "127.0.0.1", "--port", str(port)]
            server = subprocess.Popen([*command, *address], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError as error:
            raise InputError(f"{command[0]}: cannot be started: {error.strerror}") from None
        try:
            url = f"http://127.0.0.1:{port}"
            deadline = time.monotonic() + _START_SECONDS
            while not _is_up(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    ending = log.read()[-300:].decode(errors="replace").strip()
                    raise InputError(f"{command[0]}: did not start serving. Its last words: {ending or 'none'}")
                time.sleep(0.01)
            yield url
        finally:
            server.kill()
            server.wait()


def _is_up(url: str) -> bool:
    with suppress(OSError, http.client.HTTPException), _DIRECT.open(f"{url}/health", timeout=5):
        return True
    return False
