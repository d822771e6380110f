"""Probability distributions whose parameters are tensors, so that they can be learned.

A gradient can get past a random draw in two ways. `rsample` writes the draw as a smooth function
of the parameters and of noise, as a VAE does. Where the draw is a choice, REINFORCE instead
follows the gradient of its `log_prob`, times the reward.
"""

from minidl.distributions.bernoulli import Bernoulli
from minidl.distributions.categorical import Categorical
from minidl.distributions.distribution import Distribution
from minidl.distributions.kl import kl_divergence, register_kl
from minidl.distributions.normal import Normal
from minidl.distributions.uniform import Uniform

__all__ = [
    "Bernoulli", "Categorical", "Distribution", "Normal", "Uniform", "kl_divergence", "register_kl",
]  # fmt: skip
