"""Batches, schedules, optimizers and checkpoints."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from conftest import contents, write_files
from torch.utils.flop_counter import FlopCounterMode

from compgen.errors import TrainingDiverged
from compgen.models.layers import Dropout
from compgen.models.transformer import Transformer, TransformerSettings
from compgen.models.vocabulary import UNKNOWN
from compgen.training.batching import (
    hide_words,
    joined_rows,
    passes,
    rare_copied_words,
    repeat_rare_rows,
    row_tokens,
    update_stream,
    without_words,
)
from compgen.training.checkpoints import load_checkpoint, load_tensors, save_tensors
from compgen.training.loop import train
from compgen.training.optimizers import Muon
from compgen.training.updates import TrainingSettings, Updater, accumulate, make_optimizers, rate_factor

PAIRS = [([4 + length % 5] * length, [5, 6, 7][: 1 + length % 3]) for length in range(1, 13)]


def make_model():
    torch.manual_seed(0)
    return Transformer(TransformerSettings(width=8, hidden=8, heads=2, layers=1), 10)


def test_updates_keep_their_budget_and_each_epoch_visits_every_row():
    updates = list(itertools.islice(update_stream(PAIRS, 10, seed=0), 40))
    assert all(sum(map(row_tokens, rows)) <= 10 or len(rows) == 1 for rows in updates)
    rows = [row for update in updates for row in update]
    assert sorted(rows[:12]) == sorted(rows[12:24]) == sorted(PAIRS)
    assert rows[:12] != rows[12:24]


def test_passes_keep_their_budget_padding_included():
    batches = list(passes(PAIRS, 20))
    assert sum(len(batch.source) for batch in batches) == len(PAIRS)
    assert all(max(batch.source.numel(), batch.target.numel()) <= 20 for batch in batches)


def test_accumulation_gives_the_gradient_of_one_big_batch():
    gradients = []
    for budget in (1, 25, 1000):
        model = make_model()
        accumulate(model, PAIRS, TrainingSettings(pass_tokens=budget))
        gradients.append([weight.grad for weight in model.parameters()])
    torch.testing.assert_close(gradients[0], gradients[2])
    torch.testing.assert_close(gradients[1], gradients[2])


def test_a_wide_model_gets_the_same_gradient_from_less_padding(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    pairs = [([4] * length, [5] * length) for length in (60, 50, *[5] * 50)]
    model = Transformer(TransformerSettings(width=256, layers=1), 8)
    assert model.is_wide and not make_model().is_wide
    operations = []
    gradients = []
    for model.is_wide in (True, False):
        model.zero_grad()
        with FlopCounterMode(display=False) as counter:
            accumulate(model, pairs, TrainingSettings(precision="float32"))
        operations.append(counter.get_total_flops())
        gradients.append([weight.grad for weight in model.parameters()])
    assert operations[0] < operations[1] / 2
    torch.testing.assert_close(gradients[0], gradients[1])


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_wide_dropout_drops_each_feature_by_itself_at_its_rate(rate):
    torch.manual_seed(0)
    states = torch.ones(2001, 257, requires_grad=True)  # the count is no multiple of four
    dropped = Dropout(rate)(states)
    is_dropped = (dropped == 0).flatten()[:-1].view(-1, 4).double()  # the four that share a random number
    error = math.sqrt(rate * (1 - rate) / len(is_dropped))
    assert (is_dropped.mean(dim=0) - rate).abs().max() < 4 * error
    assert (torch.corrcoef(is_dropped.T) - torch.eye(4)).abs().max() < 4 / math.sqrt(len(is_dropped))
    assert dropped.max().item() == pytest.approx(1 / (1 - rate))
    dropped.sum().backward()
    assert torch.equal(states.grad, dropped)
    assert Dropout(rate)(states.bfloat16()).dtype == torch.bfloat16
    assert torch.equal(Dropout(rate).eval()(states), states)


def test_narrow_dropout_has_pytorchs_masks():
    masks = []
    for kind in (Dropout, torch.nn.Dropout):
        torch.manual_seed(0)
        masks.append(kind(0.1)(torch.ones(5, 96)))
    assert torch.equal(*masks)


def test_recomputing_a_wide_layer_draws_the_same_masks():
    gradients = []
    for recompute in (False, True):
        torch.manual_seed(0)
        model = Transformer(TransformerSettings(width=256, layers=1, dropout=0.3), 8)
        Updater(model, TrainingSettings(recompute=recompute, precision="float32"))([([4, 5, 6], [6, 5])])
        gradients.append([weight.grad for weight in model.parameters()])
    torch.testing.assert_close(*gradients)


def test_schedules():
    linear = TrainingSettings(updates=20, warmup=4, schedule="linear")
    root = TrainingSettings(updates=20, warmup=4, schedule="inverse-sqrt")
    assert [rate_factor(linear, update) for update in (1, 4, 13, 20)] == [0.25, 1, 0.5, 1 / 16]
    assert [rate_factor(root, update) for update in (2, 4, 16)] == [0.5, 1, 0.5]


@pytest.mark.parametrize("shape", [(6, 6), (12, 4), (4, 12)])
def test_muon_agrees_with_pytorchs_to_the_precision_of_bfloat16(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    gradients = torch.randn(3, *shape)
    ends = []
    for kind in (Muon, torch.optim.Muon):
        weight = start.clone().requires_grad_()
        optimizer = kind([weight], lr=0.1, weight_decay=0.2)
        for gradient in gradients:
            weight.grad = gradient.clone()
            optimizer.step()
        ends.append(weight.detach() - start)
    assert (ends[0] - ends[1]).norm() < 0.05 * ends[1].norm()


@pytest.mark.parametrize("broken", ["loss", "gradient"])
def test_a_non_finite_update_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, broken):
    model = make_model()
    calls = itertools.count(1)
    healthy = model.loss_parts

    def loss_parts(batch):
        [loss] = healthy(batch)
        update = next(calls)
        if broken == "loss" and update == 7:
            loss = loss + torch.inf
        if broken == "gradient" and update == 10:
            loss = loss + (loss - loss).sqrt()  # zero, with an infinite slope
        yield loss

    model.loss_parts = loss_parts
    with pytest.raises(TrainingDiverged, match="by update 10"):
        train(model, PAIRS, TrainingSettings(updates=20, checkpoint_every=5), folder=tmp_path)
    log = load_checkpoint(
        tmp_path / "checkpoint.safetensors", model, make_optimizers(model, TrainingSettings())
    )
    assert log[-1]["update"] == 5
    assert all(weight.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize(
    ("link", "destination"),
    [
        ("model.safetensors.saving", "."),
        ("model.safetensors.saving", "model.safetensors"),
        ("model.safetensors.saving", "absent"),
        ("model.safetensors.saving/model.safetensors", "model.safetensors"),
        ("model.safetensors.saving/tensors", "tensors"),
        ("model.safetensors.saving/tensors", "absent"),
        ("model.safetensors.saving/folder", "."),
        ("model.safetensors.partial", "model.safetensors"),
        ("model.safetensors.partial", "absent"),
        ("model.safetensors", "model.safetensors"),
    ],
)
def test_saving_follows_no_link_out_of_the_folder(tmp_path, link, destination):
    files = {"model.safetensors": b"mine", "tensors": b"mine too"}
    outside = write_files(tmp_path / "outside", files)
    folder = tmp_path / "run"
    (folder / link).parent.mkdir(parents=True)
    (folder / link).symlink_to(outside / destination)
    save_tensors(folder / "model.safetensors", {"weight": torch.ones(2)})
    assert contents(outside) == files
    assert [path.name for path in folder.iterdir()] == ["model.safetensors"]
    assert load_tensors(folder / "model.safetensors")["weight"].tolist() == [1, 1]


def test_only_rows_with_a_rare_translated_word_are_repeated():
    common = ([4, 5], [6, 4])
    copied = ([7, 5], [6, 7])
    translated = ([4, 8], [9, 4])
    rows = repeat_rare_rows([common] * 10 + [copied, translated], wanted=5)
    assert [rows.count(row) for row in (common, copied, translated)] == [10, 1, 5]


@pytest.mark.parametrize(("repeat_copied_words", "copies"), [(False, 1), (True, 5)])
def test_training_repeats_a_rare_copied_word_only_if_asked(monkeypatch, repeat_copied_words, copies):
    common = ([4, 5], [6, 4])
    copied = ([7, 5], [6, 7])
    streamed = []

    def recording_stream(pairs, *rest):
        streamed.extend(pairs)
        return update_stream(pairs, *rest)

    monkeypatch.setattr("compgen.training.loop.update_stream", recording_stream)
    settings = TrainingSettings(updates=1, rare_word_rows=5, repeat_copied_words=repeat_copied_words)
    train(make_model(), [common] * 10 + [copied], settings)
    assert [streamed.count(row) for row in (common, copied)] == [10, copies]


def test_rare_copied_words():
    rows = [("Ada waved", "wave Ada"), ("Ada ran", "run Ada"), ("Gus ran", "run Gus"), ("run", "run")]
    assert rare_copied_words(rows, below=2) == {"Gus"}


def test_a_hidden_word_is_hidden_on_both_sides():
    rows = hide_words([([4, 5, 6], [6, 7, 4, 4])] * 2000, 0.5, np.random.default_rng(0))
    counts = Counter(tuple(source + target) for source, target in rows)
    assert counts.keys() == {
        (4, 5, 6, 6, 7, 4, 4),
        (UNKNOWN, 5, 6, 6, 7, UNKNOWN, UNKNOWN),
        (4, 5, UNKNOWN, UNKNOWN, 7, 4, 4),
    }
    assert 900 < counts[4, 5, 6, 6, 7, 4, 4] < 1100


def test_augmentation_keeps_targets_and_leaves_no_source_empty():
    pairs = [([4], [8]), ([4, 5], [9])]
    assert without_words(pairs, {4}, 1, seed=0) == [([4], [8]), ([5], [9])]
    assert joined_rows(pairs, 1.5, [7], seed=0) == [([4, 5, 4, 5], [9, 7, 9])] * 3
