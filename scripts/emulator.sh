#!/usr/bin/env bash
# Runs a command against a fresh MiniStack on loopback, with TLS and IAM on. See docs/emulator.md.
#
#   scripts/emulator.sh COMMAND...
#
# Install and build first: within COMMAND, the emulator's certificate is the only one that is trusted.
set -euo pipefail

fail() {
  echo "emulator.sh: $1" >&2
  exit 2
}

[ $# -gt 0 ] || fail "usage: scripts/emulator.sh COMMAND..."
root=$(cd "$(dirname "$0")/.." && pwd)
export PATH="$root/.tools/venv/bin:$PATH"
command -v ministack >/dev/null || fail "ministack is not installed: scripts/test.sh installs it"

dir=$(mktemp -d)
pid=
stop() {
  # The whole group, since the functions are the emulator's child processes.
  [ -z "$pid" ] || { kill -KILL -- "-$pid" && wait "$pid"; } 2>/dev/null || true
  rm -rf "$dir"
}
trap stop EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=127.0.0.1 \
  -addext subjectAltName=IP:127.0.0.1,DNS:localhost -addext basicConstraints=critical,CA:FALSE \
  -keyout "$dir/key.pem" -out "$dir/cert.pem" 2>"$dir/openssl.log" || fail "openssl failed: $(cat "$dir/openssl.log")"
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')

# Functions inherit this environment, so nothing in it may lead to a real account or change their settings.
for name in $(compgen -e); do
  case $name in AWS_* | CDK_* | NPMTAIL_*) unset "$name" ;; esac
done
# An address, not a name: with a name the SDK would look up BUCKET.localhost.
export AWS_ENDPOINT_URL="https://127.0.0.1:$port" AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test \
  AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true \
  AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null \
  SSL_CERT_FILE="$dir/cert.pem" NODE_EXTRA_CA_CERTS="$dir/cert.pem" AWS_CA_BUNDLE="$dir/cert.pem" \
  CDK_HOME="$dir/cdk" CDK_DISABLE_CLI_TELEMETRY=true CDK_DISABLE_VERSION_CHECK=true DO_NOT_TRACK=1 \
  EMULATOR_DIR="$dir"
# A tool that ignores AWS_ENDPOINT_URL, as version 1 of the AWS CLI does for SQS, then fails on loopback.
export {HTTP,HTTPS}_PROXY="http://127.0.0.1:$port" {http,https}_proxy="http://127.0.0.1:$port" \
  {NO_PROXY,no_proxy}=127.0.0.1,localhost

mkdir "$dir/tmp"
set -m
AUTH=true USE_SSL=1 MINISTACK_SSL_CERT="$dir/cert.pem" MINISTACK_SSL_KEY="$dir/key.pem" \
  BIND_HOST=127.0.0.1 MINISTACK_HOST=127.0.0.1 GATEWAY_PORT="$port" SFTP_ENABLED=0 IOT_MTLS_ENABLED=0 \
  DOCKER_HOST="unix://$dir/no-docker" TMPDIR="$dir/tmp" ministack >"$dir/ministack.log" 2>&1 </dev/null &
pid=$!
set +m

curl -fs --cacert "$dir/cert.pem" --retry 60 --retry-delay 1 --retry-connrefused -o /dev/null \
  "$AWS_ENDPOINT_URL/_ministack/health" || fail "MiniStack did not start: $(tail -n 20 "$dir/ministack.log")"

"$@"
