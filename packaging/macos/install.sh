#!/bin/sh
# Builds oxpen for this Mac with its Linux guest inside, signs it, installs it, and boots a VM to check it.
set -eu
unset CDPATH

usage() {
	cat <<EOF
Usage: $0 [--prefix DIR] [--no-doctor]

  --prefix DIR   install as DIR/bin/oxpen (default: ~/.local)
  --no-doctor    do not run it afterwards, as a package's build must not
EOF
}

say() { printf 'install.sh: %s\n' "$1" >&2; }
complain() { printf 'install.sh: %s\nhint: %s\n' "$1" "$2" >&2; }
fail() {
	complain "$1" "$2"
	exit "${3:-1}"
}

prefix=${HOME:+$HOME/.local} doctor=yes
while [ $# -gt 0 ]; do
	case $1 in
	--prefix)
		prefix=${2:-}
		[ $# = 1 ] || shift
		;;
	--prefix=*) prefix=${1#*=} ;;
	--no-doctor) doctor= ;;
	-h | --help) usage && exit ;;
	*) fail "there is no option $1" "see $0 --help" 2 ;;
	esac
	shift
done
case $prefix in
"") fail "there is no folder to install into" "name one with --prefix DIR" 2 ;;
/*) ;;
\~/*) prefix=$HOME/${prefix#??} ;; # no shell expands it after --prefix=
*) prefix=$PWD/$prefix ;;
esac
bin=${prefix%/}/bin

[ "$(uname -s)" = Darwin ] || fail "this builds oxpen for macOS, and runs only there" "on Linux, run: go install ./cmd/oxpen"
root=$(cd "$(dirname "$0")/../.." && pwd -P)
[ -f "$root/vm/apple/go.mod" ] || fail "oxpen's source is not around this script" "run packaging/macos/install.sh from a checkout"

# older reports whether one dotted version is below another.
older() { [ "$1" != "$2" ] && [ "$(printf '%s\n' "$1" "$2" | sort -t. -k1,1n -k2,2n -k3,3n | head -n 1)" = "$1" ]; }

# All that is missing is named at once.
ready=yes
lacks() {
	complain "$1" "$2"
	ready=
}
macos=$(sw_vers -productVersion)
if older "$macos" 13; then
	lacks "oxpen needs macOS 13 or later, and this is $macos" "update macOS"
fi
# Without the tools, xcrun would open a dialog.
if ! xcode-select -p >/dev/null 2>&1; then
	lacks "Xcode's command line tools are missing" "run: xcode-select --install"
elif ! sdk=$(xcrun --sdk macosx --show-sdk-version); then
	lacks "Xcode's command line tools do not work" "mend what xcrun says above, or run: xcode-select --install"
elif older "$sdk" 13; then
	lacks "Xcode's tools have the SDK of macOS $sdk, and oxpen needs 13 or later" "update them in Software Update"
fi
need=$(sed -n 's/^go //p' "$root/go.mod")
if ! command -v go >/dev/null; then
	lacks "Go is missing" "install Go $need or later, as with: brew install go"
# In the module, an older Go fetches the version that it names, or fails.
elif ! (cd "$root" && GOWORK=off GOFLAGS='' go list -m >/dev/null); then
	lacks "this Go cannot build oxpen" "install Go $need or later"
fi
[ "$ready" ] || exit 1

# Under Rosetta uname says x86_64, but a guest must have the Mac's own processor.
arch=amd64
if [ "$(sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ]; then
	arch=arm64
fi

work=$(mktemp -d "${TMPDIR:-/tmp}/oxpen-build.XXXXXX")
staged=
trap 'rm -rf "$work" ${staged:+"$staged"}' EXIT
trap 'exit 130' HUP INT TERM
work=$(cd "$work" && pwd -P)
if ! mkdir -p "$bin" || ! staged=$(mktemp "$bin/.oxpen.XXXXXX"); then
	fail "cannot write to $bin" "name a folder of your own with --prefix DIR"
fi
[ ! -d "$bin/oxpen" ] || fail "$bin/oxpen is a folder" "move it away, or name another --prefix"
export GOWORK=off GOARCH="$arch"

say "building the guest, for linux/$arch"
(cd "$root" && GOOS=linux CGO_ENABLED=0 go build -trimpath -tags guest -ldflags '-s -w' -o "$work/init" ./cmd/oxpen) ||
	fail "the guest did not build" "Go says why above"

# The module's requirements are completed in a copy, and the guest is laid over its folder. So the
# versions are those of oxpen's own go.mod, and nothing is written into the source.
cp "$root/vm/apple/go.mod" "$root/go.sum" "$work"
chmod u+w "$work/go.mod" "$work/go.sum"
json() { printf '"%s"' "$(printf %s "$1" | sed 's/[\\"]/\\&/g')"; }
printf '{"Replace": {%s: %s}}\n' "$(json "$root/vm/apple/guest/init")" "$(json "$work/init")" >"$work/overlay.json"

say "building oxpen, for darwin/$arch"
(cd "$root/vm/apple" && GOOS=darwin CGO_ENABLED=1 go build -trimpath -mod=mod -modfile "$work/go.mod" -overlay "$work/overlay.json" -o "$work/oxpen" .) ||
	fail "oxpen did not build" "Go says why above; if that is a fault in vm/apple, please report it"

say "signing it, so that it may start VMs"
codesign --force --sign - --entitlements "$root/packaging/macos/oxpen.entitlements" "$work/oxpen" ||
	fail "oxpen could not be signed" "codesign says why above"

# macOS kills a signed program whose file was written over, so the new one is moved into place.
cat "$work/oxpen" >"$staged"
chmod 755 "$staged"
mv -f "$staged" "$bin/oxpen"
say "installed $bin/oxpen"
[ "$doctor" ] || exit 0

found=$(command -v oxpen || true)
if [ -z "$found" ]; then
	complain "$bin is not on your PATH" "add this to ~/.zprofile: export PATH=\"$bin:\$PATH\""
elif ! cmp -s "$found" "$bin/oxpen"; then
	complain "another oxpen comes first on your PATH: $found" "remove it, or put $bin before its folder"
fi
say "running oxpen doctor, which boots a VM; the first time, it downloads a kernel and an image"
unset GOWORK GOARCH
"$bin/oxpen" doctor || fail "oxpen is installed, but its checks failed" "mend what they name, and run: $bin/oxpen doctor"
