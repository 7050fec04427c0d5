"""Classical kernels, one in each module.

To add a kernel, add a module that sets `KERNEL` to an instance of a `Kernel` subclass. The module's
name is then a value of `kernel=` and `--kernel`, unless it starts with an underscore.

scikit-learn has these kernels too, but importing it would delay every map by most of a second.
"""

from importlib import import_module

from aml.core.registry import CLASSICAL_KERNEL_NAMES
from aml.kernels.base import Kernel
from aml.kernels.classical._linear import Linear
from aml.kernels.classical.cosine import Cosine
from aml.kernels.classical.rbf import RBF

__all__ = ["CLASSICAL_KERNELS", "RBF", "Cosine", "Linear"]

CLASSICAL_KERNELS: dict[str, Kernel] = {
    name: import_module(f"{__name__}.{name}").KERNEL for name in CLASSICAL_KERNEL_NAMES
}
