# lit defines `config` and `lit_config` before it runs this file.
# ruff: noqa: F821
# mypy: ignore-errors
import os

if "configure" not in lit_config.params:
    lit_config.fatal("run these tests with build/bin/ncc-lit, which knows where the programs are")
lit_config.params["configure"](config, lit_config.params)

lit_config.maxIndividualTestTime = 600
config.test_source_root = os.path.dirname(__file__)
config.ncc_source = os.path.dirname(os.path.dirname(config.test_source_root))
config.ncc_build = os.path.dirname(config.ncc_programs)
config.test_exec_root = os.path.join(config.ncc_build, "test", "lit")
# scripts/install-ptxas fills it. A test that needs ptxas fails without it, and is never skipped.
config.environment["PATH"] += os.pathsep + os.path.join(config.ncc_build, "ptxas")
config.substitutions += [("%{root}", config.ncc_source), ("%{build}", config.ncc_build)]
