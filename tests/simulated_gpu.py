"""A stand-in for CUDA that computes on the CPU and keeps CUDA's rules.

Tensors on it cannot meet others, or become arrays. It counts each time that the host would wait, and its graphs
replay the operations that they recorded, on the same memory, with no Python in between.
"""

import secrets
import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch._dynamo  # Dispatch modes import it, which fails once `Generator` is replaced.
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from folq.backends.kernels import distance
from folq.training import optimisers

CUDA, CPU, aten = torch.device("cuda"), torch.device("cpu"), torch.ops.aten
READ_BY_THE_HOST = {aten._local_scalar_dense, aten.nonzero, aten._unique2, aten.unique_consecutive, aten.equal}
INDEXING = {aten.index, aten.index_put_, aten.index_put}
FILLS = {aten.index_fill_, aten.masked_fill_}
"""torch's shortcuts for `x[index] = number`. It takes them only if both are on one device, as here they always are.
On a real GPU, an index on the CPU goes to `index_put_`, which allows it."""


def is_placed(tensor):
    return not tensor.is_mkldnn and getattr(tensor.untyped_storage(), "placed", False)


def tensors_in(*values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def placed(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().placed = True
    return result


class Gpu:
    def __init__(self):
        self.waits = self.replays = self.launches = self.bf16_products = 0
        self.recording = None
        self.warns = self.trusting = self.assigning = False
        self.generator = torch.Generator().manual_seed(secrets.randbits(32))

    def wait(self):
        assert self.recording is None, "a CUDA graph cannot wait for the device"
        self.waits += 1
        if self.warns:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)

    def trusted(self, function):
        """For torch's own code, which knows where its tensors really are."""

        def run(*arguments, **options):
            before, self.trusting = self.trusting, True
            try:
                return function(*arguments, **options)
            finally:
                self.trusting = before

        return run

    @contextmanager
    def record(self, graph, *_, **__):
        self.recording = graph
        try:
            yield
        finally:
            self.recording = None
            with torch.no_grad(), _disable_current_modes():
                for tensor, before in reversed(graph.overwritten):
                    tensor.copy_(before)


class Graph:
    def __init__(self, gpu):
        self.gpu, self.calls, self.overwritten = gpu, [], []

    def reset(self):
        self.calls = None

    def replay(self):
        self.gpu.replays += 1
        with torch.no_grad(), _disable_current_modes(), torch._C.DisableTorchFunction():
            for function, arguments, options, outputs in self.calls:
                for output, fresh in zip(outputs, tensors_in(function(*arguments, **options)), strict=True):
                    output.copy_(fresh)


class Operations(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        with torch._C.DisableTorchFunction():
            return self.run(function, arguments, options or {})

    def run(self, function, arguments, options):
        gpu, kind, inputs = self.gpu, function.overloadpacket, tensors_in(arguments, options)
        is_here, strays = any(map(is_placed, inputs)), [t for t in inputs if t.dim() and not is_placed(t)]
        if is_here and not gpu.trusting:
            indices = tensors_in(arguments[1]) if kind in INDEXING else []
            if gpu.assigning and kind in FILLS:
                indices = inputs[1:]
            if kind is aten.copy_ and strays:
                gpu.wait()
                return function(*arguments, **options)
            assert all(any(stray is index for index in indices) for stray in strays), f"{function} mixes devices"
            assert not indices or is_placed(arguments[0]), "a tensor on the CPU has an index that is not"
            has_own_size = function is aten.repeat_interleave.Tensor and "output_size" not in options
            if kind in READ_BY_THE_HOST or strays or has_own_size or any(i.dtype == torch.bool for i in indices):
                gpu.wait()
        if is_here and kind is aten.bernoulli_:
            options = options | {"generator": gpu.generator}
        if is_here and kind is aten.addmm and arguments[1].dtype == torch.bfloat16:
            gpu.bf16_products += 1
        graph = None if function.is_view or torch.Tag.inplace_view in function.tags else gpu.recording
        if graph:
            given = dict(zip((a.name for a in function._schema.arguments), arguments, strict=False)) | options
            written = [given.get(a.name) for a in function._schema.arguments if a.alias_info and a.alias_info.is_write]
            graph.overwritten += [(tensor.detach(), tensor.clone()) for tensor in tensors_in(written)]
        result = function(*arguments, **options)
        if graph:
            kept = tree_map_only(Tensor, Tensor.detach, (arguments, options, tensors_in(result)))
            graph.calls.append((function, *kept))
        return placed(result) if is_here or gpu.trusting else result


class Surface(TorchFunctionMode):
    """What Python sees of the device."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, _, arguments=(), options=None):
        gpu, options, name = self.gpu, dict(options or {}), getattr(function, "__name__", "")
        is_here = bool(arguments) and isinstance(arguments[0], Tensor) and is_placed(arguments[0])
        if gpu.trusting:
            return function(*arguments, **options)
        if name == "backward" and is_here:
            return gpu.trusted(function)(*arguments, **options)
        if name == "__get__" and is_here:
            lies = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            return lies[key] if (key := function.__self__.__name__) in lies else function(*arguments)
        assert not (is_here and name in ("numpy", "__array__")), "a tensor on the GPU cannot become an array"
        if name == "__setitem__":
            with patch.object(gpu, "assigning", True):
                return function(*arguments)
        if name == "pin_memory":
            return arguments[0]
        if name in ("to", "cpu"):
            device, dtype, non_blocking, _ = torch._C._nn._parse_to(
                *(arguments[1:] if name == "to" else [CPU]), **{k: v for k, v in options.items() if k != "copy"}
            )
            if device is None or (device.type == "cuda") == is_here:
                return arguments[0].to(dtype or arguments[0].dtype, copy=options.get("copy", False))
            return self.moved(arguments[0], device, non_blocking).to(dtype or arguments[0].dtype)
        if is_here and name in ("tolist", "new_tensor"):
            gpu.wait()
        if torch.device(options.get("device") or CPU).type == "cuda":
            options["device"] = CPU
            if name in ("tensor", "as_tensor") and not is_here:
                return self.moved(function(*arguments, **options), CUDA)
            return placed(function(*arguments, **options))
        return function(*arguments, **options)

    def moved(self, tensor, device, non_blocking=False):
        if not non_blocking:
            self.gpu.wait()
        with _disable_current_modes():
            return placed(tensor.clone()) if device.type == "cuda" else tensor.clone()


class Kernel:
    """It takes a Triton kernel's launches, and computes by the definition. `triton_checks.py` runs the real ones."""

    def __init__(self, gpu, compute):
        self.gpu, self.compute = gpu, compute

    def __getitem__(self, grid):
        return self.launch

    def launch(self, queries, entities, chosen, *rest, formula, enable_fp_fusion, **_):
        assert all(
            is_placed(tensor) and tensor.is_contiguous() for tensor in tensors_in(queries, entities, chosen, rest)
        )
        assert queries.dtype == entities.dtype == torch.float32
        self.gpu.launches += 1
        if chosen is None:
            chosen = placed(torch.arange(len(entities))).expand(len(queries), -1)
        self.compute(formula, queries[:, None].unbind(2), entities[chosen].unbind(2), chosen, *rest)


def forward(term, query, entity, chosen, out, *_):
    out.copy_(term(query, entity).sum(2))


def backward(slopes, query, entity, chosen, upstream, query_grad, entity_grad, _):
    to_query, to_entity = (torch.stack(side, 2) for side in slopes(query, entity, upstream[..., None]))
    query_grad.copy_(to_query.sum(1))
    entity_grad.index_add_(0, chosen.flatten(), to_entity.flatten(0, 1))


def simulated_triton(gpu):
    kernels = {"forward_kernel": Kernel(gpu, forward), "backward_kernel": Kernel(gpu, backward)}
    return patch.multiple("folq.backends.kernels.gpu", _translated=lambda formula: formula, **kernels)


@contextmanager
def simulated_gpu(modern=False):
    """A `modern` card has bf16, and Triton's kernels."""
    gpu, stream = Gpu(), SimpleNamespace(wait_stream=lambda _: None)
    generator, autocast = torch.Generator, torch.autocast
    cuda = {
        "get_device_capability": lambda _: (9, 0) if modern else (7, 0),
        "get_device_properties": lambda _: SimpleNamespace(uuid="the only one"),
        "get_rng_state": lambda _: gpu.generator.get_state(),
        "set_rng_state": lambda state, _: gpu.generator.set_state(state),
        "is_current_stream_capturing": lambda: gpu.recording is not None,
        "device": nullcontext,
        "stream": nullcontext,
        "Stream": lambda: stream,
        "current_stream": lambda: stream,
        "graph_pool_handle": lambda: None,
        "get_sync_debug_mode": lambda: "default",
        "set_sync_debug_mode": lambda mode: setattr(gpu, "warns", mode == "warn"),
        "CUDAGraph": lambda: Graph(gpu),
        "graph": gpu.record,
    }
    with ExitStack() as stack:
        if modern:
            stack.enter_context(simulated_triton(gpu))
        stack.enter_context(patch.object(distance.TRITON, "has_failed", False))
        stack.enter_context(patch.object(torch, "autocast", lambda _, *given, **more: autocast("cpu", *given, **more)))
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch.object(torch, "Generator", lambda _=None: generator()))
        stack.enter_context(patch.object(distance, "checkpoint", lambda function, *given, **_: function(*given)))
        stack.enter_context(patch.object(optimisers, "adam", gpu.trusted(optimisers.adam)))
        stack.enter_context(Surface(gpu))
        stack.enter_context(Operations(gpu))
        yield gpu
