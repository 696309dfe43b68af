"""ncc-convert on Hugging Face's folders, and what the commands then do with the checkpoint."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from hf_models import random_tokens, small_model

import ncc
from ncc._programs import run_compiler
from ncc.convert.cli import main

PROMPT = "The Licensor grants  12 rights"
VOCABULARY = 320


def convert(*words):
    assert main(list(map(str, words))) == 0


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def greedy_text(folder, count):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids
    continued = load(folder).generate(ids, max_new_tokens=count, do_sample=False)
    return tokenizer.decode(continued[0, ids.shape[1] :]).removesuffix(tokenizer.eos_token)


def sampled_text(checkpoint, count, capsys):
    capsys.readouterr()
    options = ["--prompt", PROMPT, "--temperature=0", f"--max-tokens={count}"]
    text = run_compiler(["sample", checkpoint, *options])
    assert "warning" not in capsys.readouterr().err
    return text.removeprefix(PROMPT).removesuffix("\n")


def loss_on(folder, text):
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text.read_text()[2000:2400]).input_ids
    ids = torch.tensor([ids[:64]])
    with torch.no_grad():
        return load(folder)(ids, labels=ids).loss.item()


@pytest.fixture(scope="module")
def save(text):
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train([str(text)], VOCABULARY, special_tokens=["<pad>", "<s>", "</s>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(bpe.to_str()), eos_token="</s>"
    )

    def save(kind, dtype=torch.float32, **settings):
        module = small_model(kind, vocab_size=VOCABULARY, **settings).to(dtype)
        module.save_pretrained("original", max_shard_size="30KB")
        tokenizer.save_pretrained("original")
        return module

    return save


@pytest.mark.parametrize(
    ("kind", "dtype"), [("gpt2", torch.float32), ("qwen3", torch.bfloat16)], ids=str
)
def test_a_sharded_folder_samples_trains_and_goes_back(kind, dtype, save, text, capsys):
    save(kind, dtype)
    assert len(list(Path("original").glob("*.safetensors"))) > 1
    convert("import", "original", "-o", "imported")
    assert sampled_text("imported", 12, capsys) == greedy_text("original", 12)

    settings = ["--set=total_steps=30", "--set=learning_rate=0.01", "--sample-tokens=0"]
    run_compiler(["train", "imported", "--data", text, "--out", "run", *settings])
    convert("export", "run", "-o", "tuned")
    assert loss_on("tuned", text) < loss_on("original", text) - 1
    assert sampled_text("run", 12, capsys) == greedy_text("tuned", 12)
    tuned = load("tuned")
    assert tuned.get_output_embeddings().weight is tuned.get_input_embeddings().weight


def test_sampling_stops_at_each_of_the_models_end_ids(save, capsys):
    module = save("llama")
    ids = transformers.AutoTokenizer.from_pretrained("original")(PROMPT, return_tensors="pt")
    new = module.generate(ids.input_ids, max_new_tokens=12, do_sample=False)[0, -12:].tolist()
    end = next(each for each in new if each != new[0])
    expected = greedy_text("original", new.index(end))
    transformers.GenerationConfig(eos_token_id=[2, end]).save_pretrained("original")
    convert("import", "original", "-o", "imported", "--context=48")
    assert sampled_text("imported", 20, capsys) == expected


def test_a_mixture_of_experts_decodes_with_a_cache(save, capsys):
    save("mixtral", num_key_value_heads=2, num_local_experts=3)
    convert("import", "original", "-o", "imported")
    assert sampled_text("imported", 12, capsys) == greedy_text("original", 12)


def test_a_model_from_python_exports_its_trained_weights():
    module, tokens = small_model("llama"), random_tokens()
    model = ncc.from_torch(module, tokens, entries=["train_step"], learning_rate=0.1)
    model.train_step(tokens=tokens, targets=tokens)
    model.save("saved")
    convert("export", "saved", "-o", "tuned")
    for name, parameter in load("tuned").named_parameters():
        assert np.array_equal(parameter.detach(), model.parameters[name])

    edited = Path("saved/model.mlir")
    edited.write_text(edited.read_text().replace("nc.sigmoid", "nc.tanh"))
    assert main(["export", "saved", "-o", "wrong"]) == 1 and not Path("wrong").exists()


def test_a_model_saved_without_a_tokenizer_reads_text_only_if_its_tokens_are_bytes():
    for size in (256, VOCABULARY):
        module = small_model("gpt2", vocab_size=size)
        ncc.from_torch(module, random_tokens(), entries=["forward"]).save(f"of{size}")
    options = ["--temperature=0", "--max-tokens=4", "--print-ids"]
    by_text = run_compiler(["sample", "of256", "--prompt=ab", *options])
    assert by_text == run_compiler(["sample", "of256", "--prompt-ids=97,98", *options])
    with pytest.raises(ncc.Error, match="without its tokenizer"):
        run_compiler(["sample", f"of{VOCABULARY}", "--prompt=ab"])


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def with_own_code():
    Path("original/own.py").write_text("import os\nos.mkdir('sprung')\n")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_json("original/config.json", model_type="own", auto_map=classes)


def without_a_weight():
    for path in Path("original").glob("*.safetensors"):
        tensors = safetensors.torch.load(path.read_bytes())
        if tensors.pop("model.norm.weight", None) is not None:
            safetensors.torch.save_file(tensors, path)


def cut_short():
    os.truncate(min(Path("original").glob("*.safetensors")), 1000)


def without_a_tokenizer():
    for path in Path("original").glob("tokenizer*"):
        path.unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (with_own_code, "runs only with --trust-remote-code"),
        (without_a_weight, "lacks 'model.norm.weight'"),
        (cut_short, "cannot load original"),
        (without_a_tokenizer, "tokenizer"),
        (lambda: edit_json("original/config.json", quantization_config={"bits": 4}), "quantized"),
    ],
)
def test_a_folder_that_would_be_wrong_is_refused(damage, message, save, capsys):
    save("llama")
    damage()
    assert main(["import", "original", "-o", "imported"]) == 1
    assert message in capsys.readouterr().err
    assert os.listdir() == ["original"]


@pytest.mark.download
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_a_real_model_imports_by_name_and_fine_tunes(name, text, capsys):
    convert("import", name, "-o", "imported")
    english = text.read_text()
    ids = transformers.AutoTokenizer.from_pretrained(name)(english).input_ids
    assert ncc.Tokenizer("imported/tokenizer.json").encode(english) == ids
    assert sampled_text("imported", 40, capsys) == greedy_text(name, 40)

    settings = ["--set=total_steps=12", "--length=128", "--sample-tokens=0"]
    run_compiler(["train", "imported", "--data", text, "--out", "run", *settings])
    convert("export", "run", "-o", "tuned")
    assert loss_on("tuned", text) < loss_on(name, text)


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.download)])
def test_the_readmes_first_lines_take_a_step(is_real, root, capsys):
    if not is_real:
        # A folder of that name comes before the hub.
        small_model("gpt2").save_pretrained("distilbert/distilgpt2")
    lines = (root / "README.md").read_text().split("```")[1].removeprefix("python\n")
    names = {}
    exec(lines, names)
    module, rows = names["module"], names["rows"]
    logits = module(rows[:, :-1]).logits
    expected = torch.nn.functional.cross_entropy(logits.mT, rows[:, 1:]).item()
    assert float(capsys.readouterr().out) == pytest.approx(expected, rel=1e-4)
    assert names["model"].loss(tokens=rows[:, :-1], targets=rows[:, 1:])["loss"] < expected
