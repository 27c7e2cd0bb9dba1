"""Compile the few CPU kernels a dense Llama/Qwen model needs, from vLLM's own sdist.

Usage: VENV/bin/python build_cpu_kernels.py UNPACKED_SDIST OUT.so
The kernel sources are unmodified. Left out: oneDNN (vLLM then uses F.linear), MoE,
Mamba, quantisation, AMX, tensor parallelism and NUMA binding. For tests only.
"""

import re
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch.utils.cpp_extension import include_paths, library_paths

csrc, out = Path(sys.argv[1]).resolve() / "csrc", sys.argv[2]
cpu = csrc / "cpu"
SOURCES = [
    "cpu_attn",
    "activation",
    "layernorm",
    "pos_encoding",
    "sampling_kernels",
    "utils",
    "cpu_isa",
    "slim_bindings",
]
OPS = set(
    """silu_and_mul gelu_and_mul gelu_tanh_and_mul gelu_tanh gelu_new gelu_fast gelu_quick
rms_norm fused_add_rms_norm rotary_embedding cpu_attn_has_isa get_scheduler_metadata
cpu_attn_reshape_and_cache cpu_attention_with_kv_cache compute_slot_mapping_kernel_impl
init_cpu_memory_env fused_gumbel_argmax greedy_argmax""".split()
)

# vLLM's own dispatch generator, for fewer head sizes.
sys.path.insert(0, str(cpu))
import generate_cpu_attn_dispatch as gen  # noqa: E402

gen.HEAD_DIMS_32, gen.HEAD_DIMS_16 = [32, 64, 128], []
gen.main()

# vLLM's own op registrations, filtered to OPS.
head, body = (cpu / "torch_bindings.cpp").read_text().split("TORCH_LIBRARY_EXPAND(")
kept = [m[0] for m in re.finditer(r'ops\.(?:def|impl)\(\s*"(\w+).*?\);', body, re.S) if m[1] in OPS]
(cpu / "slim_bindings.cpp").write_text(
    head
    + "TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {\n"
    + "\n".join(kept)
    + "\n}\nREGISTER_EXTENSION(TORCH_EXTENSION_NAME)\n"
)

FLAGS = [
    "-std=c++20",
    "-O2",
    "-DNDEBUG",
    "-fPIC",
    "-fopenmp",
    "-mavx2",
    "-mf16c",
    "-w",
    "-DVLLM_CPU_EXTENSION",
    "-DVLLM_NUMA_DISABLED",
    "-DTORCH_EXTENSION_NAME=_C",
    "-DPy_LIMITED_API=3",
    *(f"-I{p}" for p in [csrc, sysconfig.get_path("include"), *include_paths()]),
]


def compile_one(name):
    start = time.time()
    subprocess.run(["g++", *FLAGS, "-c", cpu / f"{name}.cpp", "-o", cpu / f"{name}.o"], check=True)
    print(f"{name}: {time.time() - start:.0f}s", flush=True)
    return cpu / f"{name}.o"


with ThreadPoolExecutor(2) as pool:
    objects = list(pool.map(compile_one, SOURCES))
subprocess.run(
    [
        "g++",
        "-shared",
        "-fopenmp",
        "-s",
        *objects,
        "-o",
        out,
        *(f"-L{p}" for p in library_paths()),
        "-ltorch",
        "-ltorch_cpu",
        "-lc10",
    ],
    check=True,
)
