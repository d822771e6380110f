"""The losses as `nn.functional` offers them: with `size_average=` and `reduce=` too."""

from minidl.compat.keywords import with_old_reduction
from minidl.ops.losses import binary, regression
from minidl.ops.losses import cross_entropy as classes

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "kl_div",
    "l1_loss", "mse_loss", "nll_loss", "smooth_l1_loss",
]  # fmt: skip

binary_cross_entropy = with_old_reduction(binary.binary_cross_entropy)
binary_cross_entropy_with_logits = with_old_reduction(binary.binary_cross_entropy_with_logits)
cross_entropy = with_old_reduction(classes.cross_entropy)
kl_div = with_old_reduction(classes.kl_div)
nll_loss = with_old_reduction(classes.nll_loss)
l1_loss = with_old_reduction(regression.l1_loss)
mse_loss = with_old_reduction(regression.mse_loss)
smooth_l1_loss = with_old_reduction(regression.smooth_l1_loss)

for _name in __all__:
    globals()[_name].__module__ = __name__  # so that pickle finds this one, not the one inside
