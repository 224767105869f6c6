#!/usr/bin/env bash
# Builds the release binaries, measures them against stand-ins on loopback, and prints Markdown tables.
# See docs/performance.md.
#
#   scripts/bench.sh [PART...] [--runs N] [--corpus PATH] [--inputs FILE] [--scale FACTOR] [--events N]
#
# With no part it runs them all, which takes about an hour after the builds.
set -euo pipefail

all=(corpus giants follower polling backlog scaling versions functions latency readers replay server attached check check-base check-many exposure diff inspect emulator months model)
peer=construct-hub@0.4.533

fail() {
  echo "bench.sh: $1" >&2
  exit 2
}

parts=()
while [ $# -gt 0 ] && [[ $1 != -* ]]; do
  [[ " ${all[*]} " == *" $1 "* ]] || fail "there is no part '$1'; the parts are: ${all[*]}"
  parts+=("$1")
  shift
done
[ ${#parts[@]} -gt 0 ] || parts=("${all[@]}")

wanted() {
  local part
  for part in "$@"; do [[ " ${parts[*]} " != *" $part "* ]] || return 0; done
  return 1
}

root=$(cd "$(dirname "$0")/.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
export PATH="$root/.tools/venv/bin:$PATH" CARGO_TARGET_DIR="$target"
cargo_here() { (cd "$root" && cargo "$@" --locked); }

# Each build stands alone, so that the fakes' features never reach a binary that is measured.
driver=$(cargo_here bench -p npmtail-bench --no-run --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
[[ " $* " != *" --help "* && " $* " != *" -h "* ]] || exec "$driver" --help

if wanted corpus giants follower backlog scaling versions latency readers replay server attached check check-base check-many exposure diff inspect; then
  env time --version >/dev/null 2>&1 || fail "GNU time is not installed; Debian calls the package 'time'"
  cargo_here build --release -p npmtail
fi
if wanted corpus giants follower polling scaling functions emulator; then
  command -v cargo-lambda >/dev/null || fail "cargo-lambda is not installed: pip install cargo-lambda ziglang"
  cargo_here lambda build --release -p npmtail-lambda
fi
if wanted corpus giants && [ ! -f "$target/peer/index.js" ]; then
  # The follower's bundle holds all that it needs, so nothing else of the package is unpacked or run.
  mkdir -p "$target/peer"
  (
    cd "$target/peer"
    tar --extract --file "$(npm pack --silent "$peer")" --strip-components 5 \
      package/lib/package-sources/npmjs/npm-js-follower.lambda.bundle/index.js
  )
fi
if wanted emulator && [ ! -d "$root/infra/node_modules" ]; then
  npm --prefix "$root/infra" ci >&2
fi

echo "$(nproc) cores,$(sed -n '/^model name/{s/.*://p;q}' /proc/cpuinfo), $(rustc --version), Node $(node --version)"
for part in "${parts[@]}"; do
  if [ "$part" = emulator ]; then
    "$root/scripts/emulator.sh" "$driver" "$part" "$@"
  else
    "$driver" "$part" "$@"
  fi
done
