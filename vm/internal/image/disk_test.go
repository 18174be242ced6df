package image

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

var update = flag.Bool("update", false, "make the template anew, with mke2fs")

// e2fs runs one of e2fsprogs, which judge the disks here.
func e2fs(t *testing.T, program string, args ...string) string {
	t.Helper()
	program = "/usr/sbin/" + program
	if _, err := os.Stat(program); err != nil {
		t.Skip("needs e2fsprogs")
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stderr = []string{"E2FSPROGS_FAKE_TIME=1700000000"}, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func makeTemplate(t *testing.T) {
	t.Helper()
	const uuid = "6f787065-6e00-4000-8000-000000000001"
	name := filepath.Join(t.TempDir(), "disk")
	// meta_bg lets it grow without bound, and metadata_csum without writing the new inode tables.
	e2fs(t, "mke2fs", "-q", "-b", "4096", "-i", "8192", "-I", "256", "-m", "0", "-J", "size=32", "-U", uuid, "-E", "hash_seed="+uuid+",root_owner=0:0",
		"-O", "none,has_journal,ext_attr,dir_index,filetype,extent,64bit,flex_bg,meta_bg,sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum",
		name, "128M")
	data, err := os.ReadFile(name)
	check(t, err)
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	for b := (templateBlock{}); b.Offset < MinDisk; b.Offset += int64(len(b.Data)) {
		if copy(b.Data[:], data[b.Offset:]); b.Data != [len(b.Data)]byte{} {
			check(t, binary.Write(w, binary.LittleEndian, &b))
		}
	}
	check(t, w.Close())
	template = out.Bytes()
	check(t, os.WriteFile("empty.ext4.gz", template, 0o644))
}

func TestTemplate(t *testing.T) {
	if *update {
		makeTemplate(t)
	}
	name := filepath.Join(t.TempDir(), "disk")
	check(t, NewDisk(name, 10<<30))
	e2fs(t, "e2fsck", "-fn", name)
	info, err := os.Stat(name)
	check(t, err)
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; info.Size() != 10<<30 || used > 1<<20 {
		t.Errorf("the disk has %d bytes and takes up %d", info.Size(), used)
	}
}

func TestDiskIsKeptAndNeverShrinks(t *testing.T) {
	name := filepath.Join(t.TempDir(), "disk")
	for _, size := range []int64{-1, MinDisk - 1, MaxDisk + 1} {
		if NewDisk(name, size) == nil {
			t.Errorf("made a disk of %d bytes", size)
		}
	}
	check(t, NewDisk(name, MinDisk))
	e2fs(t, "debugfs", "-w", "-R", "mkdir work", name)
	for _, size := range []int64{1<<30 + 5, MinDisk} {
		check(t, NewDisk(name, size))
		info, err := os.Stat(name)
		check(t, err)
		if listing := e2fs(t, "debugfs", "-R", "ls", name); info.Size() != 1<<30 || !bytes.Contains([]byte(listing), []byte("work")) {
			t.Errorf("asked for %d, it has %d bytes and holds %s", size, info.Size(), listing)
		}
	}
}
