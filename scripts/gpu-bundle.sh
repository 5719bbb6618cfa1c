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

messages=$(cargo build --locked --profile "${PROFILE:-release}" --workspace --features gpt2/cuda,llama/cuda,opforge-cli/cuda \
    --bin opforge --bin gpt2 --test cuda --test eval --test command --bench gpu --message-format json-render-diagnostics)
mkdir -p "$bundle/bin" "$bundle/stand_in"
while read -r program; do
    name=${program##*/}
    strip -o "$bundle/bin/${name%-*}" "$program"
done < <(sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' <<<"$messages")
tar -czf "$bundle/bin.tar.gz" -C "$bundle" --remove-files bin
cp tests/cuda/stand_in/{build,*.h,*.cpp} "$bundle/stand_in"
cp benches/gpu.py scripts/cuda-libraries.sh "$bundle"
cp scripts/gpu-run.sh "$bundle/run"
git describe --always --dirty >"$bundle/commit" || true

size_mib=$(du -sm "$bundle" | cut -f1)
[ "$size_mib" -le $limit_mib ] || fail "the bundle takes $size_mib MiB, over its limit of $limit_mib"
echo "$bundle: $size_mib MiB"
