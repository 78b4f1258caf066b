"""Faster ways to compute that some machines cannot run. Each has a plain way, which gives the same results."""

import os
import warnings

from attrs import define

from folq.errors import check_choice


@define
class FastPath:
    """It is on until it fails, unless the environment sets `variable` to 0."""

    name: str
    variable: str
    has_failed: bool = False

    @property
    def is_on(self) -> bool:
        setting = os.environ.get(self.variable) or "1"
        check_choice(f"value of {self.variable}", setting, ("0", "1"))
        return setting == "1" and not self.has_failed

    def give_up(self, error: Exception) -> None:
        self.has_failed = True
        advice = f"Going on without them, which is slower. Set {self.variable}=0 to skip the attempt."
        warnings.warn(f"cannot use {self.name} ({summary(error)}). {advice}", stacklevel=1)


def summary(error: BaseException) -> str:
    """One line. CUDA's and Triton's messages run to many."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"
