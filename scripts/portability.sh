#!/bin/bash
# Checks that the workspace compiles for Windows, macOS and aarch64 Linux, and tests the NEON code under qemu.
#
#   scripts/portability.sh [LIBRARY]
#
# Cargo builds each standard library from the `library` folder of rust-src, which is by default the toolchain's own.
# It also takes Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# = 0 ] || export __CARGO_TESTS_ONLY_SRC_ROOT=$1

# Build scripts notice this variable, so a folder of its own spares the other builds a second round.
export RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/tmp/portability
export CARGO_UNSTABLE_BUILD_STD=std,panic_unwind CARGO_BUILD_WARNINGS=deny CARGO_UNSTABLE_WARNINGS=true
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu'

cargo check --locked --workspace --all-targets --features opforge/cuda,opforge/dlpack \
    --target x86_64-pc-windows-msvc --target aarch64-apple-darwin --target aarch64-unknown-linux-gnu

# The gallery's loops are vectorised from level 2 on. Its generated checks pass too, but take five minutes here.
cargo test --locked --target aarch64-unknown-linux-gnu --config profile.dev.package.fused.opt-level=2 \
    -p opforge-kernels -p fused --lib --test compositions -- --skip generated_checks
