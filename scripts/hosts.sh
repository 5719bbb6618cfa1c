#!/bin/bash
# Tests the crates in hosts/, and then installs a new package into a virtual environment and tests it under PyTorch.
set -euo pipefail
cd "$(dirname "$0")/.."
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR

(cd hosts && cargo test --locked --workspace)

environment=$CARGO_TARGET_DIR/torch
python3 -m venv "$environment"
"$environment/bin/pip" install --quiet -r hosts/torch/tests/requirements.txt
[ -x "$CARGO_TARGET_DIR/debug/opforge" ] || cargo build -p opforge-cli
package=$(scripts/torch-package.sh "$CARGO_TARGET_DIR/debug/opforge")

install() {
    # The tests' tensors are small, so the quickest build will do.
    CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false MATURIN_PEP517_ARGS='--profile dev' \
        "$environment/bin/pip" install --quiet --force-reinstall --no-deps "$package"
}
install
"$environment/bin/python" -m unittest discover hosts/torch/tests

sed -i 's/maximum(gate, 0)/maximum(gaet, 0)/' "$package/ops.yaml"
if log=$(install 2>&1) || ! grep -q 'error\[E[0-9]*\]: .*gaet' <<<"$log"; then
    echo "pip install should have failed with a diagnostic: $log" >&2
    exit 1
fi
