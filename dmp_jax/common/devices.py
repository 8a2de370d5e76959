"""Process-wide set-up: the compilation cache, and what the device in use is and can do."""

import math
import os
import sys
from pathlib import Path

import jax
import jax.extend
from jax.experimental.compilation_cache import compilation_cache


def use_compilation_cache() -> None:
    """Turns on JAX's persistent cache in the user's cache folder, unless one is already set."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        compilation_cache.set_cache_dir(str(Path(home, "dmp-jax", "xla")))
        # JAX keeps only what took a second, but a start adds up several shorter compilations.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        compilation_cache.reset_cache()  # JAX may have settled on having none.


def split_cpu(batch: int) -> None:
    """Makes a device of each core, as far as `batch` divides, if a CPU is the only device.

    XLA spreads one training step poorly over cores. `JAX_NUM_CPU_DEVICES` takes precedence.
    Call this before making any array.
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = math.gcd(batch, cores)
    if count == 1 or jax.config.values["jax_num_cpu_devices"] > 0:
        return
    if jax.default_backend() == "cpu" and jax.device_count() == 1:
        jax.extend.backend.clear_backends()
        jax.config.update("jax_num_cpu_devices", count)
        # With a device on every core, threads within a device only get in the way.
        os.environ.setdefault("PJRT_NPROC", "1" if count == cores else str(cores))


def _has_bfloat16() -> bool:
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        cpu = Path("/proc/cpuinfo")
        return cpu.exists() and "bf16" in cpu.read_text()
    # NVIDIA's GPUs have it from compute capability 8, which a T4 or V100 is below.
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return not major.isdecimal() or int(major) >= 8


def product_dtype(wanted: str) -> str:
    """`wanted`, or for "auto" the faster type: bfloat16 where the device has units for it."""
    if wanted != "auto":
        return wanted
    return "bfloat16" if _has_bfloat16() else "float32"


def device_name() -> str:
    """For example "cpu" or "gpu (NVIDIA H100)"."""
    device = jax.local_devices()[0]
    same = device.device_kind.lower() == device.platform
    return device.platform if same else f"{device.platform} ({device.device_kind})"
