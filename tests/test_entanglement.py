"""Equations 4 and 5, on cases with known answers and against the plain formulas."""

import pytest
import torch
from conftest import NEURAL

from compgen.analysis.entanglement import entanglement, find_words, model_entanglement, word_states
from compgen.errors import UserError
from compgen.experiments.recipes import plain_settings
from compgen.experiments.runs import fit, run
from compgen.experiments.settings import Recipe
from compgen.models.base import Batch
from compgen.models.vocabulary import Vocabulary
from compgen.registry import MODELS
from compgen.reports.entanglement import measure_run, recursion_study
from compgen.tasks.lookup import get_task
from compgen.tasks.mini_cogs import MiniCogs
from compgen.training.loop import train
from compgen.training.updates import TrainingSettings

ROWS = [("a b c", "c b a"), ("b", "b"), ("c c", "c c"), ("b a a b", "b a a b")]
VOCABULARY = Vocabulary("abc")


def plainly(states, labels):
    classes = [states[[label == name for label in labels]] for name in set(labels)]
    intra = sum(len(members) * members.var(0, correction=0) for members in classes).mean() / len(states)
    inter = torch.stack([members.mean(0) for members in classes]).var(0, correction=0).mean()
    return intra.item(), inter.item(), (intra / inter).item(), len(states)


def test_a_case_done_by_hand():
    states = torch.tensor([[0.0, 5], [2, 5], [7, 5], [7, 5], [7, 5], [7, 5]])
    assert entanglement([(states, "aabbbb")]) == pytest.approx((1 / 6, 4.5, 1 / 27, 6))


def test_the_two_extremes():
    assert entanglement([(torch.tensor([[1.0], [1], [4]]), "aab")]).ratio == 0
    assert entanglement([(torch.tensor([[-1.0], [1], [-2], [2]]), "aabb")]).ratio == float("inf")


def test_gaussian_classes_give_their_variances():
    generator = torch.Generator().manual_seed(0)
    batches = (
        (mean + 0.5 * torch.randn(5000, 8, generator=generator), [mean] * 5000) for mean in (-2, 2, 2, 2)
    )
    assert entanglement(batches)[:2] == pytest.approx((0.25, 4), rel=0.02)


@pytest.mark.parametrize("size", [1, 7, 200])
def test_any_batching_gives_the_plain_answer_even_far_from_the_origin(size):
    torch.manual_seed(0)
    states = torch.randn(200, 5).double()
    labels = torch.randint(4, (200,)).square().tolist()
    batches = ((states[at : at + size] + 1e7, labels[at : at + size]) for at in range(0, 200, size))
    assert entanglement(batches) == pytest.approx(plainly(states, labels), rel=1e-6)


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="two or more classes"):
        entanglement([(torch.zeros(2, 1), "aa")])
    with pytest.raises(UserError, match="2 states but 3 labels"):
        entanglement([(torch.zeros(2, 1), "aab")])


def test_wanted_words_are_found_with_their_steps_and_ranks():
    found = find_words(VOCABULARY, "b a unseen a", 3, lambda word: word != "b")
    assert found == [("a", 3, 1, 0), ("unseen", 3, 2, 1), ("a", 3, 3, 2)]


@pytest.mark.parametrize("name", NEURAL)
def test_every_model_can_be_measured(name):
    torch.manual_seed(0)
    model = Recipe.from_settings(name, MODELS[name].options).build_model(len(VOCABULARY))
    pairs = [tuple(map(VOCABULARY.encode, row)) for row in ROWS]
    model.study(pairs, (target for _, target in ROWS))
    train(model, pairs, TrainingSettings(updates=12, batch_tokens=14, learning_rate=0.02, warmup=0))
    model.double().eval()
    states = []
    labels = []
    for source, target in ROWS:
        batch = Batch.from_pairs([(VOCABULARY.encode(source), VOCABULARY.encode(target))])
        words = target.split()
        every = model.predicting_states(batch, torch.zeros(len(words)).long(), torch.arange(len(words)))
        states += [state.detach() for state, word in zip(every, words, strict=True) if word != "c"]
        labels += [word for word in words if word != "c"]
    measured = model_entanglement(model, VOCABULARY, ROWS, lambda word: word != "c")
    assert measured == pytest.approx(plainly(torch.stack(states), labels), rel=1e-5)


@pytest.mark.parametrize("name", ["transformer", "dangle", "dangle-encdec"])
def test_the_states_are_those_that_the_output_layer_reads(name):
    model = Recipe.from_settings(name, plain_settings(name)).build_model(len(VOCABULARY)).double().eval()
    [(states, _)] = word_states(model, VOCABULARY, ROWS[:1], lambda word: True)
    batch = Batch.from_pairs([tuple(map(VOCABULARY.encode, ROWS[0]))])
    state = model.start(batch.source)
    for step, found in enumerate(states):
        log_probs, state = model.step(state, batch.history[:, : step + 1])
        torch.testing.assert_close((found @ model.embeddings.tables()[-1].T).log_softmax(0), log_probs[0])


def test_measuring_uses_no_dropout_and_leaves_each_part_in_its_mode():
    model = Recipe.from_settings("transformer", {"dropout": 0.5}).build_model(len(VOCABULARY)).train()
    model.encoder.eval()
    measured = model_entanglement(model, VOCABULARY, ROWS, lambda word: True)
    assert model.training and model.decoder.training and not model.encoder.training
    assert measured == model_entanglement(model.eval(), VOCABULARY, ROWS, lambda word: True)


def test_a_run_on_a_users_task(task_folder, tmp_path):
    run(task_folder, "dangle", "smoke", out=tmp_path / "run")
    record = measure_run(tmp_path / "run", get_task(task_folder))
    assert {split: found["states"] for split, found in record["splits"].items()} == {"train": 32, "test": 6}


def test_the_figure_has_a_point_for_each_preposition():
    task = MiniCogs()
    study = recursion_study(
        fit(task, "transformer", "smoke"), task, task.load("train")[:300], task.load("gen")[::5]
    )
    assert study["trained_to"] == 2
    assert len(study["points"]["test"]) == study["by_depth"]["3"]["states"]
    assert {rank for *_, rank in study["points"]["test"]} == {1, 2, 3}
    assert {word for _, _, word, _ in study["points"]["train"]} == {"in", "on", "beside"}
