"""The hand-written parts of the Transformer against plain formulas and against PyTorch's own."""

import math

import pytest
import torch

from compgen.models.attention import distance_labels, sinusoids
from compgen.models.layers import EmbeddingSettings
from compgen.models.transformer import Attention, EncoderLayer, OutputLayer, TransformerSettings


def test_sinusoids_follow_the_formula():
    expected = [
        [(math.cos if f % 2 else math.sin)(p / 10_000 ** (2 * (f // 2) / 6)) for f in range(6)]
        for p in range(9)
    ]
    torch.testing.assert_close(sinusoids(torch.arange(9), 6), torch.tensor(expected))


def test_relative_attention_follows_the_formula():
    torch.manual_seed(0)
    attention = Attention(TransformerSettings(width=6, heads=2, quick_start=True), label_count=5)
    states = torch.randn(1, 5, 6)
    places = torch.arange(5)
    q, k, v = (layer(states[0]).view(5, 2, 3) for layer in (attention.query, attention.key, attention.value))
    read = torch.zeros(5, 2, 3)
    for i in range(5):
        for head in range(2):
            r = [attention.table[max(-2, min(2, i - j)) + 2] for j in range(4)]  # key 4 is hidden
            scores = [q[i, head] @ k[j, head] + q[i, head] @ r[j] + k[j, head] @ r[j] for j in range(4)]
            read[i, head] = torch.softmax(torch.stack(scores) / math.sqrt(3), 0) @ v[:4, head]
    found = attention(
        states, attention.remember(states), (places < 4)[None, None], distance_labels(places, places, 2)
    )
    torch.testing.assert_close(found[0], attention.output(read.flatten(1)))


@pytest.mark.parametrize("pre_norm", [True, False])
def test_an_encoder_layer_equals_pytorchs(pre_norm):
    ours = EncoderLayer(
        TransformerSettings(width=8, heads=2, hidden=12, positions="absolute", pre_norm=pre_norm), 3
    )
    theirs = torch.nn.TransformerEncoderLayer(8, 2, 12, dropout=0, batch_first=True, norm_first=pre_norm)
    maps = (ours.attention.query, ours.attention.key, ours.attention.value)
    theirs.self_attn.in_proj_weight.data = torch.cat([layer.weight.data for layer in maps])
    theirs.self_attn.in_proj_bias.data = torch.cat([layer.bias.data for layer in maps])
    theirs.self_attn.out_proj = ours.attention.output
    theirs.linear1 = ours.feed_forward.expand
    theirs.linear2 = ours.feed_forward.contract
    states = torch.randn(2, 4, 8)
    padding = torch.tensor([[False] * 4, [False, False, True, True]])
    found = ours(states, ~padding[:, None], torch.zeros(4, 4, dtype=torch.long))
    torch.testing.assert_close(found, theirs(states, src_key_padding_mask=padding))


def test_the_copy_head_adds_each_position_to_its_word():
    layer = OutputLayer(EmbeddingSettings(width=4, copy=True))
    source = torch.tensor([[5, 4, 5, 0]])
    for weight in layer.parameters():
        weight.data.zero_()
    log_probs = layer(torch.randn(1, 1, 4), torch.zeros(6, 4), source, torch.randn(1, 4, 4))
    torch.testing.assert_close(log_probs.exp()[0, 0], torch.tensor([1, 1, 1, 1, 2, 3]) / 9)
