"""The cache of compiled code, the notice, and the one parallel loop."""

import errno
import importlib.util
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import torch
from numba.core.caching import IndexDataCacheFile

from compgen.permutations import SeparablePermutations, placement
from compgen.permutations.backends import packed_chart_rows
from compgen.permutations.kernels import LANES, for_each_group, launch
from compgen.permutations.packing import split_count

MAKERS = [
    "compgen.permutations.kernels import compiled",
    "compgen.grammars.symbols import compiled",
]


@pytest.fixture(params=MAKERS)
def fresh(request, tmp_path, monkeypatch):
    """Makes the same small kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "doubling.py"
    path.write_text(f"from {request.param}\n\n@compiled\ndef double(number):\n    return 2 * number\n")

    def load():
        spec = importlib.util.spec_from_file_location("doubling", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        assert module.double(4) == 8
        return module.double

    return load


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_cache_file_that_is_empty_or_cut_short_is_made_again(fresh, tmp_path, suffix, kept):
    fresh()
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    assert not fresh().stats.cache_hits
    assert fresh().stats.cache_hits


def test_a_cache_that_cannot_be_written_is_done_without(fresh, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert not fresh().stats.cache_hits and not fresh().stats.cache_hits


def test_only_a_process_that_compiles_says_so_and_only_once(tmp_path):
    code = "import torch, compgen; compgen.SeparablePermutations(torch.zeros(1, 3, 3, 3, 2))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    said = [
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True, env=environment
        ).stderr
        for _ in range(2)
    ]
    assert [text.count("Compiling kernels") for text in said] == [1, 0]


def add_group(group, values, step=None):
    values[group] += group + 1 if step is None else step


@pytest.mark.parametrize("threads", [1, 2])
def test_one_launch_runs_its_kernels_for_any_types_of_argument(threads):
    kernel = for_each_group(add_group)
    before = torch.get_num_threads()
    whole = np.zeros(3, np.int32)
    halves = torch.zeros(6, dtype=torch.double)
    torch.set_num_threads(threads)
    try:
        launch((kernel, whole), (kernel, halves[::2], 0.5), (kernel, whole, 10))
        kernel(halves[:3], 0.25)
    finally:
        torch.set_num_threads(before)
    assert whole.tolist() == [11, 12, 13] and halves.tolist() == [0.75, 0.25, 0.75, 0, 0.5, 0]


@pytest.mark.parametrize("length", [1, 2, 5, 6])
def test_a_packed_chart_holds_the_squares_of_the_full_one(length):
    weights = torch.rand(1, split_count(length), 2, LANES)
    roots = torch.zeros(1, length + 1, LANES)
    roots[:, length] = 1
    expected, full = torch.zeros(2, 1, length + 1, length, length, LANES)
    packed = torch.zeros(1, packed_chart_rows(length), length, LANES)
    placement.place_by_width(weights, roots, expected)
    for chart in (full, packed):
        placement.place_kernel(weights, roots, chart)
    squares = torch.cat(
        [expected[0, length + 1 - side, :side, :side].flatten() for side in range(length, 0, -1)]
    )
    torch.testing.assert_close(full, expected)
    torch.testing.assert_close(packed.flatten()[: len(squares)], squares)


@pytest.mark.parametrize(
    ("batch", "length", "asked", "chosen"),
    [
        (1, 100, "auto", "numba"),
        (1, 101, "auto", "torch"),
        (2, 101, "auto", "numba"),
        (1, 101, "numba", "numba"),
    ],
)
def test_auto_leaves_one_long_sentence_to_torch(batch, length, asked, chosen):
    scores = torch.zeros(batch, split_count(length), 2)
    assert SeparablePermutations(scores, validate_args=False, backend=asked).backend == chosen
