# lit defines `config` and `lit_config` before it runs this file.
# ruff: noqa: F821
# mypy: ignore-errors
import atexit
import os
import shutil
import tempfile

import lit.formats

if "site" not in lit_config.params:
    lit_config.fatal("run these tests with build/bin/ncc-lit, which knows where the programs are")
lit_config.load_config(config, lit_config.params["site"])

lit_config.maxIndividualTestTime = 600
config.name = "ncc"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.ncc_build, "test", "lit")
config.substitutions += [("%{root}", config.ncc_source), ("%{build}", config.ncc_build)]

cache = tempfile.mkdtemp(prefix="ncc-cache-")
atexit.register(shutil.rmtree, cache, ignore_errors=True)
config.environment["NCC_CACHE_DIR"] = cache
config.environment["NCC_VERIFY_EACH"] = "1"
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(config.ncc_build, "bin"), config.llvm_tools, os.environ["PATH"]]
)
