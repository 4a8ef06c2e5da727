"""Two CPU processes under torchrun, on loopback, against one."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import two_ranks
from conftest import assert_refused, contents, read_result
from safetensors.torch import load_file

from compgen.experiments.run_folders import load_run

pytestmark = pytest.mark.xdist_group("two ranks")
TRAIN = [f"{first} {second}" for first in "abcd" for second in ("a", "b c", "d d a")]
HELD_OUT = {"dev": ["a b"], "test": ["a b", "b c d", "c", "c", "d a", "a a b", "b b"]}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder, task = tmp_path_factory.mktemp("team"), tmp_path_factory.mktemp("task")
    for split, sources in {"train": TRAIN, **HELD_OUT}.items():
        (task / f"{split}.tsv").write_text("".join(f"{source}\t{source[::-1]}\n" for source in sources))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    finished = subprocess.run(
        [Path(sys.executable).with_name("torchrun"), *options, two_ranks.__file__, folder, task],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert finished.returncode == 0, finished.stderr[-4000:]
    findings = [json.loads((folder / f"findings-{rank}.json").read_text()) for rank in (0, 1)]
    return SimpleNamespace(folder=folder, findings=findings, out=finished.stdout)


@pytest.mark.parametrize("name", two_ranks.MODELS)
def test_updates_equal_those_of_one_process_with_unequal_and_empty_shares(team, name):
    alone = two_ranks.three_updates(name)
    first, second = (load_file(team.folder / f"{name}-{rank}.safetensors") for rank in (0, 1))
    assert first["tokens"] != second["tokens"] and first["tokens"] + second["tokens"] == alone.pop("tokens")
    for key, expected in alone.items():
        assert torch.equal(first[key], second[key])
        torch.testing.assert_close(first[key], expected, rtol=1e-6, atol=1e-7)


def test_every_row_is_decoded_by_one_rank_and_scored_once(team):
    first, second = (findings["decoded"] for findings in team.findings)
    assert first and second and sorted(first + second) == sorted({*HELD_OUT["test"], *TRAIN})
    rows = [
        line.split("\t") for line in (team.folder / "lstm" / "predictions-test.tsv").read_text().splitlines()
    ]
    assert [row[0] for row in rows] == HELD_OUT["test"]
    assert [row[2] for row in rows] == load_run(team.folder / "lstm").decode(HELD_OUT["test"])
    assert len({row[2] for row in rows}) > 1
    assert json.loads(team.out) == read_result(team.folder / "lstm")  # printed by one rank
    assert read_result(team.folder / "lstm")["metrics"]["test"]["n"] == 7


def test_a_broken_run_resumes_to_the_same_bytes(team):
    for findings in team.findings:
        assert "checkpoint.safetensors" in findings["stopped with"]
        assert findings["updates after resuming"] == [10, 12]
    whole, broken = (contents(team.folder / name) for name in ("whole", "broken"))
    assert whole.keys() == broken.keys()
    assert all(whole[name] == broken[name] for name in ("model.safetensors", "predictions-test.tsv"))


def test_all_ranks_stop_when_one_runs_out_of_time(team):
    assert [findings["out of time"] for findings in team.findings] == [
        "training stopped at update 1 of 12"
    ] * 2
    whole, late = (contents(team.folder / name) for name in ("whole", "late"))
    assert whole["model.safetensors"] == late["model.safetensors"]


def test_every_rank_gets_the_result_and_the_leaders_errors(team):
    for findings in team.findings:
        assert findings["result"] == read_result(team.folder / "whole")
        assert "2 processes" in findings["result"]["hardware"] and "a different run" in findings["refusal"]


def test_a_sweep_refuses_torchrun(cli, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert_refused(cli("sweep", "arithmetic"), "--shard")
