version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - exhaustive
    - gocritic
    - gocyclo
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - thelper
    - unconvert
    - unparam
  settings:
    errcheck:
      # A file that was written is closed with a check all the same. Buffered output reports at its Flush.
      exclude-functions:
        - (io.Closer).Close
        - (*os.File).Close
        - (*os.Root).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (net.PacketConn).Close
        - (*net.conn).Close
        - (*github.com/oxpen/oxpen/internal/fdconn.Conn[github.com/oxpen/oxpen/internal/control.Message]).Close
        - (*database/sql.Rows).Close
        - (*github.com/oxpen/oxpen/internal/record.Record).Close
        - (*github.com/oxpen/oxpen/vm/internal/link.Conn).Close
        - (*github.com/mdlayher/netlink.Conn).Close
        - golang.org/x/sys/unix.Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
      ignore-types: "^syscall\\.Errno$"
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/oxpen/oxpen

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
