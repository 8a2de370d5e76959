"""Flags that join the hosts of a TPU pod or a GPU cluster into one run."""

import sys

from absl import flags

from dmp_jax.common.commands.dispatch import require
from dmp_jax.common.errors import InputError, first_line

STOPPED = 75  # EX_TEMPFAIL: the run saved and stopped early, and the same command resumes it.


def define(values: flags.FlagValues) -> None:
    """`--distributed`, and the three flags that describe a cluster by hand."""
    flags.DEFINE_bool(
        "distributed", False, "Join the other hosts of a TPU pod or Slurm job.", flag_values=values
    )
    flags.DEFINE_string(
        "coordinator", None, "On any other cluster, ADDRESS:PORT of process 0.", flag_values=values
    )
    flags.DEFINE_integer(
        "processes", None, "With --coordinator, the number of processes.", 1, flag_values=values
    )
    flags.DEFINE_integer(
        "process",
        None,
        "With --coordinator, the number of this one, from 0.",
        0,
        flag_values=values,
    )


def join(values: flags.FlagValues, batch: int = 1) -> None:
    """Connects to the other hosts, if there are any, and names the devices.

    On a single host with no accelerator, the cores share a `batch`.
    """
    import jax

    from dmp_jax.common import devices, gpus

    if values.coordinator:
        require(values, "processes", "process")
        jax.distributed.initialize(
            values.coordinator,
            values.processes,
            values.process,
            cluster_detection_method="deactivate",
            coordinator_bind_address=values.coordinator,  # JAX would listen on every interface.
        )
    elif values.distributed:
        try:
            jax.distributed.initialize()
        except (ValueError, RuntimeError) as error:
            raise InputError(f"--distributed found no cluster: {first_line(error)}") from error
    if values.coordinator or values.distributed:
        gpus.take_share()
    else:
        devices.split_cpu(batch)
    if jax.process_count() > 1 and jax.default_backend() == "gpu":
        # The processes tune kernels together, but only the first writes the cache. On resuming, it
        # would load its program while the others waited for its share of the tuning.
        jax.config.update("jax_enable_compilation_cache", False)
    devices.use_compilation_cache()
    role = f", as process {jax.process_index()}" * (jax.process_count() > 1)
    print(f"Training on {jax.device_count()} x {devices.device_name()}{role}.", file=sys.stderr)


def stopped(step: int, steps: int) -> int:
    """Says that a run ended early, and gives its exit status."""
    print(f"Saved and stopped at step {step} of {steps}. The same command resumes.")
    return STOPPED
