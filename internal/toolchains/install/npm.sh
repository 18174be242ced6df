# The arguments are a package, and the program that it must bring.

registries() {
	# To start npm takes a while, so it is asked only if the user has named none.
	grep -s '^registry=' .npmrc | cut -d = -f 2- | grep . || npm config get registry
}

install() {
	npm install --global --no-audit --no-fund --no-update-notifier --fetch-retries=1 --fetch-retry-mintimeout=1000 --loglevel=error -- "$1"
	command -v "$2" || fail "the package $1 has no program $2"
	# The Linux build is often an optional dependency, whose loss npm passes over.
	"$2" --version || fail "$2 --version fails"
}
