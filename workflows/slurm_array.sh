#!/usr/bin/env bash
# Splits a batch across a SLURM job array. The arguments are those of `wsiseg run`:
#
#     sbatch --array=1-20 workflows/slurm_array.sh /data/slides -o /data/results
#
# Submit the whole array again to carry on after a walltime: finished slides and tiles are skipped.
#SBATCH --job-name=wsiseg
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
set -euo pipefail

: "${SLURM_ARRAY_TASK_ID:?Submit this script with sbatch --array=1-N}"
if ((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != SLURM_ARRAY_TASK_COUNT)); then
    echo "The array has gaps, so some slides would be left out. Use --array=1-N." >&2
    exit 2
fi
exec wsiseg run --shard "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))/$SLURM_ARRAY_TASK_COUNT" "$@"
