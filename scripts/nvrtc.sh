#!/bin/bash
# Compiles opforge's kernels with the real NVRTC. It needs no GPU.
#
#   scripts/nvrtc.sh          every op in f32 for sm_80, and a sample of the other dtypes for sm_90
#   scripts/nvrtc.sh full     every op in every dtype, with 32-bit and 64-bit positions, for both
#
# NVRTC comes from the library path, or from `pip install nvidia-cuda-nvrtc` in $PYTHON.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/cuda-libraries.sh
cargo test --features cuda --test cuda -- --ignored --nocapture --exact "nvrtc::${1:-sample}"
