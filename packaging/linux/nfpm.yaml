# packaging/release runs nfpm in a folder that holds the archive's tree, as root/.
name: oxpen
arch: ${GOARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: devel
priority: optional
maintainer: oxpen maintainers
license: Apache-2.0
description: |-
  Run a coding agent unattended, in a sandbox
  The agent works on a copy-on-write view of a repository, and reaches only the
  hosts that you allow, with keys that it never holds. You read what it did and
  apply what you want.
depends: [git]
scripts:
  postinstall: linux/postinstall
  preremove: linux/preremove
rpm:
  buildhost: localhost
contents:
  - { src: root/bin/oxpen, dst: /usr/bin/oxpen }
  - { src: root/share/oxpen, dst: /usr/share/oxpen, type: tree }
  - { src: root/share/doc/oxpen, dst: /usr/share/doc/oxpen, type: tree }
  - { src: root/share/man/man1/oxpen.1.gz, dst: /usr/share/man/man1/ }
  - { src: root/share/bash-completion/completions/oxpen, dst: /usr/share/bash-completion/completions/ }
  - { src: root/share/fish/vendor_completions.d/oxpen.fish, dst: /usr/share/fish/vendor_completions.d/ }
  - { src: root/share/zsh/site-functions/_oxpen, dst: /usr/share/zsh/site-functions/, packager: rpm }
  - { src: root/share/zsh/site-functions/_oxpen, dst: /usr/share/zsh/vendor-completions/, packager: deb }
  # A minimal Debian drops all else in /usr/share/doc.
  - { src: copyright, dst: /usr/share/doc/oxpen/copyright, packager: deb }
