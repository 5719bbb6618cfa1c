#!/bin/bash
# The `run` of the folder that scripts/gpu-bundle.sh writes.
set -uo pipefail

# Each step, its limit in seconds on a GPU, and whether the stand-in can run it. The limits add up to under ten minutes.
steps="
tests        95 yes ops, gradients, errors, memory, optimizers and pipelines, against the CPU
fixtures     60 yes results and two derivatives, against those of PyTorch
large        30 yes a tensor of over 2^31 elements, which needs 9 GiB
vocabulary   35 yes rows of 50,257
gpt2         60 yes whole training steps in f32 and bf16, against the CPU
pytorch      80 no  the gallery's ops as custom ops of PyTorch, on its tensors and streams
sanitizer    50 no  a sample of the tests under compute-sanitizer
timings      70 no  opforge beside PyTorch and a plain copy
compiled    100 no  opforge beside torch.compile"

usage() {
    echo "usage: run [--stand-in] LOGS [STEP...]"
    echo "Checks opforge on this machine's GPU, and writes a log for each step in the folder LOGS."
    echo "With --stand-in, it runs small cases on the CPU instead, which needs g++. \$PYTHON names the one with PyTorch."
    sed -E 's/^(\S+ +)([0-9]+) (yes|no ) /  \1\2 s  /' <<<"$steps"
    exit "$1"
}

SKIPPED=77

# A filter that matches nothing must not pass. Uncaptured, a failure's message survives a time limit.
passes() {
    "$@" --nocapture 2>&1 | tee "$scratch/output" && grep -q '^test result: ok. [1-9]' "$scratch/output"
}

step_tests() { passes "$scratch/bin/cuda" --skip large::; }
step_fixtures() { passes "$scratch/bin/eval" cuda_; }
step_large() { passes "$scratch/bin/cuda" large::over_; }
step_vocabulary() { passes "$scratch/bin/cuda" large::rows_; }
step_gpt2() { passes "$scratch/bin/command" cuda::; }

step_pytorch() { OPFORGE_TEST_DEVICE=cuda "$PYTHON" -m unittest discover "$scratch/python"; }

step_sanitizer() {
    command -v compute-sanitizer || return "$SKIPPED"
    # Counting a kernel's parameters ends in an error from the driver, by design.
    local check=(compute-sanitizer --target-processes all --report-api-errors no --error-exitcode 1 --tool)
    passes "${check[@]}" memcheck "$scratch/bin/cuda" rows_may_start long_scans indices_read convolution_and &&
        passes "${check[@]}" racecheck "$scratch/bin/cuda" rows_of_any_length
}

step_timings() {
    local status=0
    for dtype in f32 bf16; do
        echo "GPT-2 of 12 blocks in $dtype, on bytes, at batch 4 x 512:"
        "$scratch/bin/gpt2" --device cuda --dtype $dtype --layers 12 --width 768 --heads 12 --batch 4 --seq 512 \
            --steps 5 --json || status=1
    done
    "$PYTHON" "$bundle/gpu.py" --binary "$scratch/bin/gpu" --peer eager && return $status
}

step_compiled() {
    "$PYTHON" "$bundle/gpu.py" --binary "$scratch/bin/gpu" --peer compile --dtypes bf16 --shapes 16384x4096
}

stand_in=no
case ${1:-} in
    --stand-in) stand_in=yes && shift ;;
    -h | --help) usage 0 ;;
esac
[[ ${1:--} != -* ]] || usage 2 >&2
logs=$1 && shift
for name; do
    declare -F "step_$name" >/dev/null || { echo "there is no step \`$name\`" && usage 2; } >&2
done
mkdir -p "$logs" || exit
bundle=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
tar -xf "$bundle/programs.tar.xz" -C "$scratch" || exit

export bundle scratch SKIPPED PYTHON=${PYTHON:-python3} PYTHONUNBUFFERED=1 OPFORGE_CACHE_DIR=$scratch/cache
export CARGO_BIN_EXE_opforge=$scratch/bin/opforge CARGO_BIN_EXE_gpt2=$scratch/bin/gpt2
# Each test opens the GPU in a process of its own, at some hundreds of MiB.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) < 8 ? $(nproc) : 8))}
if [ $stand_in = yes ]; then
    OPFORGE_TEST_STAND_IN=$(bash "$bundle/stand_in/build" "$scratch") || exit
    export OPFORGE_TEST_STAND_IN
    unset OPFORGE_TEST_GPU
else
    export OPFORGE_TEST_GPU=1 PATH=$PATH:/usr/local/cuda/bin
    # shellcheck source=scripts/cuda-libraries.sh
    source "$bundle/cuda-libraries.sh"
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/lib64
    timeout 10 nvidia-smi --query-gpu=name,compute_cap,driver_version,memory.total --format=csv
fi

passed=0 skipped=0 failed=()
while read -r name limit is_small _; do
    [[ -n $name && ($# = 0 || " $* " == *" $name "*) ]] || continue
    start=$SECONDS
    if [ $stand_in = yes ] && [ "$is_small" = no ]; then
        echo "it needs a GPU" && (exit $SKIPPED)
    else
        [ $stand_in = no ] || limit=$((limit * 10))
        timeout --kill-after 2 "$limit" bash -o pipefail -c "$(declare -f); step_$name"
    fi </dev/null >"$logs/$name.log" 2>&1
    case $? in
        0) result=passed passed=$((passed + 1)) ;;
        "$SKIPPED") result=skipped skipped=$((skipped + 1)) ;;
        124) result="FAILED, past its limit of $limit s" && failed+=("$name") ;;
        *) result=FAILED && failed+=("$name") ;;
    esac
    left_out=$(grep -c 'skipped: ' "$logs/$name.log") && result+=", without $left_out tests that cannot run here"
    printf '%-10s %4d s  %s\n' "$name" $((SECONDS - start)) "$result"
    [[ $result != FAILED* ]] || tail -n 15 "$logs/$name.log" | awk '{ print "    " $0 }'
done <<<"$steps"

[ $stand_in = yes ] && place="the stand-in" || place="the GPU"
echo "$(<"$bundle/commit") on $place: $passed passed, $skipped skipped, ${#failed[@]} failed${failed[*]:+ (${failed[*]})}"
[ ${#failed[@]} = 0 ]
