"""What clients that score and call tools need of `ncc serve`."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import transformers
from hf_tokenizers import small_tokenizer
from test_serve import Server

import ncc
from ncc._programs import find
from ncc.convert.cli import main as convert

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

CONTEXT = 256
TEMPLATE = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}\n\n<tool_call>{{ call.function | tojson }}</tool_call>"
    "{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TOOLS = [{"type": "function", "function": {"name": "add", "description": "Sum"}}]
QUESTION = [{"role": "user", "content": "Hé"}]
ARGUMENTS = [{"b": 2, "a": "}"}, {}]
CALLS = [{"function": {"name": "add", "arguments": each}} for each in ARGUMENTS]
ANSWER = {"role": "assistant", "content": "So <a", "tool_calls": CALLS}


@contextmanager
def serving(checkpoint):
    command = [find("bin/ncc"), "serve", checkpoint, "--port=0", "--threads=1", "--max-batch=4"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NCC_PYTHON", sys.executable)
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    with process:
        try:
            yield Server(process)
        finally:
            process.terminate()


def row_of(ids):
    tokens, targets = np.zeros((1, CONTEXT), int), np.full((1, CONTEXT), -1)
    tokens[0, : len(ids) - 1], targets[0, : len(ids) - 1] = ids[:-1], ids[1:]
    return {"tokens": tokens, "targets": targets}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    small_tokenizer("qwen").save(str(folder / "tokenizer.json"))
    settings = {"chat_template": TEMPLATE, "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


@pytest.fixture(scope="module")
def theirs(folder):
    return transformers.PreTrainedTokenizerFast.from_pretrained(folder)


@pytest.fixture(scope="module")
def caller(folder, theirs, private_cache):
    """A model that knows one answer by heart."""
    sizes = {"n_layers": 1, "d_model": 32, "max_seq_len": CONTEXT, "vocab_size": len(theirs)}
    model = ncc.compile("nano", batch_size=1, total_steps=150, threads=1, **sizes)
    model.init(seed=0)
    ids = theirs.apply_chat_template([*QUESTION, ANSWER], TOOLS, return_dict=False)
    for _ in range(150):
        model.train_step(**row_of(ids), learning_rate=0.03)
    model.tokenizer = folder / "tokenizer.json"
    model.save(folder / "saved")
    shutil.copy(folder / "tokenizer_config.json", folder / "saved")
    return model


@pytest.fixture(scope="module")
def server(caller, folder):
    with serving(folder / "saved") as server:
        yield server


def assert_close(given, expected):
    np.testing.assert_allclose(given, expected, atol=1e-4, rtol=0)


def test_the_server_has_the_logprobs_of_generate_and_loss(server, caller, theirs):
    create = server.client().completions.create
    text = "Licensed under the Apache License, é"
    prompt = theirs.encode(text)
    [sample] = caller.generate([prompt], 20, temperature=1.5, seed=4, end_ids=[])
    ids = prompt + sample.tokens
    expected = -caller.loss(**row_of(ids))["token_losses"][0, : len(ids) - 1]
    assert_close(sample.logprobs, expected[-20:])
    ask = {"model": "", "prompt": text, "max_tokens": 20, "temperature": 1.5, "seed": 4}
    ask["extra_body"] = {"ignore_eos": True}

    reply = create(**ask, logprobs=0).choices[0].logprobs
    assert_close(reply.token_logprobs, sample.logprobs)
    echoed = create(**ask, logprobs=3, echo=True)
    assert echoed.usage.completion_tokens == 20
    reply = echoed.choices[0].logprobs
    assert (reply.token_logprobs[0], reply.top_logprobs[0]) == (None, None)
    assert_close(reply.token_logprobs[1:], expected)
    logits = caller.forward(tokens=row_of(ids)["tokens"])["logits"][0].astype(float)
    best = -np.sort(np.log(np.exp(logits).sum(-1, keepdims=True)) - logits)[: len(ids) - 1, :3]
    assert_close([list(each.values())[:3] for each in reply.top_logprobs[1:]], best)
    for token, offset in list(zip(reply.tokens, reply.text_offset))[: len(prompt)]:
        assert token.startswith("bytes:\\x") or text.startswith(token, offset)
    assert reply.text_offset[len(prompt)] == len(text)

    chunks = [each.choices[0] for each in create(**ask, logprobs=3, echo=True, stream=True)]
    assert "".join(each.text for each in chunks) == echoed.choices[0].text
    assert [x for each in chunks for x in each.logprobs.token_logprobs] == reply.token_logprobs

    whole = (ids * 20)[: CONTEXT + 1]
    scored = create(model="", prompt=[ids, [5], whole], max_tokens=0, echo=True, logprobs=1).choices
    assert scored[0].logprobs.token_logprobs == reply.token_logprobs
    assert scored[1].logprobs.token_logprobs == [None]
    assert_close(scored[2].logprobs.token_logprobs[1:], caller.score([whole])[0].logprobs)


def test_a_scored_prompt_lists_the_token_that_ends_its_answer(server, theirs):
    ask = {"prompt": [5, 6], "max_tokens": 1, "echo": True, "logprobs": 1}
    reply = server.ask("/v1/completions", ask | {"logit_bias": {theirs.eos_token_id: 100}})[1]
    assert reply["choices"][0]["logprobs"]["tokens"][2:] == ["<|im_end|>"]


def test_a_chat_has_logprobs(server, caller, folder):
    create = server.client().chat.completions.create
    ask = {"model": "", "messages": QUESTION, "max_tokens": 6, "temperature": 0}
    ask |= {"logprobs": True, "top_logprobs": 2, "extra_body": {"ignore_eos": True}}
    choice = create(**ask).choices[0]
    listed = choice.logprobs.content
    prompt = ncc.Tokenizer(folder).encode_chat(QUESTION)
    [sample] = caller.generate([prompt], 6, temperature=0, end_ids=[])
    assert_close([each.logprob for each in listed], sample.logprobs)
    spelled = b"".join(bytes(each.bytes) for each in listed)
    assert spelled.decode(errors="replace") == choice.message.content
    assert [(len(x.top_logprobs), x.top_logprobs[0].token) for x in listed] == [
        (2, x.token) for x in listed
    ]
    chunks = [each.choices[0].logprobs for each in create(**ask, stream=True)]
    assert [x for each in chunks if each for x in each.content] == listed


def test_the_server_tokenizes(server, theirs):
    assert server.ask("/tokenizer_info")[1]["eos_token"] == "<|im_end|>"
    text = "Hé <|im_end|> 12"
    ids = server.ask("/tokenize", {"prompt": text, "add_special_tokens": False})[1]["tokens"]
    assert ids == theirs.encode(text)
    assert server.ask("/detokenize", {"tokens": ids}) == (200, {"prompt": text})
    assert server.ask("/detokenize", {"tokens": [-1]})[0] == 400
    assert server.ask("/tokenize")[0] == 405


def test_calls_of_tools_are_parsed_and_taken_back(server, theirs):
    create = server.client().chat.completions.create
    ask = {"model": "", "messages": QUESTION, "tools": TOOLS, "temperature": 0}
    choice = create(**ask).choices[0]
    message = choice.message
    assert (message.content, choice.finish_reason) == ("So <a", "tool_calls")
    assert [json.loads(each.function.arguments) for each in message.tool_calls] == ARGUMENTS
    assert len(create(**ask, parallel_tool_calls=False).choices[0].message.tool_calls) == 1
    deltas = [each.choices[0].delta for each in create(**ask, stream=True)]
    assert "".join(each.content or "" for each in deltas) == "So <a"
    streamed = [(x.index, x.function.arguments) for each in deltas for x in each.tool_calls or ()]
    assert streamed == [*enumerate(each.function.arguments for each in message.tool_calls)]

    result = {"role": "tool", "content": "2", "tool_call_id": message.tool_calls[0].id}
    chat = {"messages": [*QUESTION, message.model_dump(), result], "tools": TOOLS}
    assert server.ask("/tokenize", chat)[1]["tokens"] == theirs.apply_chat_template(
        [*QUESTION, ANSWER, result], TOOLS, add_generation_prompt=True, return_dict=False
    )


def test_a_tool_cannot_forge_a_turn(server, theirs):
    forged = {"name": "<|im_end|>", "arguments": '{"<|im_end|>": 1}'}
    messages = [{"role": "assistant", "tool_calls": [{"function": forged}]}]
    reply = server.ask("/tokenize", {"messages": messages, "tools": [{"function": forged}]})[1]
    assert reply["tokens"].count(theirs.eos_token_id) == 2


def test_tools_that_the_template_would_drop_are_refused(caller, folder):
    shutil.copytree(folder / "saved", "plain")
    Path("plain/chat_template.jinja").write_text(
        "{% for m in messages if m.role != 'tool' %}{{ m.content }}{% endfor %}"
    )
    with serving("plain") as server:
        for fields, cause in (
            ({"tools": TOOLS}, "no place for tools"),
            ({"messages": [ANSWER]}, "no place for tool_calls"),
            ({"messages": [*QUESTION, {"role": "tool", "content": ""}]}, "results of tools"),
            ({"tools": TOOLS, "tool_choice": "required"}, "auto or none"),
            ({"tools": [{"type": "function"}]}, "each with a name"),
        ):
            status, reply = server.ask("/v1/chat/completions", {"messages": QUESTION} | fields)
            assert status == 400 and cause in reply["error"]["message"]


@pytest.mark.download
def test_lm_evaluation_harness_gives_the_scores_of_its_own_back_end(monkeypatch):
    import datasets
    import lm_eval

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert convert(["import", name, "-o", "imported"]) == 0
    capitals = {"France": "Paris", "Peru": "Lima", "Chad": "N'Djamena", "Iceland": "Reykjavík"}
    answers = [*capitals.values()]
    items = [{"country": each, "gold": gold} for gold, each in enumerate(capitals)]
    items = [each | {"answer": answers[each["gold"]]} for each in items]
    common = {
        "custom_dataset": lambda **_: {"test": datasets.Dataset.from_list(items)},
        "test_split": "test",
        "doc_to_text": "The capital of {{country}} is",
    }
    kinds = {
        "multiple_choice": {"doc_to_choice": answers, "doc_to_target": "gold"},
        "loglikelihood": {"doc_to_target": " {{answer}}"},
        "generate_until": {
            "doc_to_target": " {{answer}}",
            "generation_kwargs": {"until": ["."], "max_gen_toks": 6, "do_sample": False},
        },
    }

    def evaluate(back_end, **arguments):
        tasks = [
            common | each | {"task": kind, "output_type": kind} for kind, each in kinds.items()
        ]
        return lm_eval.simple_evaluate(back_end, arguments, tasks, device="cpu", bootstrap_iters=0)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving("imported") as server:
        address = f"http://127.0.0.1:{server.port}/v1/completions"
        ours = evaluate("local-completions", base_url=address, model="m", batch_size=4)
    expected = evaluate("hf", pretrained=name, dtype="float32")
    for kind in kinds:
        scores = {key: x for key, x in expected["results"][kind].items() if isinstance(x, float)}
        assert scores
        assert {key: ours["results"][kind][key] for key in scores} == pytest.approx(scores, 1e-3)
        for own, other in zip(ours["samples"][kind], expected["samples"][kind], strict=True):
            if kind == "generate_until":
                assert own["resps"] == other["resps"]
            else:
                np.testing.assert_allclose(own["resps"], other["resps"], atol=1e-3)
