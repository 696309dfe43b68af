import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest


def test_the_headline_is_rehearsed_and_becomes_the_docs_table(root):
    build = Path(os.environ.get("NCC_PREFIX", ""))
    if not (build / "bin/hardware-runner").exists():
        pytest.skip("NCC_PREFIX is not a whole build folder")

    def run(program, *words, check=True):
        # Inductor would take a minute, so PyTorch runs the same step eagerly.
        own = {"LD_LIBRARY_PATH": str(build / "ptxsim"), "TORCHDYNAMO_DISABLE": "1"}
        environment = os.environ | own | {"PTXSIM_ARCH": "sm_80", "PTXSIM_SEED": "1"}
        return subprocess.run([sys.executable, program, *words], env=environment, check=check)

    scripts = root / "test/hardware"
    run(scripts / "make_bundle.py", "--small", "--arch=sm_80", "--stages=headline",
        f"--ncc={build}/bin/ncc")  # fmt: skip
    with tarfile.open("ncc-hardware-check.tar.xz") as archive:
        archive.extractall(filter="data")
    run("ncc-hardware-check/check.py", "-o", "results.json")
    results = json.loads(Path("results.json").read_text())
    steps = [each for each in results["results"] if "peer_ms" in each]
    assert [(each["tokens"], len(each["peer_turns_ms"])) for each in steps] == [(32, 2), (64, 2)]

    for name in ("bench/gpu-results.json", "docs/hardware-check.md"):
        Path(name).parent.mkdir()
        shutil.copy(root / name, name)
    page = Path("docs/hardware-check.md")
    assert run(scripts / "tables.py", "--root=.", "results.json", check=False).returncode
    run(scripts / "tables.py", "--root=.")
    assert page.read_text() == (root / page).read_text()

    steps[1].update(ms=500, peer_ms=600)
    Path("results.json").write_text(json.dumps(results | {"simulated": False}))
    run(scripts / "tables.py", "--root=.", "results.json")
    assert "2 passes: a step of 64 tokens | 500.0 ms | 600.0 ms | 1.20× |" in page.read_text()
