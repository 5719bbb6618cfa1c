#!/bin/bash
# Writes a Python package of the gallery's ops and the hosts' test ops, as a user would, and prints its folder.
#
#   pip install "$(scripts/torch-package.sh target/debug/opforge)"
#
# The folder is always the same, so that with CARGO_TARGET_DIR set a second build has little to do.
set -euo pipefail
opforge=$(realpath "$1")
cd "$(dirname "$0")/.."
package=$(realpath -m "${CARGO_TARGET_DIR:-target}/tmp/gallery")

rm -rf "$package"
"$opforge" new --torch "$package" --path . >&2
cat examples/fused/ops.yaml hosts/signatures.yaml >"$package/ops.yaml"
cp examples/fused/backward.yaml hosts/Cargo.lock "$package"
echo "$package"
