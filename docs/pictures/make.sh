#!/bin/sh
# Makes the README's pictures again, from the real program. It needs bash, bubblewrap, curl and git.
set -eu
cd "$(dirname "$0")/../.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
# Started by root, the test runs as an ordinary user, who must be able to write there.
[ "$(id -u)" != 0 ] || chmod 1733 "$dir"
go test ./e2e -count=1 -run '^TestPictures$' -pictures "$dir"
for name in prompt dashboard review replay; do
	cat "$dir/$name.svg" >"docs/pictures/$name.svg"
done
