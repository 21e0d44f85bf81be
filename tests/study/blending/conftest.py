import pytest

from tabwise.study.blending.auto import portfolio


@pytest.fixture
def small_portfolio(monkeypatch):
    """Two boosters and a network, each of which fits in milliseconds."""
    monkeypatch.setattr("tabwise.boost.auto.presets.MOST_ROUNDS", 25)
    monkeypatch.setattr(portfolio, "DEFAULT_BOOSTER", BRIEF_BOOSTER)
    monkeypatch.setattr(portfolio, "PORTFOLIO", SMALL)


BRIEF_BOOSTER = portfolio.Candidate("boost", {"pilot_runs": False, "learning_rate": 0.3})
SMALL = (
    portfolio.Candidate(
        "stumps",
        {"n_estimators": 10, "max_depth": 1, "learning_rate": 0.3, "additive_start": False},
    ),
    portfolio.Candidate(
        "mlp",
        {"network": "mlp", "network__d_block": 16, "max_epochs": 6, "learning_rate": 0.02},
        most_columns=10,
    ),
)
