"""`model.generate` and `model.score`."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from hf_models import random_tokens, small_model

import ncc

CONTEXT = 48
VOCABULARY = 256 + 9
BOS, ASSISTANT_END, CALL, CALL_END, OUTPUT, OUTPUT_END = 256, 260, 261, 262, 263, 264


@pytest.fixture(scope="module")
def program(root):
    return Path(os.environ.get("NCC_PREFIX", root / "build")) / "bin/ncc"


@pytest.fixture(scope="module")
def markers(program, text, tmp_path_factory):
    """A tokenizer of the bytes and nanochat's special tokens."""
    path = tmp_path_factory.mktemp("markers") / "tokenizer.json"
    command = [program, "tokenizer", "train", f"--vocab-size={VOCABULARY}", "--data", text]
    subprocess.run([*command, "-o", path], check=True, capture_output=True)
    return path


@pytest.fixture(scope="module")
def compiled(private_cache):
    sizes = {"n_layers": 1, "d_model": 32, "max_seq_len": CONTEXT, "vocab_size": VOCABULARY}
    return ncc.compile("nano", batch_size=1, warmup_steps=0, threads=1, **sizes)


@pytest.fixture
def model(compiled):
    compiled.init(seed=1)
    compiled.tokenizer = None
    random = np.random.default_rng(0)
    for value in compiled.parameters.values():
        value += random.normal(0, 0.3, value.shape)
    return compiled


def row_of(ids, length=CONTEXT):
    tokens, targets = np.zeros((1, length), int), np.full((1, length), -1)
    tokens[0, : len(ids) - 1], targets[0, : len(ids) - 1] = ids[:-1], ids[1:]
    return {"tokens": tokens, "targets": targets}


def logprobs_by_loss(model, ids):
    return -model.loss(**row_of(ids))["token_losses"][0, : len(ids) - 1]


def assert_close(given, expected):
    np.testing.assert_allclose(given, expected, atol=1e-4, rtol=0)


def test_logprobs_are_those_of_loss_whenever_the_weights_change(model):
    prompts = [list(range(1, 36)), [7]]
    name = next(name for name, value in model.parameters.items() if value.ndim == 2)

    def write_through_a_view():
        for value in model.parameters.values():
            value[...] *= 0.9

    before = None
    for change in (
        lambda: None,
        lambda: model.train_step(**row_of(prompts[0]), learning_rate=0.05),
        lambda: model.update({name: model.parameters[name][::-1].copy()}),
        write_through_a_view,
    ):
        change()
        made = model.generate(prompts, max_tokens=9, temperature=0.7, top_k=20, samples=3)
        assert len({tuple(each.tokens) for each in made}) == 6
        for index, sample in enumerate(made):
            ids = prompts[index // 3] + sample.tokens
            assert_close(sample.logprobs, logprobs_by_loss(model, ids)[-9:])
        now = model.score(prompts[:1])[0].logprobs
        assert now != before
        before = now


def test_scores_of_many_sequences_that_share_prefixes(model):
    random = np.random.default_rng(1)
    stems = random.integers(256, size=(3, CONTEXT + 1)).tolist()
    sequences, starts = [stems[0], [5]], [1, 1]
    for _ in range(200):
        stem = stems[random.integers(3)][: random.integers(1, 44)]
        sequences.append(stem + random.integers(256, size=random.integers(6)).tolist())
        starts.append(random.integers(1, len(sequences[-1]) + 1))
    sequences.append(stems[1][:20] + model.generate([stems[1][:20]], 8, temperature=0)[0].tokens)
    starts.append(18)
    done = []
    scores = model.score(sequences, starts, progress=done.append)
    assert sum(done) == len(sequences)
    for ids, start, score in zip(sequences, starts, scores, strict=True):
        assert_close(score.logprobs, logprobs_by_loss(model, ids)[start - 1 :])
        best = model.forward(tokens=row_of(ids)["tokens"])["logits"][0].argmax(-1)
        assert score.greedy == (best[start - 1 : len(ids) - 1] == ids[start:]).tolist()
    assert scores[-1].greedy == [False] * 2 + [True] * 8


def test_samples_are_those_of_the_command(model, program):
    model.save("saved")
    flags = ["--max-tokens=12", "--samples=64", "--seed=5", "--top-k=9", "--top-p=0.9"]
    command = [program, "sample", "saved", "--prompt-ids=3,1,4", "--print-ids", "--threads=1"]
    lines = subprocess.check_output([*command, *flags], text=True).split()
    made = model.generate([[3, 1, 4]], max_tokens=12, samples=150, seed=5, top_k=9, top_p=0.9)
    assert [",".join(map(str, each.tokens)) for each in made[:64]] == lines


def test_a_sample_ends_at_an_end_id_or_the_end_of_the_context(model, markers):
    free = model.generate(np.array([[1, 2, 3]]), samples=40, temperature=5)
    assert {(len(each.tokens), each.end) for each in free} == {(CONTEXT - 2, None)}
    model.tokenizer = markers
    for ends, given in (([BOS, ASSISTANT_END], None), ([9, 10], [9, 10])):
        made = model.generate([[1, 2, 3]], samples=40, temperature=5, end_ids=given)
        assert {each.end for each in made} == {*ends, None}
        for whole, cut in zip(free, made, strict=True):
            length = next((i for i, id in enumerate(whole.tokens) if id in ends), CONTEXT)
            assert cut.tokens == whole.tokens[:length]


def test_an_imported_model_generates_as_it_trains(capfd):
    module = small_model("llama", num_hidden_layers=1)
    model = ncc.from_torch(module, random_tokens(2, 24), entries=["train_step"], threads=1)
    for _ in range(2):
        sample = model.generate([[3, 1, 4]], max_tokens=18, samples=2)[1]
        ids = torch.tensor([[3, 1, 4, *sample.tokens]])
        expected = module(ids).logits[0, 2:-1].log_softmax(-1).detach()
        assert_close(sample.logprobs, expected[range(18), sample.tokens])
        tokens = random_tokens(2, 24)
        model.train_step(tokens=tokens, targets=tokens, learning_rate=0.05)
        ncc.to_torch(model, module)
    assert "without a cache" not in capfd.readouterr().err


def answers_of(model, expressions):
    prompts = [[BOS, CALL, *each.encode(), CALL_END] for each in expressions]
    for sample in model.generate(prompts, 28, end_ids=[]):
        forced = sample.tokens[: sample.forced.index(False)]
        assert not forced or (forced[0], forced[-1]) == (OUTPUT, OUTPUT_END)
        yield bytes(forced[1:-1]).decode() if forced else None


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_the_calculator_prints_what_python_does(model, markers):
    model.tokenizer = markers
    random = np.random.default_rng(2)
    parts = [*"0123456789" * 2, *"+-*/.() ", "//", "00", "99999999"]
    expressions = ["1//.1", "-0.", "0/-5", "-7//2", "1/100000", "1/10000", "9999999999999999.+1"]
    expressions += ["9007199254740995/1", "9999999999*9999999999", "()", "1/0", "007", "0"]
    for _ in range(500):
        expressions.append("".join(random.choice(parts, random.integers(1, 9)))[:16])

    def by_python(expression):
        try:
            value = None if "**" in expression else eval(expression.strip(), {})
        except (SyntaxError, ArithmeticError, TypeError):
            return None
        return str(value) if isinstance(value, int | float) else None

    for expression, answer in zip(expressions, answers_of(model, expressions), strict=True):
        assert answer == by_python(expression), expression
    assert list(answers_of(model, ["1,200*2", "2**3", "len('a')"])) == ["2400", None, None]


def test_the_calculator_answers_in_the_row_that_calls_it(model, markers):
    model.tokenizer = markers
    chat = [BOS, *b"Q", CALL, *b"6*7", CALL_END, OUTPUT, *b"13", OUTPUT_END, *b"!"]
    for _ in range(60):
        model.train_step(**row_of([*chat, ASSISTANT_END]), learning_rate=0.03)
    called, other = model.generate([chat[:2], chat[:-1]], max_tokens=9, temperature=0)
    assert called.tokens == [*chat[2:8], *b"42", OUTPUT_END]
    assert called.forced == [False] * 5 + [True] * 4
    assert_close(called.logprobs, logprobs_by_loss(model, chat[:2] + called.tokens)[1:])
    assert (other.tokens, other.forced, other.end) == ([*b"!"], [False], ASSISTANT_END)
    assert model.generate([chat[:2]], temperature=0, calculator=False)[0].tokens == chat[2:]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.generate([1, 2]), "each prompt must be a list of token ids"),
        (lambda model: model.generate(["text"]), "each prompt must be a list of token ids"),
        (lambda model: model.generate([[1], []]), "prompt 1 has no token"),
        (lambda model: model.generate([[1], [999]]), "the token 999"),
        (lambda model: model.generate([[1] * 49]), "49 tokens, but the model holds 48"),
        (lambda model: model.generate([[1]], temperature=np.nan), "temperature must be"),
        (lambda model: model.generate([[1]], samples=0), "samples must be"),
        (lambda model: model.score([[1] * 50]), "50 tokens, but the model holds 48"),
        (lambda model: model.score([[1, 2]], start=0), "start of sequence 0 must be"),
        (lambda model: model.score([[1, 2]], start=[1, 1]), "1 sequences, but 2 starts"),
        (lambda model: model.score([[1, 2]], 1, lambda _: model.score([])), "progress may not"),
    ],
)
def test_a_refusal_leaves_nothing_behind(model, call, message):
    before = model.generate([[1]], max_tokens=3)
    with pytest.raises(ncc.Error, match=message):
        call(model)
    assert model.generate([[1]], max_tokens=3) == before


def test_logits_that_are_not_finite_are_refused(model):
    for value in model.parameters.values():
        value[...] = np.nan
    for call in (model.generate, model.score):
        with pytest.raises(ncc.Error, match="not finite"):
            call([[1, 2]])
