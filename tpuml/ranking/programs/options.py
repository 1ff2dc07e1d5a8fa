"""XLA's own options that can change a program's speed. None of them loosens arithmetic."""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np


class Option(NamedTuple):
    values: tuple[Any, ...]
    """Besides XLA's default."""
    needs: tuple[str, ...] = ()
    """It matters only to a program with one of these opcodes, if any are given."""


_PRODUCTS = ("dot", "convolution")
_YNN_PRODUCTS = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
OPTIONS = {
    "cpu": {
        "xla_cpu_scheduler_type": Option(("CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",)),
        "xla_cpu_experimental_ynn_fusion_type": Option((_YNN_PRODUCTS, ""), ("reduce", *_PRODUCTS)),
        "xla_cpu_prefer_vector_width": Option((512,)),
        "xla_cpu_use_fusion_emitters": Option((False,)),
        "xla_cpu_copy_insertion_use_region_analysis": Option((True,), ("while", "conditional")),
    },
    "gpu": {
        "xla_gpu_graph_min_graph_size": Option((1,)),
        "xla_gpu_enable_triton_gemm": Option((False,), ("dot",)),
        "xla_gpu_enable_cublaslt": Option((True,), ("dot",)),
        "xla_gpu_enable_latency_hiding_scheduler": Option((True,)),
        "xla_gpu_enable_while_loop_double_buffering": Option((True,), ("while",)),
    },
    "tpu": {
        "xla_tpu_scoped_vmem_limit_kib": Option((32768, 65536, 98304)),
        "xla_tpu_enable_latency_hiding_scheduler": Option((True, False)),
        "xla_tpu_rwb_fusion": Option((False,), ("reduce",)),
    },
}
"""By back end, the likeliest to help first."""


def offered(opcodes: Collection[str]) -> dict[str, list[Any]]:
    """The values that this back end's XLA takes, for a program with these opcodes."""
    found = {
        name: [value for value in own.values if is_known(name, value)]
        for name, own in OPTIONS.get(jax.default_backend(), {}).items()
        if not own.needs or set(own.needs) & set(opcodes)
    }
    return {name: values for name, values in found.items() if values}


def is_listed(name: str, value: Any) -> bool:
    return any(name in own and value in own[name].values for own in OPTIONS.values())


@cache
def is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda x: x).lower(np.float32(0)).compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
