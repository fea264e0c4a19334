#!/bin/bash
#SBATCH --job-name=gradyn
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --time=00:30:00
#
# Compiles a model once and then starts the ranks, which need no compiler and no shared cache.
#   sbatch examples/lammps/job.slurm examples/silicon.onnx examples/lammps/in.silicon
#   sbatch --gpus-per-node=4 examples/lammps/job.slurm examples/silicon.onnx examples/lammps/in.silicon cuda
# gradyn and lmp must be on the PATH, and LAMMPS_PLUGIN_PATH must name the folder of gradynplugin.so.
set -euo pipefail
model=$1
input=$2
device=${3:-cpu}

# On a compute node, because the code is made for the processor or the GPU that it finds.
compiled=model-$SLURM_JOB_ID.gradyn
srun --nodes=1 --ntasks=1 gradyn compile "$model" --device "$device" -o "$compiled"

srun lmp -in "$input" -var model "$compiled" -var device "$device"
