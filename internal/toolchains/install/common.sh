# This comes before each script here, which defines two functions. `registries` prints the addresses
# that `install` will download from, and has no network itself. Both run as root, in a VM made for that.
set -eu
umask 022
export HOME=/tmp/home
mkdir -p "$HOME"
cp -R /run/oxpen/trust/home/. "$HOME"
cd "$HOME"

fail() {
	echo "error: $*" >&2
	exit 1
}
