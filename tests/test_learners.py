"""A user's model without a training loop goes through the same commands as a network."""

import json
from dataclasses import dataclass
from unittest import mock

import pytest
from conftest import assert_refused, read_result, write_files

import compgen
from compgen.models.grammar import GrammarModel
from compgen.registry import MODELS


class Nearest(compgen.Learner):
    """Answers with the target of the training source that shares the most words."""

    @dataclass(frozen=True)
    class Settings:
        least_shared: int = 1

    def learn(self, pairs, seed, on_progress):
        self.pairs = list(pairs)

    def answer(self, sources, limits):
        for source in sources:
            shared = [len(set(source.split()) & set(known.split())) for known, _ in self.pairs]
            best = shared.index(max(shared))
            yield self.pairs[best][1] if shared[best] >= self.settings.least_shared else ""

    def save(self):
        return json.dumps(self.pairs)

    def load(self, text):
        self.pairs = json.loads(text)


@pytest.fixture
def task(tmp_path):
    files = {
        "train.tsv": "red fox\tFOX\nblue newt\tNEWT\n",
        "test.tsv": "red newt blue\tNEWT\nfox yak\tYAK\nnewt\tNEWT\nemu\tEMU\n",
    }
    with mock.patch.dict(MODELS):
        compgen.register_model("nearest", Nearest)
        yield write_files(tmp_path / "animals", files)


def test_it_is_run_stored_loaded_and_examined(cli, task, tmp_path):
    folder = tmp_path / "run"
    assert cli("run", task, "nearest", "--out", folder).status == 0
    result = read_result(folder)
    assert result["metrics"]["test"].items() >= {"exact_match": 50, "coverage": 75}.items()
    assert "updates" not in result["recipe"] and result["train_seconds"] is not None
    assert json.loads((folder / "nearest.txt").read_text()) == [["red fox", "FOX"], ["blue newt", "NEWT"]]
    assert (
        compgen.load_run(folder).predict(["fox"]) == compgen.fit(task, "nearest").predict(["fox"]) == ["FOX"]
    )
    assert "YAK" in cli("errors", folder).out
    assert_refused(cli("rules", folder), "Nearest has no rules")


def test_it_is_swept_over_its_own_settings_and_reported(task, tmp_path):
    jobs = compgen.list_jobs(
        task, models=["nearest"], seeds=1, out=tmp_path / "runs", grid={"least_shared": [1, 2]}
    )
    assert [outcome.status for outcome in compgen.sweep(jobs) + compgen.sweep(jobs)] == ["done"] * 2 + [
        "skipped"
    ] * 2
    [table] = compgen.report([tmp_path / "runs"])
    assert [line.cells[table.columns.index("test")] for line in table.lines] == [[50], [25]]


def test_the_grammar_is_such_a_model():
    assert isinstance(compgen.load_run("example:grammar").model, GrammarModel)
    assert issubclass(GrammarModel, compgen.Learner) and not issubclass(GrammarModel, compgen.Model)
