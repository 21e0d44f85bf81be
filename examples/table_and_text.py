"""A table network inside a larger model: an FT-Transformer for the columns, beside a text encoder.

Run it with `python examples/table_and_text.py`. The data is made up, so that neither the columns
nor the text can predict the price alone.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabwise import networks

N_WORDS, N_DISTRICTS, D_SHARED = 50, 4, 16


class PriceModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = networks.FTTransformer(n_blocks=1, d_token=32)
        # Here the network's outputs are features for the joint head, not predictions.
        self.table = config.build(n_numbers=2, cardinalities=[N_DISTRICTS], d_out=D_SHARED)
        self.text = nn.EmbeddingBag(N_WORDS, D_SHARED)
        self.head = nn.Sequential(nn.Linear(2 * D_SHARED, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, numbers: Tensor, codes: Tensor, words: Tensor) -> Tensor:
        return self.head(torch.cat([self.table(numbers, codes), self.text(words)], 1))[:, 0]


def listings(n_rows: int) -> tuple[tuple[Tensor, Tensor, Tensor], Tensor]:
    """Standardised size and age, a district code and a few words; and the price."""
    numbers = torch.randn(n_rows, 2)
    district = torch.randint(N_DISTRICTS, (n_rows, 1))
    words = torch.randint(N_WORDS, (n_rows, 6))
    praise = (words < N_WORDS // 5).sum(1)
    price = numbers[:, 0] - 0.3 * numbers[:, 1] + 0.5 * district[:, 0] + praise - 2
    return (numbers, district, words), price


def main() -> float:
    torch.manual_seed(0)
    model = PriceModel()
    inputs, price = listings(2000)
    # Networks with data-dependent parts, such as piecewise-linear bins, set them here.
    model.table.initialize(*inputs[:2])
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(8):
        for batch in torch.randperm(len(price)).split(100):
            loss = functional.mse_loss(model(*(x[batch] for x in inputs)), price[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    inputs, price = listings(1000)
    with torch.no_grad():
        explained = float(1 - functional.mse_loss(model.eval()(*inputs), price) / price.var())
    print(f"Share of the variance explained on new rows: {explained:.3f}")
    return explained


if __name__ == "__main__":
    main()
