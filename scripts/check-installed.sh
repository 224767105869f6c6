#!/usr/bin/env bash
# Checks that an installed npmtail runs `demo --listen`, `check --base`, `diff` and `follow` in an empty folder.
# The last three use the demo's fake npm, so all of it stays on loopback.
#
#   scripts/check-installed.sh BINARY
set -euo pipefail

[[ $# = 1 && -f $1 && -x $1 ]] || { echo "usage: scripts/check-installed.sh BINARY" >&2; exit 2; }
work=$(mktemp -d)
npmtail=(env -i "PATH=$PATH" "HOME=$work" "$(realpath "$1")")
cd "$work"
"${npmtail[@]}" demo --listen 0 2>demo.log &
demo=$!
trap 'kill $demo 2>/dev/null && wait $demo; rm -rf "$work"' EXIT

fail() {
  cat ./*.log >&2
  echo "check-installed.sh: $1" >&2
  exit 1
}
said() { grep -oP -m1 "$1" demo.log; }
get() { curl --silent --fail --noproxy '*' --max-time 40 "$server$1"; }

for _ in $(seq 600); do
  said 'serving at .* to ' >/dev/null || ! kill -0 $demo && break
  sleep 0.1
done
server=$(said 'serving at \K\S+') || fail "the demo did not start"
registry=$(said 'registry \Khttp[^,]+') feed=$(said 'feed \Khttp[^,]+')

[[ $(get '') == *'<title>npmtail</title>'* ]] && get page/main.js >/dev/null || fail "the page is missing"
hijack=$(get 'events?signal=install-script&limit=1&wait=30')
name=$(grep -oP '"name":"\K[^"]+' <<<"$hijack") || fail "the demo logged no hijack"
previous=$(grep -oP '"previous":"\K[^"]+' <<<"$hijack")
version=$(grep -oP '"version":"\K[^"]+' <<<"$hijack")

lock() { echo "{\"lockfileVersion\":3,\"packages\":{\"node_modules/$name\":{\"version\":\"$1\"}}}" >package-lock.json; }
lock "$previous"
git init --quiet
git add package-lock.json
git -c user.name=test -c user.email=test@example.invalid commit --quiet --message base
lock "$version"

# The demo takes the hijacked release down after 15 seconds, so these two come first.
code=0
"${npmtail[@]}" check --base HEAD --registry-url "$registry" >check.log 2>&1 || code=$?
[ $code = 1 ] && grep -q install-script check.log || fail "check did not fail on the hijack (exit $code)"

"${npmtail[@]}" diff "$name@$version" --patch --registry-url "$registry" >diff.log 2>&1 || fail "diff failed"
grep -q '^+.*postinstall' diff.log || fail "diff did not show the hijack"

"${npmtail[@]}" follow "$name" --once --since start --feed-url "$feed" --registry-url "$registry" \
  >events.jsonl 2>follow.log || fail "follow failed"
grep -qF "\"name\":\"$name\",\"version\":\"$previous\"" events.jsonl || fail "follow did not print $name@$previous"
echo "$1 runs demo --listen, check --base, diff and follow"
