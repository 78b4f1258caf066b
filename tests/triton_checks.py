"""What `test_kernels.py` runs in a process of its own, as Triton reads TRITON_INTERPRET when it is imported."""

import re
import subprocess
import sys
import tempfile
import warnings
from itertools import product

import torch
import triton
from test_kernels import OWNERS, inputs
from triton.backends.compiler import GPUTarget

from folq.backends.kernels import gpu
from folq.backends.kernels.distance import _GpuPairs
from folq.backends.registry import backend_class

H100 = GPUTarget("cuda", 90, 32)


def interpret(distance, listed):
    for sizes in [(1, 1, 1), (9, 19, 37)]:
        queries, table, chosen = inputs(distance, *sizes, listed)
        fused = _GpuPairs.apply(distance, queries, table, chosen)
        upstream = torch.randn(fused.shape, generator=torch.Generator().manual_seed(0)).clamp(min=-0.5) + 0.5
        ours, plain = (
            (result, *torch.autograd.grad(result, (queries, table), upstream))
            for result in (fused, distance.plain(queries[:, None], table[chosen] if listed else table))
        )
        torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)


def assemble(distance, listed):
    """Each launch is compiled for an H100, which needs no GPU, and must keep its tile in registers."""

    def compiling(kernel):
        def run(*arguments, grid, warmup, enable_fp_fusion, **constants):
            given = dict(zip(kernel.arg_names, arguments, strict=False)) | constants
            given = {name: given[name] for name in kernel.arg_names}
            fixed = {p.name: given[p.name] for p in kernel.params if p.is_constexpr or given[p.name] is None}
            kinds = {
                name: "constexpr" if name in fixed else triton.runtime.jit.mangle_type(given[name]) for name in given
            }
            aligned = {(i,): [["tt.divisibility", 16]] for i, value in enumerate(arguments) if torch.is_tensor(value)}
            source = triton.compiler.ASTSource(kernel, kinds, fixed, aligned)
            with tempfile.NamedTemporaryFile() as file:
                file.write(triton.compile(source, H100, {"enable_fp_fusion": enable_fp_fusion}).asm["cubin"])
                file.flush()
                usage = subprocess.check_output(
                    [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
                )
            print(distance.term.__name__, kernel.__name__, listed, re.search(r"REG:\d+ STACK:\d+", usage)[0])
            assert "STACK:0 " in usage

        return run

    for kernel in (gpu.forward_kernel, gpu.backward_kernel):
        kernel.run = compiling(kernel)
    queries, table, chosen = inputs(distance, 9, 19, 800, listed)
    _GpuPairs.apply(distance, queries, table, chosen).sum().backward()


if __name__ == "__main__":
    warnings.simplefilter("error", UserWarning)  # As of a fallback, which would hide a broken kernel.
    for name, listed in product(OWNERS, [False, True]):
        {"interpret": interpret, "assemble": assemble}[sys.argv[1]](backend_class(name).distance, listed)
