#!/bin/bash
# On a machine with an NVIDIA GPU: runs the CUDA tests on it, then times the generated kernels against PyTorch.
# $PYTHON needs torch. Arguments go to benches/gpu.py.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/cuda-libraries.sh
OPFORGE_TEST_GPU=1 cargo test --features cuda --test cuda -- --test-threads 1
OPFORGE_TEST_GPU=1 cargo test -p gpt2 --features cuda --test command cuda
"${PYTHON:-python3}" benches/gpu.py "$@"
