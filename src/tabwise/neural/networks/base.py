"""What a network is: a configuration that builds a plain `nn.Module`, and how to train it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import clone
from torch import Tensor, nn

from tabwise.neural.checks import check_count
from tabwise.neural.networks.config import Config, expand_name, option, resolve, width
from tabwise.neural.networks.embeddings import EMBEDDINGS, Embedding, EmbeddingModule
from tabwise.neural.networks.inputs import FlatInputs, Inputs


@dataclass(frozen=True)
class Recipe:
    """An architecture's own training defaults."""

    learning_rate: float
    weight_decay: float
    max_gradient_norm: float | None = None
    betas: tuple[float, float] = (0.9, 0.999)
    classifier_learning_rate: float | None = None
    """Where it differs from `learning_rate`."""
    averaged_learning_rate: float | None = None
    """For the automatic preset, whose mean of the weights bears a higher rate."""
    is_bound_by_products: bool = False
    """Whether products of matrices take most of a step, so that bfloat16 saves time on a CPU."""
    n_epochs: int | None = None
    """The length of the schedule, for a network whose schedule has an end."""


class NetworkModule(nn.Module):
    """What a configuration builds. ``module(x_num, x_cat)`` gives (batch, d_out).

    `x_num` is (batch, numbers) floats, and `x_cat` is (batch, categories) integer codes, with -1
    for an unknown level. Either may be None where the table has no such columns.
    """

    inputs: Inputs
    # The size of one row's largest activation, in networks where that is large and rows do not
    # interact. Batches are then worked through in pieces, which bounds their memory.
    floats_per_row: int | None = None

    def initialize(
        self, x_num: Tensor | None, x_cat: Tensor | None = None, y: Tensor | None = None
    ) -> None:
        """Set whatever depends on the training rows, such as bin edges. Call it once, first."""
        if x_num is not None and isinstance(self.inputs.numbers, EmbeddingModule):
            self.inputs.numbers.initialize(x_num, y)

    def undecayed_parameters(self) -> Iterator[nn.Parameter]:
        """The parameters that are exempt from weight decay."""
        return iter(())

    def learning_rate_shares(self) -> dict[nn.Parameter, float]:
        """The parameters that learn at another rate than the rest, and how many times as fast."""
        return {}

    def scale_dropout(self, share: float) -> None:
        """Use this share of the configured dropout, in a network whose schedule varies it."""

    def forward_with_penalty(
        self, x_num: Tensor | None, x_cat: Tensor | None = None
    ) -> tuple[Tensor, Tensor | float]:
        """The outputs, and what the architecture adds to the training loss."""
        return self(x_num, x_cat), 0.0


def _resolve_embedding(name: str, value: Any) -> Embedding | None:
    if isinstance(value, str) and value == "none":
        return None
    return resolve(f"{name}, if not 'none',", value, EMBEDDINGS)


def embedding_option(default: str) -> Any:
    return option(default, _resolve_embedding)


@dataclass(kw_only=True, repr=False, eq=False)
class Network(Config):
    """The base of all configurations, which are passed as `network=` or `build` a module.

    Parameters
    ----------
    embedding : str or Embedding, default="none"
        How each number is embedded: "none", "linear", "periodic", "piecewise_linear" or "cosine".
    """

    recipe: ClassVar[Recipe]
    # Under the automatic preset the network's name stands for these, where the published size is
    # too slow for a CPU.
    auto_options: ClassVar[Mapping[str, Any]] = {}
    embedding: str | Embedding = embedding_option("none")
    _published = None  # See `at_auto_size`. It has no annotation, so it is no option.

    def build(
        self, n_numbers: int, cardinalities: Sequence[int] = (), d_out: int = 1
    ) -> NetworkModule:
        """A new, untrained module, to use inside a model of your own.

        Parameters
        ----------
        n_numbers : int
            The columns of `x_num`.
        cardinalities : sequence of int
            The number of levels in each column of `x_cat`.
        d_out : int
            The number of outputs.

        Returns
        -------
        NetworkModule
            Call its `initialize` with training rows before training it.

        Examples
        --------
        >>> import torch
        >>> import tabwise as tw
        >>> module = tw.networks.MLP().build(n_numbers=3, cardinalities=[4], d_out=2)
        >>> module(torch.zeros(5, 3), torch.zeros(5, 1, dtype=torch.int64)).shape
        torch.Size([5, 2])
        """
        self.check()
        check_count("n_numbers", n_numbers, low=0 if len(cardinalities) else 1)
        check_count("d_out", d_out)
        for cardinality in cardinalities:
            check_count("each cardinality", cardinality)
        return self._build(n_numbers, [int(n) for n in cardinalities], d_out)

    def _build(self, n_numbers: int, cardinalities: list[int], d_out: int) -> NetworkModule:
        raise NotImplementedError

    def resolved_embedding(self) -> Embedding | None:
        """The configuration that `embedding` stands for, or None for "none"."""
        return _resolve_embedding("embedding", self.embedding)

    def learning_rate_factor(self, step: int) -> float:
        """The share of the learning rate that is left after `step` updates."""
        return 1.0

    def schedule(self, step: int, n_steps: int) -> tuple[float, float]:
        """The share of the learning rate, and of dropout and weight decay, for update `step`."""
        return self.learning_rate_factor(step), 1.0

    def adapt_to_task(self, is_classification: bool) -> None:
        """Fill in the unset options that depend on the task. An estimator calls it on a copy."""

    def set_params(self, **params: object) -> Self:
        """Set options. One such as ``embedding__sigma`` turns a name into its configuration."""
        if self._published is not None:
            self._published.set_params(**params)
        return super().set_params(**expand_name(self, "embedding", params, EMBEDDINGS))

    def __sklearn_clone__(self) -> Self:
        copy: Self = super().__sklearn_clone__()
        if self._published is not None:
            copy._published = clone(self._published)
        return copy


def at_auto_size(published: Network) -> Network:
    """A copy with `auto_options` set, which passes every later option on to `published` too.

    In version 0.1.0 a name always stood for the published size. A checkpoint or a study from then
    can only go on with that size and the user's own options: see `at_published_sizes`.
    """
    small = clone(published).set_params(**published.auto_options)
    small._published = published
    return small


@dataclass(kw_only=True, repr=False, eq=False)
class FlatNetwork(Network):
    """A network that reads one vector per row.

    Categories of up to `max_one_hot` levels are one-hot; the others are `d_category` wide.
    """

    d_category: int = width(32)
    max_one_hot: int = width(0, low=0)

    def flat_inputs(self, n_numbers: int, cardinalities: list[int]) -> FlatInputs:
        """The first layer, for so many numbers and categories of so many levels."""
        embedding = self.resolved_embedding()
        return FlatInputs(n_numbers, cardinalities, embedding, self.d_category, self.max_one_hot)
