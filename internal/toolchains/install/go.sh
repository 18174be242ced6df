# The argument is the oldest release that will do, such as go1.24.0. The distribution's Go fetches it as
# a module, and checks that against the checksum database. Even one that cannot switch toolchains does so.
export GOTOOLCHAIN=local GOFLAGS=-modcacherw

registries() {
	go env GOPROXY | tr ',|' '\n\n' | sed '/^[^:]*\./ s,^,https://,'
	# It is "NAME[+KEY] [URL]".
	go env GOSUMDB | sed 's,^[^ ]* ,,; /^[^:]*\./ s,^\([^+]*\).*,https://\1,'
}

install() {
	have=$(go env GOVERSION)
	[ "$(printf '%s\n' "$1" "$have" | sort -V | head -n 1)" != "$1" ] || return 0
	module=golang.org/toolchain@v0.0.1-$1.linux-$(go env GOHOSTARCH)
	go mod download "$module"
	mkdir -p /usr/local/bin
	mv "$(go env GOMODCACHE)/$module" /usr/local/go
	# A module holds neither modes nor another's go.mod.
	chmod -R a+rX /usr/local/go
	chmod -R a+x /usr/local/go/bin /usr/local/go/pkg/tool
	find /usr/local/go -name _go.mod -exec sh -c 'cp "$0" "${0%_go.mod}go.mod"' {} \;
	ln -sf /usr/local/go/bin/* /usr/local/bin
	/usr/local/bin/go version
}
