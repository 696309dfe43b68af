from pathlib import Path

import numpy as np
import pytest

import ncc


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NCC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def text(root):
    """A file of English."""
    return root / "LICENSE"


@pytest.fixture(scope="session")
def artifact(tmp_path_factory, private_cache):
    path = tmp_path_factory.mktemp("tiny") / "tiny.ncx"
    ncc.compile(
        "nano", n_layers=1, d_model=32, max_seq_len=16, batch_size=4, threads=1, output=path
    )
    return path


@pytest.fixture
def model(artifact):
    model = ncc.load(artifact, threads=1)
    model.init(seed=1)
    return model


@pytest.fixture
def batch(text):
    rows = np.frombuffer(text.read_bytes()[1000:1068], np.uint8).reshape(4, 17).astype(np.int32)
    return {"tokens": rows[:, :-1].copy(), "targets": rows[:, 1:].copy()}
