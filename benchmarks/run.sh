#!/usr/bin/env bash
# Every check that depends on the hardware, on whichever device JAX finds. Each stage resumes.
#   VIDEOS=unlabeled/ DAVIS=DAVIS/ OUT=results/ benchmarks/run.sh [tests] [speed] [train] [decoder] [refiner] [score] [i3d]
# SPEED, TRAIN, ADAPTER, DECODER, REFINER and SWEEP replace the flags of speed.py, the four training
# runs and the I3D sweep. SPLIT names the DAVIS split to score.
set -euo pipefail
here=$(dirname "$0")
: "${OUT:?name a folder for the results}"
[[ $# -gt 0 ]] || set -- tests speed train decoder refiner score i3d

for stage; do
  case $stage in
    tests)
      python -m pytest -q "$here"/../tests/{core,encoders,tracking} ;;
    speed)
      # shellcheck disable=SC2086
      python "$here/speed.py" ${SPEED:-} ;;
    train)
      python -m dmp_jax build video_folder --source "${VIDEOS:?}" --data_dir "$OUT/data"
      # shellcheck disable=SC2086
      python -m dmp_jax train --dataset video_folder --data_dir "$OUT/data" --workdir "$OUT/run" \
        ${TRAIN:---steps=20000 --batch=32 --crop=256} ;;
    decoder)
      job=(python -m dmp_jax train --dataset video_folder --data_dir "$OUT/data" --weights "$OUT/run")
      # shellcheck disable=SC2086
      "${job[@]}" --flagfile "$here/../launch/adapter.flags" --workdir "$OUT/adapter" ${ADAPTER:-}
      # shellcheck disable=SC2086
      "${job[@]}" --flagfile "$here/../launch/decoder.flags" --workdir "$OUT/decoder" \
        --adapter "$OUT/adapter" ${DECODER:---steps=30000 --batch=16 --clips=8000} ;;
    refiner)
      # shellcheck disable=SC2086
      python -m dmp_jax train --flagfile "$here/../launch/refiner.flags" --dataset video_folder \
        --data_dir "$OUT/data" --workdir "$OUT/refiner" ${REFINER:---steps=60000 --batch=32 --clips=20000} ;;
    score)
      for preset in fast accurate; do
        [[ -e $OUT/$preset/config.json ]] || python -m dmp_jax evaluate davis --root "${DAVIS:?}" \
          --split "${SPLIT:-val}" --preset $preset --weights "$OUT/run" --adapter "$OUT/adapter" \
          --decoder "$OUT/decoder" --out "$OUT/$preset" --overwrite
      done ;;
    i3d)
      # shellcheck disable=SC2086
      python -m pathtracker_jax sweep --workdir "$OUT/sweep" \
        ${SWEEP:---tables=1 --learning_rates=3e-4 --weight_decays=4e-5 --epochs=30}
      python -m pathtracker_jax report "$OUT/sweep" --out "$OUT/report" --overwrite ;;
    *)
      echo "run.sh: unknown stage $stage" >&2
      exit 2 ;;
  esac
done
