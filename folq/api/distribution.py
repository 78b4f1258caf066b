"""`folq.distributed`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from folq.backends.devices.process_group import joined


@contextmanager
def distributed() -> Iterator[bool]:
    """Within it, the processes of a torchrun share each `train` and `evaluate`, which all of them must call alike.

    It gives whether this is the main process, the one that writes files. Without torchrun it changes nothing.
    """
    group = sys.modules.get("torch.distributed")
    if "TORCHELASTIC_RUN_ID" not in os.environ and not (group and group.is_available() and group.is_initialized()):
        yield True
        return

    with joined() as processes:
        yield processes.is_main
