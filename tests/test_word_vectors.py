"""Reading word vectors from files and from models, and starting a model from them."""

import gzip
import warnings
import zipfile

import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from compgen.errors import CompgenWarning, UserError
from compgen.experiments.recipes import recipe_settings
from compgen.experiments.run_folders import load_run
from compgen.experiments.runs import run
from compgen.models.layers import Embeddings, EmbeddingSettings, reduce_width
from compgen.training.vectors import model_file, word_vectors

GLOVE = "a 3 4\n. . . 9 9\n. 1 0\nb 0 2\n"


@pytest.mark.parametrize("name", ["plain.txt", "windows.txt", "header.txt", "packed.gz", "packed.zip"])
def test_glove_files(tmp_path, name):
    path = tmp_path / name
    texts = {
        "plain.txt": GLOVE,
        "windows.txt": "\ufeff" + GLOVE.replace("\n", " \r\n\r\n"),
        "header.txt": "4 2\n" + GLOVE,
    }
    if name == "packed.zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("glove.txt", GLOVE)
    elif name == "packed.gz":
        path.write_bytes(gzip.compress(GLOVE.encode()))
    else:
        path.write_bytes(texts[name].encode())
    with pytest.warns(CompgenWarning, match="3 of the task's 4 words; the others, such as 'c',"):
        vectors = word_vectors(f"glove:{path}", ["b", "c", ".", "a"])
    assert vectors.tolist() == [[0, 2], [0, 0], [1, 0], [3, 4]]


@pytest.mark.parametrize(("covered", "warns"), [(1, True), (20, True), (21, False), (23, False)])
def test_vectors_for_too_few_words_say_how_many(tmp_path, covered, warns):
    words = [f"w{number}" for number in range(23)]
    (tmp_path / "glove.txt").write_text("".join(f"{word} 1 0\n" for word in words[:covered]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        word_vectors(f"glove:{tmp_path}/glove.txt", words)
    assert len(caught) == warns
    assert all(f"only {covered} of the task's 23 words" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "pieces",
    [
        models.WordPiece({"?": 0, "a": 1}, unk_token="?"),
        models.BPE({"?": 0, "a": 1}, [], unk_token="?"),
        models.Unigram([("?", 0.0), ("a", -1.0)], unk_id=0),
    ],
    ids=["WordPiece", "BPE", "Unigram"],
)
def test_a_word_that_a_tokenizer_cannot_spell_has_no_vector(tmp_path, pieces):
    tokenizer = Tokenizer(pieces)
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    save_file({"wte.weight": torch.tensor([[9.0, 9], [2, 0]])}, tmp_path / "model.safetensors")
    with pytest.warns(CompgenWarning, match="only 1 of the task's 3 words"):
        vectors = word_vectors(f"hf:{tmp_path}", ["a", "b", "ab"])
    assert vectors.tolist() == [[2, 0], [0, 0], [0, 0]]
    with pytest.raises(UserError, match="none of the task's words"):
        word_vectors(f"hf:{tmp_path}", ["b"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 1 2\nb 1\n", "txt:2"),
        ("a 1 x\n", "txt:1"),
        ("a 1 nan\n", "txt:1"),
        ("a 1 2\nb 1 2 3\n", "txt:2"),
        ("z 1 2\n", "none of"),
        ("", "none of"),
    ],
)
def test_bad_glove_files(tmp_path, text, cause):
    (tmp_path / "glove.txt").write_text(text)
    with pytest.raises(UserError, match=cause):
        word_vectors(f"glove:{tmp_path}/glove.txt", ["a", "b"])


def test_a_word_gets_the_mean_of_its_pieces_in_a_models_table(tmp_path):
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "wave": 1, "##d": 2}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(UserError, match=r"no model\.safetensors"):
        word_vectors(f"hf:{tmp_path}", ["wave"])
    save_file(
        {"bert.embeddings.word_embeddings.weight": torch.tensor([[9.0, 9], [2, 0], [0, 4]])},
        tmp_path / "model.safetensors",
    )
    assert word_vectors(f"hf:{tmp_path}", ["waved", "wave"]).tolist() == [[1, 2], [2, 0]]


def test_a_model_that_cannot_be_fetched_says_where_to_get_it(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UserError, match=r"huggingface\.co/some/model.*hf:FOLDER"):
        word_vectors("hf:some/model", ["a"])


def test_the_vectors_of_the_cogs_recipes_come_from_one_revision(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda model, name, revision: revision)
    model = recipe_settings("cogs", "dangle", "laptop")["word_vectors"].removeprefix("hf:")
    assert model_file(model, "model.safetensors") == "e2da8e2f811d1448a5b465c236feacd80ffbac7b"
    assert model_file("some/model", "model.safetensors") is None


def test_rows_are_rescaled_and_missing_words_stay_random():
    embeddings = Embeddings(EmbeddingSettings(width=2, embedding_norm=10, shared_embeddings=False), 6)
    before = embeddings.words.detach().clone()
    embeddings.load(torch.tensor([[3.0, 4], [0, 0]]))
    torch.testing.assert_close(embeddings.words[:, 0], torch.tensor([[6.0, 8]] * 2))
    assert torch.equal(embeddings.words[:, 1], before[:, 1])


def test_reduction_keeps_the_direction_of_most_variance():
    vectors = torch.tensor([[5.0, 1, 7], [5, -1, 7], [-5, 1, 7], [-5, -1, 7]])
    first = reduce_width(vectors, 1)[:, 0]
    torch.testing.assert_close(first / first[0], torch.tensor([1.0, 1, -1, -1]))
    with pytest.raises(UserError, match="at most 3"):
        reduce_width(vectors, 4)


def test_frozen_vectors_survive_training_and_the_run_needs_their_file_no_more(task_folder, tmp_path):
    (tmp_path / "glove.txt").write_text("a 1" + " 0" * 15)
    overrides = {"word_vectors": f"glove:{tmp_path}/glove.txt", "freeze_embeddings": True}
    with pytest.warns(CompgenWarning, match="only 1 of the task's 4 words"):
        run(task_folder, "dangle", "smoke", out=tmp_path / "run", overrides=overrides)
    (tmp_path / "glove.txt").unlink()
    assert load_run(tmp_path / "run").model.embeddings.words[0, 0].tolist() == [1] + [0] * 15


def test_an_endless_line_of_vectors_is_refused(tmp_path):
    (tmp_path / "vectors.txt").write_text("fox" + " 1" * 600_000)
    with pytest.raises(UserError, match="more than 1 MB"):
        word_vectors(f"glove:{tmp_path}/vectors.txt", ["fox"])
