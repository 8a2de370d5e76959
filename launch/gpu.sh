#!/usr/bin/env bash
# Runs a command on this machine's GPUs, and refuses to fall back to the CPU.
#   launch/gpu.sh [--gpus 0,1] [--dry_run] dmp train --videos DIR --workdir DIR
set -euo pipefail

dry_run=
while [[ ${1-} == --* ]]; do
  case $1 in
    --gpus) export CUDA_VISIBLE_DEVICES=${2?--gpus needs a list such as 0,1}; shift 2 ;;
    --dry_run) dry_run=1; shift ;;
    *) set -- ;;
  esac
done
if [[ $# -eq 0 ]]; then
  echo "usage: launch/gpu.sh [--gpus 0,1] [--dry_run] COMMAND..." >&2
  exit 2
fi
if [[ $dry_run ]]; then
  printf '%q ' ${CUDA_VISIBLE_DEVICES+"CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"} "$@"
  echo
  exit
fi
if ! python -c 'import jax; jax.devices("gpu")' 2>/dev/null; then
  echo 'gpu.sh: JAX sees no GPU; check the driver, and run pip install ".[cuda]"' >&2
  exit 1
fi
exec "$@"
