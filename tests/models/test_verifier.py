import pytest
import torch
from torch.nn import functional

from cac_edge.candidates import Fact
from cac_edge.models.verifier import Verifier

GROUPS, ROWS = 4, 12


@pytest.fixture
def verifier():
    torch.manual_seed(0)
    return Verifier(GROUPS).eval().requires_grad_(False)


def rows(number=ROWS, seed=0):
    """Two examples and a negative from elsewhere, and then candidates."""
    torch.manual_seed(seed)
    vectors = functional.normalize(torch.randn(1, number, GROUPS, 8), dim=-1).flatten(2)
    facts = torch.zeros(1, number, len(Fact))
    facts[..., Fact.USED], facts[:, 3:, Fact.PLACED] = 1, 1
    facts[0, :3, Fact.LABEL] = torch.tensor([1, 1, -1])
    facts[..., Fact.LOGIT] = torch.randn(number)
    facts[..., [Fact.X, Fact.Y]] = 100 * torch.rand(number, 2)
    facts[..., [Fact.WIDTH, Fact.HEIGHT]] = 12 + 30 * torch.rand(number, 2)
    return vectors, facts


def test_verdicts_do_not_depend_on_the_order_of_the_rows(verifier):
    (vectors, facts), order = rows(), torch.randperm(ROWS)
    shuffled = verifier(vectors[:, order], facts[:, order])
    torch.testing.assert_close(shuffled, verifier(vectors, facts)[:, order])


def test_padding_changes_no_verdict(verifier):
    (vectors, facts), (spare_vectors, spare_facts) = rows(), rows(100, seed=1)
    spare_facts[..., Fact.USED] = 0
    padded = verifier(torch.cat([vectors, spare_vectors], 1), torch.cat([facts, spare_facts], 1))
    torch.testing.assert_close(padded[:, :ROWS], verifier(vectors, facts))


def test_a_row_in_use_changes_the_others_verdicts(verifier):
    vectors, facts = rows()
    changes = verifier(vectors[:, :-1], facts[:, :-1]) - verifier(vectors, facts)[:, :-1]
    assert changes.abs().max() > 1e-3


def test_only_relative_places_matter(verifier):
    vectors, facts = rows()
    moved = facts.clone()
    moved[..., [Fact.X, Fact.Y]] += 500 * facts[..., [Fact.PLACED]]
    torch.testing.assert_close(verifier(vectors, moved), verifier(vectors, facts))
