# The arguments are packages. Lists and archives stay in /tmp, and so out of the layer.
command -v apt-get >/dev/null || fail "the image has no apt-get"
mkdir -p /tmp/apt/lists/partial /tmp/apt/archives/partial

apt() {
	apt-get -o Dir::State::Lists=/tmp/apt/lists -o Dir::Cache=/tmp/apt -o Acquire::Languages=none -o Acquire::Retries=1 \
		-o Acquire::https::CAInfo="$SSL_CERT_FILE" -o APT::Sandbox::User=root -o Dpkg::Use-Pty=false -o Dpkg::Options::=--force-unsafe-io "$@"
}

registries() {
	apt update --print-uris | cut -d "'" -f 2
}

install() {
	export DEBIAN_FRONTEND=noninteractive
	# No service is to start, and Java's scripts fail where an image has dropped this folder.
	[ -e /usr/sbin/policy-rc.d ] || { printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d; }
	mkdir -p /usr/share/man/man1
	apt update -q -o APT::Update::Error-Mode=any
	apt install -q -y --no-install-recommends -- "$@"
}
