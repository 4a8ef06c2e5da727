"""Answers by listing every tree, and the plain recursions behind the interface of the fast class."""

import functools

import torch
from torch.nn.functional import pad

from compgen.permutations import choices, reference
from compgen.permutations.trees import all_trees, permutation_matrix


def rules_of(tree, start=0):
    """Yield the rule (i, j, k, o) of each inner node."""
    if tree.children:
        left, right = tree.children
        yield start, start + left.size, start + tree.size, int(tree.inverted)
        yield from rules_of(left, start)
        yield from rules_of(right, start + left.size)


@functools.cache
def listing(length):
    """Return all trees, their rules (tree, rule, 4) and their matrices (tree, slot, token)."""
    trees = list(all_trees(length))
    rules = torch.tensor([list(rules_of(tree)) for tree in trees], dtype=torch.long)
    matrices = torch.stack([permutation_matrix(tree.order()) for tree in trees]).double()
    return trees, rules.view(len(trees), length - 1, 4), matrices


class Enumeration:
    """One sentence's distribution from its table (i, j, k, o), with matrices padded to the table's size."""

    def __init__(self, table, length):
        self.trees, self.rules, matrices = listing(length)
        self.matrices = pad(matrices, (0, len(table) - 1 - length) * 2)
        self.tree_scores = table.double()[self.rules.unbind(2)].sum(1)
        self.log_partition = self.tree_scores.logsumexp(0)
        self.probs = self.tree_scores.softmax(0)
        self.marginals = torch.einsum("d,dai->ai", self.probs, self.matrices)
        self.argmax = self.matrices[self.tree_scores.argmax()]
        possible = self.probs[self.probs > 0]
        self.tree_entropy = -(possible * possible.log()).sum()
        self.rule_marginals = torch.zeros_like(table, dtype=torch.double).index_put(
            self.rules.unbind(2), self.probs[:, None].expand(-1, length - 1), accumulate=True
        )

    def prob(self, matrix):
        return self.probs[(self.matrices == matrix).all((1, 2))].sum()


class Plain:
    """The code of chapters 11 and 12, one sentence at a time. It needs -inf to be made finite."""

    def __init__(self, scores, lengths=None):
        self.size = scores.shape[1] - 1
        if lengths is None:
            lengths = [self.size] * len(scores)
        self.tables = [
            table[None, : length + 1, : length + 1, : length + 1].clamp(min=-1e9)
            for table, length in zip(scores, lengths, strict=True)
        ]

    def each(self, function, copies=1):
        """Return the padded matrices that `function` gives for each table: (copy, batch, slot, token)."""
        parts = [function(table.expand(copies, -1, -1, -1, -1)) for table in self.tables]
        return torch.stack([pad(part, (0, self.size - part.shape[1]) * 2) for part in parts], dim=1)

    @property
    def log_partition(self):
        return torch.cat([reference.inside(table)[0][0, table.shape[1] - 1] for table in self.tables])

    marginals = property(lambda self: self.each(reference.marginals)[0])
    argmax = property(lambda self: self.each(choices.viterbi)[0])
    greedy = property(lambda self: self.each(choices.greedy)[0])

    def sample(self, shape):
        return self.each(choices.sample, *shape)

    def rsample(self, shape, **options):
        return self.each(functools.partial(choices.perturb_and_map, **options), *shape)
