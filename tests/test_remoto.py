"""The monotone decoder against enumeration, and ReMoto through the commands."""

import copy
import itertools
import math
from dataclasses import replace

import pytest
import torch
from conftest import assert_refused, read_result
from torch.testing import assert_close

from compgen.errors import UserError
from compgen.experiments.recipes import plain_settings
from compgen.inference.predictor import DecodingSettings, Predictor
from compgen.models.base import Batch, pad
from compgen.models.remoto import BestAlignmentSteps, Remoto, RemotoSettings, best_path, log_likelihood
from compgen.models.reordering import sinkhorn
from compgen.models.vocabulary import END, UNKNOWN, Vocabulary
from compgen.performance.reordering import full_expressions, plain_copy
from compgen.permutations import unpack
from compgen.training.updates import TrainingSettings, accumulate

PLAIN = plain_settings("remoto-soft")
WORDS = 6


def small_model(**settings):
    torch.manual_seed(0)
    model = Remoto(RemotoSettings(**PLAIN | {"width": 8, "hidden": 8} | settings), WORDS).double().eval()
    for weight in model.parameters():
        weight.data += 0.5 * torch.randn_like(weight)
    return model


def alignments(words, logits, end, steps):
    """The log probability of the words with each path that finishes at the end slot."""
    found = {}
    for path in itertools.combinations_with_replacement(range(end + 1), steps - 1):
        path = (*path, end)
        total = 0
        for step, (before, slot) in enumerate(itertools.pairwise((0, *path))):
            emit = logits[step].sigmoid()
            total += words[step, slot] + (1 - emit[before:slot]).log().sum()
            if slot != end:
                total += emit[slot].log()
        found[path] = total
    return found


@pytest.mark.parametrize("scale", [1, 8])
def test_the_forward_algorithm_and_the_best_path_equal_enumeration(scale):
    torch.manual_seed(0)
    words = scale * torch.randn(4, 5, 5, dtype=torch.double, requires_grad=True)
    logits = scale * torch.randn(4, 5, 5, dtype=torch.double, requires_grad=True)
    ends = [4, 1, 3, 2]
    steps = [5, 4, 1, 2]
    listed = [alignments(*row) for row in zip(words, logits, ends, steps, strict=True)]
    arguments = words, logits, torch.tensor(ends), torch.tensor(steps)
    found = log_likelihood(*arguments)
    wanted = torch.stack([torch.stack([*row.values()]).logsumexp(0) for row in listed])
    assert_close(found, wanted, rtol=1e-5, atol=1e-5)
    found_gradients = torch.autograd.grad(found.sum(), [words, logits])
    wanted_gradients = torch.autograd.grad(wanted.sum(), [words, logits])
    assert_close(found_gradients, wanted_gradients, rtol=1e-5, atol=1e-5)
    assert best_path(*arguments) == [list(max(row, key=row.get)) for row in listed]


def test_the_word_table_is_a_softmax_of_the_two_scores():
    model = small_model()
    batch = Batch.from_pairs([([4, 5, 4], [5, 4])])
    slots = model.slots(batch.source)
    scores = model.decoder.read(slots.states, batch.history)[0][0, :, None] + slots.words[0]
    scores[:, :3, END] = -math.inf
    wanted = scores.log_softmax(2)[range(3), :, batch.target[0]]
    assert_close(model.decoder.tables(slots, batch)[0][0].exp(), wanted.exp())


@pytest.mark.parametrize("combine", ["sum", "max"])
def test_a_wide_beam_finds_the_best_output(combine):
    model = small_model(alignments=combine, second_encoder=True)
    steps = model if combine == "sum" else BestAlignmentSteps(model)
    sources = [[4, 5, 5], [5], [4, 4], [5, 4, 5, 4]]
    outputs = [list(words) for size in range(4) for words in itertools.product([UNKNOWN, 4, 5], repeat=size)]

    def score(source, output):
        batch = Batch.from_pairs([(source, output)])
        words, logits, *_ = model.decoder.tables(model.slots(batch.source), batch)
        paths = torch.stack([*alignments(words[0], logits[0], len(source), len(output) + 1).values()])
        state = steps.start(batch.source)
        stepped = 0
        for step, token in enumerate(batch.target[0]):
            log_probs, state = steps.step(state, batch.history[:, : step + 1])
            stepped += log_probs[0, token]
        assert_close(stepped, paths.logsumexp(0) if combine == "sum" else paths.max())
        assert_close(model(batch).sum(), paths.logsumexp(0))  # a probability is the sum, whatever the search
        return stepped / (len(output) + 1)

    wanted = [max(outputs, key=lambda output, source=source: score(source, output)) for source in sources]
    assert model.predict(pad(sources), torch.full((4,), 3), beam=50) == wanted


def test_the_lexicon_averages_probabilities_and_not_vectors():
    model = small_model(lexicon_weight=1)
    batch = Batch.from_pairs([([4, 5], [5])])
    table = model.encoder.table
    vectors = model.encoder.embed(batch.source)
    straight = torch.eye(2).double()[None]
    inverted = straight.flip(1)

    def chance(matrix):
        return (-model.lexicon.loss(vectors, table, matrix, batch.source_lengths, batch.target)).exp()

    assert_close(chance(0.3 * straight + 0.7 * inverted), 0.3 * chance(straight) + 0.7 * chance(inverted))
    # Each slot is as likely to be used.
    assert abs(chance(straight) - chance(inverted)) < 1e-6 < chance(straight)


@pytest.mark.parametrize("order", ["soft", "hard"])
def test_the_parser_learns_from_the_decoders_loss(order):
    model = small_model(order=order).train()
    batch = Batch.from_pairs([([4, 5, 4, 4], [5, 4, 4]), ([5], [4, 4])])
    matrix = model.parser(batch.source)
    assert ((matrix == 0) | (matrix == 1)).all() == (order == "hard")
    model.loss(batch).backward()
    assert all(weight.grad.abs().max() > 1e-9 for weight in model.parser.parameters())


def test_a_large_vocabulary_makes_smaller_passes_and_batches():
    vocabulary = Vocabulary.from_texts(f"w{number}" for number in range(20_000))
    model = Remoto(RemotoSettings(**PLAIN | {"width": 4, "hidden": 4}), len(vocabulary))
    slots = []
    model.encoder.register_forward_pre_hook(lambda _, inputs: slots.append(inputs[0].shape[:2].numel()))
    sources = [f"w{number} w1 w2" for number in range(12)]
    accumulate(
        model, [(vocabulary.encode(source), [4]) for source in sources], TrainingSettings(pass_tokens=54)
    )
    settings = DecodingSettings(beam=2, decode_tokens=108, output_base=1, output_per_token=0)
    assert len(Predictor(model, vocabulary, settings).decode(sources)) == 12
    assert slots == [9] * 8


def test_sinkhorn_on_spans_scores_each_move_by_its_rule():
    parser = small_model(order="sinkhorn-spans", spans="sum").parser
    sources = [[4, 5, 5, 3, 4], [5, 4, 3], [4]]
    for found, source in zip(parser(pad(sources)), sources, strict=True):
        length = len(source)
        rules = unpack(parser.scorer(parser.embeddings(pad([source]))))[0]
        scores = torch.zeros(1, length, length).double()
        for earlier, later in itertools.combinations(range(length), 2):
            scores[0, later, earlier] = rules[earlier, earlier + 1, later + 1, 0]
            scores[0, earlier, later] = rules[earlier, later, later + 1, 1]
        assert_close(found[:length, :length], sinkhorn(scores, torch.ones(1, length, dtype=torch.bool))[0])


@pytest.mark.parametrize("content_dropout", [False, True])
def test_the_reordered_embeddings_can_be_spared_dropout(content_dropout):
    encoder = small_model(dropout=0.5, content_dropout=content_dropout).train().encoder
    assert (encoder.embed(pad([[4, 5, 4, 5]])) == 0).any() == content_dropout


def test_sinkhorn_is_doubly_stochastic_and_ignores_padding():
    torch.manual_seed(0)
    scores = torch.randn(2, 5, 5, requires_grad=True)
    exists = torch.arange(5) < torch.tensor([[5], [3]])
    matrix = sinkhorn(scores, exists)
    for axis in (1, 2):
        assert_close(matrix.sum(axis), exists.float(), atol=1e-4, rtol=0)
    assert_close(matrix[1:, :3, :3], sinkhorn(scores[1:, :3, :3], exists[1:, :3]))
    assert torch.autograd.grad(matrix.square().sum(), scores)[0].isfinite().all()


@pytest.mark.parametrize("spans", ["lstm", "sum"])
def test_the_benchmark_compares_equal_models(spans):
    pairs, vocabulary = full_expressions(rows=3, depth=2)
    settings = replace(
        RemotoSettings(**PLAIN), width=8, hidden=8, decoder="tagging", spans=spans, straight_bias=0.5
    )
    fast = Remoto(settings, len(vocabulary)).double()
    plain = plain_copy(fast)
    fast_loss = fast.loss(Batch.from_pairs(pairs))
    plain_loss = plain.loss(Batch.from_pairs(pairs))
    assert_close(fast_loss, plain_loss)
    fast_gradients = torch.autograd.grad(fast_loss, list(fast.parameters()))
    plain_gradients = torch.autograd.grad(plain_loss, list(plain.parameters()))
    assert_close(fast_gradients, plain_gradients)


@pytest.mark.parametrize(
    "settings",
    [
        {"decoder": "tagging"},
        {"decoder": "tagging", "order": "sinkhorn"},
        {"decoder": "tagging", "test_order": "greedy", "spans": "sum"},
        {"decoder": "tagging", "test_order": "marginals"},
        {"second_encoder": True},
        {"second_encoder": True, "neighbours": 1, "alignments": "max"},
    ],
    ids=str,
)
def test_nan_in_any_weight_never_becomes_an_output_or_an_alignment(settings):
    healthy = small_model(**settings).float()
    batch = Batch.from_pairs([([4, 5, 4], [5, 4, 4]), ([5, 4], [4, 5])])
    limits = torch.tensor([3, 3])
    assert len(healthy.predict(batch.source, limits)) == 2
    for name, _ in healthy.named_parameters():
        model = copy.deepcopy(healthy)
        model.get_parameter(name).data.fill_(math.nan)
        for beam in (1, 3):
            with pytest.raises(UserError, match="NaN"):
                model.predict(batch.source, limits, beam)
        if model.settings.decoder == "monotone":
            with pytest.raises(UserError, match="NaN"):
                model.align(batch)


def test_a_parser_with_nan_scores_has_no_best_tree():
    parser = small_model().parser
    parser.embeddings.weight.data[5] = math.nan
    assert len(parser.distribution(pad([[4, 4]])).best_trees) == 1
    with pytest.raises(ValueError, match="NaN"):
        parser.distribution(pad([[4, 5]]))


def test_a_tagger_has_no_alignment():
    with pytest.raises(UserError, match="tagger"):
        small_model(decoder="tagging").align(Batch.from_pairs([([4], [4])]))


@pytest.mark.parametrize(
    "model", [["lstm-tagger"], ["sinkhorn-tagger"], ["remoto-hard", "--set", "decoder=tagging"]]
)
def test_a_tagging_recipe_names_the_row_of_unequal_lengths(cli, task_folder, tmp_path, model):
    with (task_folder / "train.tsv").open("a") as file:
        file.write("a b\tb\n")
    outcome = cli("run", task_folder, *model, "--scale", "smoke", "--out", tmp_path / "run")
    assert_refused(outcome, "train.tsv:17", "2 tokens", "has 1")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("model", ["remoto-soft", "remoto-hard", "ssnt", "lstm"])
def test_single_tokens_unknown_words_and_long_targets(cli, tmp_path, model):
    rows = "a\tA A A A A\nb\tB C\n"
    for name, text in [("train.tsv", rows), ("test.tsv", rows), ("lines.txt", "a\n\nzebra\nb zebra a\n")]:
        (tmp_path / name).write_text(text)
    settings = ["updates=120", "dropout=0", "learning_rate=0.03", "batch_tokens=9"]
    outcome = cli("run", tmp_path, model, "--scale", "smoke", "--out", tmp_path / "run", "--set", *settings)
    assert outcome.status == 0
    assert read_result(tmp_path / "run")["metrics"]["test"]["exact_match"] == 100
    outcome = cli("predict", tmp_path / "run", tmp_path / "lines.txt")
    assert outcome.out.splitlines()[:2] == ["A A A A A", ""] and len(outcome.out.splitlines()) == 4
    assert "zebra" in outcome.err


def test_an_input_past_the_reordering_limit_is_refused(cli, task_folder, tmp_path):
    options = ["remoto-soft", "--scale", "smoke", "--set", "max_source=300", "--out"]
    assert cli("run", task_folder, *options, tmp_path / "run").status == 0
    (tmp_path / "long.txt").write_text("a " * 257)
    assert_refused(cli("predict", tmp_path / "run", tmp_path / "long.txt"), "257 tokens", "at most 256")
    (task_folder / "test.tsv").write_text("a " * 257 + "\tb\n")
    assert_refused(cli("run", task_folder, *options, tmp_path / "other"), "test.tsv:1", "at most 256")
