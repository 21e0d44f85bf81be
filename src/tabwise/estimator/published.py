"""The estimator that a program written for version 0.1.0 meant."""

from typing import Any

from sklearn.base import clone


def at_published_sizes(model: Any) -> Any:
    """The model, or a copy where a network that grew from its name has the published size."""
    parameters = model.get_params() if hasattr(model, "get_params") else {}
    published = {
        name: twin
        for name, value in parameters.items()
        if (twin := getattr(value, "_published", None)) is not None
    }
    return clone(model).set_params(**published) if published else model
