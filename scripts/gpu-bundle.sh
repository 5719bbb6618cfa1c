#!/bin/bash
# Writes a folder that checks the CUDA backend on a machine with no Rust and no network. `DIR/run --help` says how.
#
#   scripts/gpu-bundle.sh DIR
#
# PROFILE=dev reuses the build of the tests, which suits everything but the timings.
set -euo pipefail
limit_mib=40

fail() {
    echo "$*" >&2
    exit 1
}

[[ $# = 1 && $1 != -* ]] || fail "usage: $0 DIR"
mkdir -p "$1"
bundle=$(cd "$1" && pwd)
[ -e "$bundle/stand_in/build" ] || [ -z "$(ls -A "$bundle")" ] || fail "$1 is neither empty nor an earlier bundle"
cd "$(dirname "$0")/.."

messages=$(cargo build --locked --profile "${PROFILE:-release}" --workspace \
    --features gpt2/cuda,llama/cuda,opforge-cli/cuda,opforge/dlpack \
    --bin opforge --bin gpt2 --test cuda --test eval --test command --bench gpu --message-format json-render-diagnostics)
mkdir -p "$bundle/bin" "$bundle/stand_in"
while read -r program; do
    name=${program##*/}
    strip -o "$bundle/bin/${name%-*}" "$program"
done < <(sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' <<<"$messages")
CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false MATURIN_PEP517_ARGS="--profile ${PROFILE:-release}" \
    "${PYTHON:-python3}" -m pip install --quiet --no-deps --no-compile --target "$bundle/python" \
    "$(scripts/torch-package.sh "$bundle/bin/opforge")"
strip "$bundle"/python/gallery/*.so
cp hosts/torch/tests/{cases,test_behaviour,test_every_op}.py "$bundle/python"
tar -cJf "$bundle/programs.tar.xz" -C "$bundle" --remove-files bin python
cp tests/cuda/stand_in/{build,*.h,*.cpp} "$bundle/stand_in"
cp benches/gpu.py scripts/cuda-libraries.sh "$bundle"
cp scripts/gpu-run.sh "$bundle/run"
git describe --always --dirty >"$bundle/commit" || true

size_mib=$(du -sm "$bundle" | cut -f1)
[ "$size_mib" -le $limit_mib ] || fail "the bundle takes $size_mib MiB, over its limit of $limit_mib"
echo "$bundle: $size_mib MiB"
