"""Edits of attention in primitives: each is fused, and agrees with the interpreter."""

import pytest
from attention_edits import EDITS, module_of

from ncc._programs import run_compiler


def check(tmp_path, length, names, *flags):
    file = tmp_path / "edits.mlir"
    file.write_text(module_of(length, names))
    assert "the reference" in run_compiler(["check", file, *flags])


def test_no_edit_leaves_a_matmul(tmp_path):
    file = tmp_path / "edits.mlir"
    file.write_text(module_of(16))
    run_compiler([file, "--emit", "llvm", "-o", tmp_path / "edits.ll"])
    code = (tmp_path / "edits.ll").read_text()
    assert "@attention_grad" in code
    assert "@matmul" not in code


def test_short_rows_and_their_finite_differences(tmp_path):
    # The lowest f32, added to a whole row, absorbs the steps of finite differences.
    check(tmp_path, 5, [name for name in EDITS if name != "left_padding_finite"], "--threads", "1")


@pytest.mark.parametrize(("length", "threads"), [(101, 1), (112, 7)])
def test_rows_of_several_tiles(tmp_path, length, threads):
    check(tmp_path, length, EDITS, "--no-finite-differences", "--threads", str(threads))
