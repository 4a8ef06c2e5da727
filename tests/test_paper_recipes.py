"""Every `paper` recipe at its full model size, on made-up rows."""

import json
import statistics
from dataclasses import replace

import pytest
import torch
from conftest import needs

from compgen.experiments.plans import choose_recipe, prepare
from compgen.experiments.recipes import available_scales
from compgen.performance.stand_ins import SHAPES, MadeUp, PeakBytes, stand_in, training_memory
from compgen.registry import MODELS, TASKS
from compgen.tasks.lookup import get_task
from compgen.training.batching import row_tokens
from compgen.training.updates import Updater

LENGTH_OF_RUN = {"updates", "select_by", "select_every"}


def distinct_recipes():
    """One task for each model with each of its settings for the model and for training."""
    found = {}
    for task in (task for task in TASKS if task != "mini-cogs"):
        for model in (model for model in MODELS if "paper" in available_scales(task, model)):
            recipe = choose_recipe(task, model, "paper")[0]
            training = {
                name: value for name, value in vars(recipe.training).items() if name not in LENGTH_OF_RUN
            }
            found.setdefault((model, recipe.model, json.dumps(training)), (task, model))
    return list(found.values())


@pytest.fixture
def quick_random_weights(monkeypatch):
    """Drawing 200 million numbers takes longer than the update, so a large tensor repeats a few thousand."""

    def repeating(draw):
        def fill(tensor, *arguments, **options):
            if tensor.numel() < 100_000 or tensor.is_meta:
                return draw(tensor, *arguments, **options)
            block = draw(tensor.new_empty(9973), *arguments, **options)
            return tensor.copy_(block.repeat(tensor.numel() // 9973 + 1)[: tensor.numel()].view_as(tensor))

        return fill

    for name in ("normal_", "uniform_"):
        monkeypatch.setattr(torch.Tensor, name, repeating(getattr(torch.Tensor, name)))


@pytest.mark.xdist_group("gigabytes")
@pytest.mark.parametrize(("task", "model"), distinct_recipes())
def test_one_real_update_moves_the_weights(task, model, quick_random_weights):
    with stand_in(task, model) as plan:
        predictor, pairs = prepare(plan, torch.device("cpu"), pretrained=False)
    network, rows = predictor.model.eval(), sorted(pairs, key=row_tokens)[:2]
    sizes = {"roberta-dangle": 124e6, "roberta": 124e6, "t5": 222e6}
    assert sum(weight.numel() for weight in network.parameters()) > sizes.get(model, 0)
    watched = [weight for weight in network.parameters() if weight.dim() == 2 and weight.requires_grad][-1]
    before = watched.detach().clone()
    take_update = Updater(network.train(), replace(plan.recipe.training, warmup=0))
    assert 0 < take_update(rows) < 1000 and not torch.equal(watched, before)
    assert all(weight.grad.isfinite().all() for weight in network.parameters() if weight.requires_grad)


@pytest.mark.parametrize(
    ("task", "model"),
    [
        *(("cogs", model) for model in ("transformer", "dangle", "roberta-dangle", "t5")),
        *(("cognition", model) for model in ("transformer", "dangle-encdec", "dangle-encdec-abs")),
        *(("cfq/mcd1", model) for model in ("roberta", "roberta-dangle")),
    ],
)
def test_the_papers_batch_fits_a_card_of_16_gigabytes_even_in_float32(task, model):
    assert training_memory(task, model).total < 12  # the rest is for CUDA and its allocator
    assert choose_recipe(task, model, "paper")[0].training.batch_tokens == (
        8192 if task == "cognition" else 4096
    )


def test_the_memory_count_follows_live_tensors_and_ignores_views():
    with PeakBytes() as counter:
        first = torch.empty(100, device="meta")
        second = first.view(10, 10).T.exp().add_(1)
        del first, second
        assert counter.held == 0
        torch.empty(150, device="meta")
    assert counter.peak == 800


@pytest.mark.parametrize(
    "task",
    [
        pytest.param(task, marks=needs(dict(enumerate(get_task(task).files()))))
        for task in ("cogs", "cognition/small", "arithmetic/released", "geoquery/en/template", "scan/simple")
    ],
)
def test_made_up_rows_are_as_long_as_the_real_ones(task):
    real, made_up = get_task(task).load("train"), MadeUp(task).load("train")
    assert len(real) == MadeUp(task).shape.train.rows
    for side in ("source", "target"):
        means = [statistics.mean(len(getattr(row, side).split()) for row in rows) for rows in (real, made_up)]
        assert means[1] == pytest.approx(means[0], rel=0.05)
    assert len(made_up[-1].target.split()) == max(len(row.target.split()) for row in real)


def test_every_task_with_a_download_has_a_stand_in():
    assert {name.split("/")[0] for name in TASKS if get_task(name).files()} <= SHAPES.keys()
