#!/usr/bin/env bash
# Installs what the tests need, into .tools/ and two node_modules folders, and runs them all.
# Set TEST_CORPUS to include the tests on real packuments.
set -euo pipefail
cd "$(dirname "$0")/.."
export DO_NOT_TRACK=1 npm_config_update_notifier=false npm_config_audit=false npm_config_fund=false \
  AWS_EC2_METADATA_DISABLED=true CDK_DISABLE_CLI_TELEMETRY=true PIP_DISABLE_PIP_VERSION_CHECK=1

step() { printf '\n== %s (%d min in)\n' "$1" $((SECONDS / 60)); }

step "System tools"
# Debian puts nginx there.
export PATH="$PATH:/usr/sbin"
missing=()
for need in cc:build-essential strip:binutils chromium:chromium curl:curl git:git jq:jq nginx:nginx-light npm:npm openssl:openssl script:bsdutils; do
  command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
if [ ${#missing[@]} -gt 0 ]; then
  command -v apt-get >/dev/null || { echo "install these first: ${missing[*]}" >&2; exit 2; }
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root apt-get install -qq -y "${missing[@]}"
fi
command -v cargo >/dev/null || { echo "install Rust 1.95 or later first: https://rustup.rs" >&2; exit 2; }
[ "$(node -p 'parseInt(process.versions.node)')" -ge 20 ] || { echo "install Node.js 20 or later first" >&2; exit 2; }

step "The AWS emulator, linters and a real registry"
[ -x .tools/venv/bin/pip ] || python3 -m venv .tools/venv
.tools/venv/bin/pip install --quiet ministack==1.5.33 cbor2==6.3.0 cfn-lint==1.64.0 awscli==1.46.3 cargo-lambda==1.9.2 ziglang==0.17.1
[ -x .tools/node/node_modules/.bin/verdaccio ] || npm install --silent --prefix .tools/node verdaccio@6.8.0
[ -x .tools/managers/node_modules/.bin/deno ] || npm install --silent --prefix .tools/managers \
  pnpm@12.31.0 yarn@1.22.22 berry@npm:@yarnpkg/cli-dist@4.19.0 bun@1.5.0 deno@2.9.6
if [ ! -d .tools/tar/node_modules/tar ]; then
  # npm's own tar reader, and a few tarballs as different tools and years packed them.
  mkdir -p .tools/tar/published
  (cd .tools/tar/published && npm pack --silent tar@7.5.22 @types/semver@7.5.8 lodash@4.17.21 ms@0.7.0 >/dev/null)
  npm install --silent --prefix .tools/tar tar@7.5.22
fi
[ -d .tools/check/node_modules/@microsoft/jest-sarif ] || npm install --silent --ignore-scripts --prefix .tools/check \
  npm-pick-manifest@11.0.3 @microsoft/jest-sarif@1.0.0-beta.0
[ -d .tools/arborist/node_modules/npm-package-arg ] || npm install --silent --prefix .tools/arborist \
  @npmcli/arborist@9.9.4 npm-package-arg@13.0.2
npm ci --silent --prefix infra
npm ci --silent --prefix crates/server/page
export PATH="$PWD/.tools/venv/bin:$PATH"

# The same selection every time, or cargo would build the AWS SDK again with other features.
everything=(--locked --workspace --features npmtail/aws)

step "Rust"
cargo test "${everything[@]}"
cargo test "${everything[@]}" --test process --test inspect -- --ignored

step "The page"
npm --prefix crates/server/page test
(cd tests && ../crates/server/page/node_modules/.bin/eslint .)

step "CDK"
npm --prefix infra test

step "On the emulator"
[ -n "${TEST_CORPUS:-}" ] || echo "skipped: the corpus on the emulator, as TEST_CORPUS is not set"
on_emulator() {
  scripts/emulator.sh cargo test "${everything[@]}" --offline --test emulator -- --ignored --test-threads 4 "$@"
}
on_emulator --skip=operator:: $([ -n "${TEST_CORPUS:-}" ] || echo --skip=corpus)
# MiniStack's alarms ignore dimensions, so a function that another test makes fail would fire this stack's too.
on_emulator operator::

step "The release archive"
scripts/check-release.sh "${CARGO_TARGET_DIR:-target}/debug/npmtail"
cargo package --locked --workspace --no-verify --allow-dirty --quiet

step "Installed from git, outside the checkout"
installed=$(mktemp -d)
trap 'rm -rf "$installed"' EXIT
target=${CARGO_TARGET_DIR:-$PWD/target} checkout=$PWD
# Sharing the target folder saves building most dependencies again.
(cd "$installed" && cargo install --locked --debug --git "file://$checkout" npmtail --root . --target-dir "$target")
scripts/check-installed.sh "$installed/bin/npmtail"

step "All passed"
