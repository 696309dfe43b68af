"""`ncc serve`, on a server that each test starts for itself on the loopback."""

import gzip
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import openai
import pytest

# The client warns of /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

CONTEXT = 512
GREEDY = {"temperature": 0, "ignore_eos": True}


@pytest.fixture(scope="module")
def ncc(root):
    return Path(os.environ.get("NCC_PREFIX", root / "build")) / "bin/ncc"


@pytest.fixture(scope="module")
def run(ncc, text, tmp_path_factory, private_cache):
    folder = tmp_path_factory.mktemp("serve")
    words = folder / "words.json"
    steps = {"batch_size": 1, "total_steps": 30, "warmup_steps": 2, "vocab_size": 300}
    sizes = {"n_layers": 1, "d_model": 32, "max_seq_len": CONTEXT}
    settings = [f"--set={key}={value}" for key, value in (steps | sizes).items()]
    for command in (
        ["tokenizer", "train", "--vocab-size=300", "-o", words],
        ["train", "nano", *settings, "--tokenizer", words, "--sample-tokens=0", "--threads=1"],
    ):
        out = ["--out", folder / "tiny"] if command[0] == "train" else []
        subprocess.run([ncc, *command, "--data", text, *out], check=True, capture_output=True)
    return folder / "tiny"


class Server:
    def __init__(self, process):
        self.process = process
        line = process.stderr.readline()
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/v1", line)[1])

    def client(self, key="none"):
        return openai.OpenAI(
            base_url=f"http://127.0.0.1:{self.port}/v1",
            api_key=key,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def ask(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        with connection.getresponse() as response:
            return response.status, json.load(response)

    def complete(self, prompt, **fields):
        status, reply = self.ask("/v1/completions", {"prompt": prompt, **fields})
        assert status == 200, reply
        return reply["choices"][0]["text"]

    def send(self, data):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=300)
        connection.sendall(data)
        return connection

    def start(self, **fields):
        body = json.dumps({"prompt": "The", **GREEDY, **fields}).encode()
        return self.send(
            b"POST /v1/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )

    def load(self):
        health = self.ask("/health")[1]
        return health["running"] + health["waiting"]

    def wait_for(self, condition):
        deadline = time.monotonic() + 300
        while not condition(self.load()):
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def resident_kb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1])


@pytest.fixture(scope="module")
def serving(ncc, run):
    @contextmanager
    def start(*flags):
        command = [ncc, "serve", run, "--port=0", "--threads=1", "--max-batch=4", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield Server(process)
                process.send_signal(signal.SIGTERM)
                assert process.wait(300) == 0
            finally:
                process.kill()

    return start


@pytest.fixture(scope="module")
def server(serving):
    with serving() as server:
        yield server


def test_completions(server, ncc, run):
    client = server.client()
    assert [model.id for model in client.models.list()] == ["tiny"]
    assert client.models.retrieve("tiny").id == "tiny"
    ask = {"model": "tiny", "prompt": "Licensed", "max_tokens": 20, "seed": 3}
    ask["extra_body"] = {"ignore_eos": True}
    reply = client.completions.create(**ask)
    text = reply.choices[0].text
    flags = ["--prompt=Licensed", "--max-tokens=20", "--seed=3", "--ignore-eos", "--threads=1"]
    assert subprocess.check_output([ncc, "sample", run, *flags]).decode() == f"Licensed{text}\n"
    assert reply.choices[0].finish_reason == "length"
    assert reply.usage.total_tokens - reply.usage.prompt_tokens == 20

    chunks = list(client.completions.create(**ask, stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == text
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "length"]

    stop = text[8:11]
    stopped = client.completions.create(**ask, stop=[stop], echo=True).choices[0]
    assert (stopped.text, stopped.finish_reason) == ("Licensed" + text.split(stop)[0], "stop")

    several = client.completions.create(**ask | {"prompt": ["Licensed", "Work"]}, n=2).choices
    assert [choice.index for choice in several] == [0, 1, 2, 3]
    assert several[0].text == text
    assert len({choice.text for choice in several}) == 4


def test_chat(server):
    create = server.client().chat.completions.create
    messages = [
        {"role": "system", "content": "Answer as a licence would. " * 3},
        {"role": "user", "content": [{"type": "text", "text": 'Héllo 🌍 "you"'}]},
    ]
    ask = {"model": "tiny", "messages": messages, "max_completion_tokens": 30, "seed": 1}
    ask["extra_body"] = {"cache_salt": "of this test"}
    reply = create(**ask)
    assert reply.choices[0].message.role == "assistant"
    *chunks, last = create(**ask, stream=True, stream_options={"include_usage": True})
    assert chunks[0].choices[0].delta.role == "assistant"
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert text == reply.choices[0].message.content
    assert chunks[-1].choices[0].finish_reason == reply.choices[0].finish_reason
    assert last.usage.completion_tokens == reply.usage.completion_tokens
    assert reply.usage.prompt_tokens_details.cached_tokens == 0
    assert last.usage.prompt_tokens_details.cached_tokens > last.usage.prompt_tokens - 17

    # The token before the last four special ones ends the assistant's turn.
    ended = create(**ask, logit_bias={"295": 100}).choices[0]
    assert (ended.message.content, ended.finish_reason) == ("", "stop")


def test_the_calculator_answers_in_sample_and_serve(server, serving, ncc, run):
    # The fourth and the third token from the last are around a call.
    call = [296, *b"1/8", 297]
    answer = "<|output_start|>0.125<|output_end|>"
    assert server.complete(call, **GREEDY).startswith(answer)
    command = [ncc, "sample", run, "--prompt-ids=" + ",".join(map(str, call)), "--threads=1"]
    command += ["--max-tokens=9", "--temperature=0"]
    assert answer.encode() in subprocess.check_output(command)
    assert b"0.125" not in subprocess.check_output([*command, "--no-calculator"])
    with serving("--no-calculator") as plain:
        assert "0.125" not in plain.complete(call, **GREEDY)


def test_a_full_context(server):
    create = server.client().completions.create
    reply = create(model="tiny", prompt=[5] * (CONTEXT - 2), max_tokens=50, temperature=0)
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (3, "length")
    with pytest.raises(openai.BadRequestError, match="context full") as refusal:
        create(model="tiny", prompt=[5] * (CONTEXT + 1))
    assert refusal.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "invalid JSON"),
        (b'{"prompt": "\xff"}', "invalid JSON"),
        (b"[]", "JSON object"),
        (b"[" * 100000, "nested"),
        ({}, "'prompt' must be"),
        ({"prompt": []}, "no token"),
        ({"prompt": [300]}, "vocabulary"),
        ({"prompt": [-1]}, "'prompt' must be"),
        ({"prompt": "a", "max_tokens": -1}, "'max_tokens' must be"),
        ({"prompt": "a", "max_tokens": 2**64 - 1}, "'max_tokens' must be"),
        ({"prompt": "a", "max_tokens": 1.5}, "'max_tokens' must be"),
        ({"prompt": "a", "temperature": "hot"}, "'temperature' must be"),
        ({"prompt": "a", "stop": [""]}, "'stop' must be"),
        ({"prompt": "a", "logit_bias": {"300": 1}}, "'logit_bias' must be"),
        ({"prompt": ["a"] * 100, "n": 2}, "at most 128 choices"),
        ({"prompt": "a", "logprobs": 21}, "'logprobs' must be"),
        ({"messages": [{"role": "user", "content": ""}], "top_logprobs": 1}, "'logprobs' must be"),
        ({"prompt": "a", "repetition_penalty": 1.1}, "'repetition_penalty' is not supported"),
        ({"prompt": "a", "repetition_penalty": True}, "'repetition_penalty' is not supported"),
        ({"prompt": "a", "min_p": 0.05}, "'min_p' is not supported"),
        ({"prompt": "a", "temprature": 0}, "'temprature' is not supported"),
        ({"prompt": "a", "stream_options": {"continuous_usage_stats": True}}, "not supported"),
        ({"prompt": "a", "cache_salt": ""}, "'cache_salt' must be"),
        ({"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]}, "tool_calls"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "cannot take tools"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "the role"),
        ({"messages": [{"role": "user"}]}, "content is text"),
        ({"messages": []}, "not empty"),
    ],
    ids=range(28),
)
def test_bad_requests(server, body, cause):
    chat = isinstance(body, dict) and "messages" in body
    status, reply = server.ask("/v1/chat/completions" if chat else "/v1/completions", body)
    assert (status, reply["error"]["type"]) == (400, "invalid_request_error")
    assert cause in reply["error"]["message"]


def test_neutral_fields_change_nothing(server):
    neutral = {"repetition_penalty": 1.0, "min_p": 0, "typical_p": 1, "length_penalty": 1}
    neutral |= {"stop_token_ids": [], "tools": [], "tool_choice": "auto", "logprobs": None}
    assert server.complete("The", seed=1, **neutral) == server.complete("The", seed=1)


def test_a_prefix_is_reused_only_with_the_same_salt(server, serving):
    def cached(server, prompt=(7,) * 70, **fields):
        usage = server.ask("/v1/completions", {"prompt": prompt, **fields})[1]["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert [cached(server, user="alike") for _ in range(2)] == [0, 0]
    assert [cached(server, cache_salt=salt) for salt in "abab"] == [0, 0, 64, 64]
    assert cached(server) == 0
    assert cached(server, [[7] * 70] * 2) == 64
    with serving("--shared-cache") as trusting:
        assert [cached(trusting, cache_salt=salt) for salt in ("a", None, None)] == [0, 0, 64]


def test_a_web_page_cannot_drive_it(server):
    def statuses(header, *values):
        routes = (("/v1/completions", {"prompt": "a"}), ("/v1/models", None), ("/health", None))
        return {server.ask(*route, {header: value})[0] for value in values for route in routes}

    own = [f"localhost:{server.port}", "LocalHost.", "127.0.0.1", "127.0.0.2:80", "[::1]:8000"]
    foreign = ["evil.example", f"evil.example:{server.port}", "localhost.evil.example", "0.0.0.0"]
    foreign += ["127.0.0.1.evil.example", "localhost:80@evil.example", "[::2]", "192.0.2.1", ""]
    assert (
        statuses("Host", *own) == statuses("Origin", *(f"http://{name}" for name in own)) == {200}
    )
    assert statuses("host", *foreign) == {403}
    assert statuses("origin", "null", *(f"https://{name}" for name in foreign)) == {403}
    twice = b"GET /health HTTP/1.1\r\nHost: localhost\r\nHost: evil.example\r\n\r\n"
    with server.send(twice) as connection:
        assert b" 403 " in connection.recv(100)


def test_a_proxy_may_pass_its_own_name_on(serving):
    with serving("--allow-host=llm.example") as server:
        headers = {"Host": "llm.example:8443", "Origin": "https://LLM.example"}
        assert server.ask("/v1/models", None, headers)[0] == 200
        assert server.ask("/v1/models", None, {"Host": "other.example"})[0] == 403


def test_idle_connections_keep_nobody_out(serving):
    with serving("--max-queue=0") as server, ExitStack() as connections:
        idle = []
        for count in (100, 500):
            starts = [
                b"",
                b"GET /hea",
                b"POST /v1/completions HTTP/1.1\r\nContent-Length: 9\r\n\r\n",
            ]
            idle += [connections.enter_context(server.send(starts[i % 3])) for i in range(count)]
            assert server.load() == 0
            assert server.complete("a", **GREEDY)
            # Had the server waited for them to time out, this one would be closed too.
            with pytest.raises(BlockingIOError):
                idle[-100].setblocking(False)
                idle[-100].recv(1)
        assert idle[1].recv(1) == b""


def test_routes_and_limits(server):
    assert server.ask("/v1/nothing")[0] == 404
    assert server.ask("/v1/completions")[0] == 405
    large = b" " * (2 << 20)
    assert server.ask("/v1/completions", large)[0] == 413
    assert server.ask("/v1/completions", iter([large]))[0] == 413
    assert (
        server.ask("/v1/completions", gzip.compress(large), {"Content-Encoding": "gzip"})[0] == 413
    )
    assert server.ask("/health", None, {"Long": "a" * 100000})[0] == 400
    with server.send(
        b"POST /v1/completions HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n"
    ) as huge:
        assert b" 413 " in huge.recv(100)
    with server.send(b"POST /v1/completions HTTP/1.1\r\n\r\n") as endless:
        assert b" 411 " in endless.recv(100)
    small = b'{"prompt": "a"}'
    for body, encoding, status in (
        (gzip.compress(small), "gzip", 200),
        (zlib.compress(small), "deflate", 200),
        (gzip.compress(small)[:-4], "gzip", 400),
        (small, "zstd", 415),
    ):
        assert server.ask("/v1/completions", body, {"Content-Encoding": encoding})[0] == status
    saved = b'\xef\xbb\xbf{"prompt": "a", "max_tokens": 2.0}\r\n'
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.ask("/v1/completions", saved, form)[0] == 200


def test_api_key(serving):
    key = "open%41%sesame+"
    with serving(f"--api-key={key}") as server:
        assert server.ask("/health")[0] == 200
        for wrong in ("open", key + "!", key.upper(), "openA%sesame+", "open%2541%sesame+"):
            with pytest.raises(openai.AuthenticationError):
                server.client(wrong).completions.create(model="tiny", prompt="a")
        assert server.client(key).completions.create(model="tiny", prompt="a").choices
        for scheme, status in (("bearer ", 200), ("BEARER  ", 200), ("Basic ", 401), ("", 401)):
            assert server.ask("/v1/models", None, {"authorization": scheme + key})[0] == status


def test_a_busy_port_is_refused(server, ncc, run):
    flags = [f"--port={server.port}", "--threads=1", "--max-batch=4"]
    second = subprocess.run([ncc, "serve", run, *flags], capture_output=True, text=True)
    assert second.returncode == 1
    assert "cannot listen" in second.stderr


def test_a_full_queue_a_lost_client_and_sigterm(serving):
    # Without its cache, and with so many choices, the model stays busy for minutes.
    with serving("--uncached", "--max-queue=124", "--grace=0") as server:
        for streams in (False, True):
            with server.start(n=128, max_tokens=CONTEXT, stream=streams):
                server.wait_for(lambda load: load > 0)
                assert server.ask("/v1/completions", {"prompt": "a", "n": 128})[0] == 429
            server.wait_for(lambda load: load == 0)
        with server.send(b"POST /v1/comp"), server.start(n=128, max_tokens=CONTEXT) as waiting:
            server.wait_for(lambda load: load > 0)
            server.process.send_signal(signal.SIGTERM)
            assert b" 503 " in waiting.recv(100)
            assert server.process.wait(300) == 0


def test_sigterm_lets_a_stream_finish(serving):
    with serving("--grace=300") as server, server.start(n=8, max_tokens=400, stream=True) as stream:
        assert b" 200 " in stream.recv(100)
        server.process.send_signal(signal.SIGTERM)
        assert stream.makefile("rb").read().endswith(b"data: [DONE]\n\n\r\n0\r\n\r\n")
        assert server.process.wait(300) == 0


def test_64_clients_at_once(server):
    def complete(client):
        return server.complete(f"{'Derivative Works ' * (client % 5)}{client}", seed=client)

    def visit(client):
        match client % 8:
            case 0:
                assert server.ask("/v1/completions", b'{"prompt": ')[0] == 400
            case 1:
                assert server.ask("/v1/completions", b" " * (2 << 20))[0] == 413
            case 2:
                with server.start(max_tokens=CONTEXT, stream=True) as stream:
                    stream.recv(300)
            case 3:
                server.start(max_tokens=CONTEXT).close()
                server.send(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 99\r\n\r\n{").close()
                with server.send(bytes(range(256)) + b"\r\n\r\n") as garbled:
                    assert b" 400 " in garbled.recv(100)
            case _:
                assert complete(client) == alone[client]

    alone = [complete(client) for client in range(64)]
    assert len(set(alone)) > 50
    resident = []
    with ThreadPoolExecutor(64) as pool:
        for _ in range(12):
            list(pool.map(visit, range(64)))
            server.wait_for(lambda load: load == 0)
            resident.append(server.resident_kb())
    print("resident kB after each round:", resident)
    # The heap and the stacks that are kept for reuse settle about 2 MB above the first rounds.
    assert min(resident[-3:]) < max(resident[:3]) + 4096
