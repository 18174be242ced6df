//go:build !linux

package mirror

import "os"

// noticeWrites is needed only in the guest.
func noticeWrites(*os.File) {}
