"""The activation functions. All but ReLU are x * sigmoid(x * p(x * x)) for a polynomial p, and share their code."""

import math

from nano.architectures.spec import Activation
from nano.config_file import Config

NAMES: dict[str, Activation] = {
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu",
    "gelu_fast": "gelu_tanh",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "quick_gelu": "quick_gelu",
    "relu": "relu",
}
"""The activations by the names that config.json gives them."""

LARGEST_SQUARE = 25.0
"""The value at which x * x is clamped. Both GELUs have saturated there, and beyond it the fit is no good."""

_TANH = 2 * math.sqrt(2 / math.pi)  # since tanh(u) = 2 sigmoid(2u) - 1

POLYNOMIALS: dict[Activation, tuple[float, ...]] = {
    "silu": (1.0,),
    "quick_gelu": (1.702,),
    "gelu_tanh": (_TANH, 0.044715 * _TANH),
    "gelu": (1.59565835, 7.29314707e-2, -2.45970096e-4, -6.19020898e-5, 2.28153707e-6),  # a fit, good to 4e-6
}
"""The coefficients of each activation's p, from the constant term up."""


def read_activation(config: Config, key: str, default: str) -> Activation:
    return NAMES[config.option(key, default, NAMES)]
