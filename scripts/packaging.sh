#!/bin/bash
# Gets opforge as a stranger would. It packages the working tree and installs the command from those packages. Then new
# crates run their own op, one from the packages and one from a git URL, and others call that op in the same two ways.
# Nothing is published.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The settings and folder of cli/tests/outside, so that the dependencies are built once.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}/tmp/outside")
export CARGO_TARGET_DIR CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
# A build script that tries to compile C fails.
export CC=false CXX=false

fail() {
    echo "error: $*" >&2
    exit 1
}

# Usage: try_new_crate DEPENDENCY [OPTION...]. With those options, `opforge new` must write that dependency.
try_new_crate() {
    "$work/bin/opforge" new user "${@:2}"
    cd user
    grep -qxF "opforge = $1" Cargo.toml || fail "expected opforge = $1 in: $(cat Cargo.toml)"
    cp "$root/Cargo.lock" .
    cargo run | diff - <(printf 'reglu:     [0.0, 8.0]\ngate_grad: [0.0, 4.0]\n')
    check_cpu_only
}

# Usage: try_library DEPENDENCY [OPTION...]. A new crate calls the op of the first, which it gets as DEPENDENCY.
try_library() {
    "$work/bin/opforge" new caller "${@:2}"
    cd caller
    sed -i "/^\[dependencies\]/a user = $1" Cargo.toml
    sed -i 's/formula: .*/formula: 2 * user::reglu(gate, up)/' ops.yaml
    cp "$root/Cargo.lock" .
    cargo run | diff - <(printf 'reglu:     [0.0, 16.0]\ngate_grad: [0.0, 8.0]\n')
    "$work/bin/opforge" check ops.yaml
}

commit_all() {
    git -C "$1" init --quiet
    git -C "$1" add --all
    git -C "$1" -c user.name=packaging -c user.email= -c commit.gpgsign=false commit --quiet -m 'The working tree'
}

check_cpu_only() {
    local c='cc|cmake|bindgen|pkg-config|.*-src' http='h2|http.*|hyper.*|reqwest|ureq|curl.*|tokio.*|hf-hub'
    local cli='clap.*|indicatif|console|opforge-cli' accelerators='cudarc|cuda.*|tera|mpi.*' crates
    crates=$(cargo tree --edges normal,build --prefix none | cut -d' ' -f1 | sort -u)
    grep -qx opforge-kernels <<<"$crates" || fail "cargo tree does not list opforge-kernels"
    if grep -xE "$c|$http|$cli|$accelerators" <<<"$crates"; then fail "a CPU-only user compiles the crates above"; fi
}

from_packages() {
    local version package name
    version=$(cargo pkgid -p opforge | sed 's/.*[#@]//')
    # Verifying would build each crate once more. The install below builds them all from these files alone.
    cargo package --workspace --exclude common --exclude fused --exclude gpt2 --exclude llama --exclude random-formulas --locked --allow-dirty --no-verify
    mkdir -p "$work/packages/.cargo"
    cd "$work/packages"
    echo '[patch.crates-io]' >.cargo/config.toml
    for name in opforge opforge-{cli,codegen,kernels,macros}; do
        package=$name-$version
        tar -xf "$CARGO_TARGET_DIR/package/$package.crate"
        for file in README.md LICENSE-MIT LICENSE-APACHE; do cmp "$package/$file" "$root/$file"; done
        [ "$name" = opforge-cli ] || echo "$name.path = '$PWD/$package'" >>.cargo/config.toml
    done
    # Points the lock file at the unpacked crates, and leaves every other version as it is.
    (cd "opforge-cli-$version" && cargo tree >/dev/null)
    cargo install --debug --locked --root "$work" --path "opforge-cli-$version"
    (try_new_crate "\"$version\"")

    (cd user && cargo package --quiet --allow-dirty --no-verify --exclude-lockfile)
    tar -xf "$CARGO_TARGET_DIR/package/user-0.1.0.crate"
    echo "user.path = '$PWD/user-0.1.0'" >>.cargo/config.toml
    try_library '"0.1.0"'
}

from_git() {
    # One URL on every run, since cargo keeps a clone of each.
    local repository=$CARGO_TARGET_DIR/repository commit
    rm -rf "$repository"
    mkdir "$repository"
    git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -xC "$repository"
    commit_all "$repository"
    commit=$(git -C "$repository" rev-parse HEAD)
    cd "$work"
    local source=(--git "file://$repository" --rev "$commit")
    (try_new_crate "{ git = \"file://$repository\", rev = \"$commit\" }" "${source[@]}")

    rm -rf "$repository-user"
    mv user "$repository-user"
    commit_all "$repository-user"
    try_library "{ git = \"file://$repository-user\" }" "${source[@]}"
}

(from_packages)
(from_git)
echo "Both ways work (in $SECONDS s)."
