package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
)

// Send puts the host's folders and files that mounts name on the guest's disk, and returns the mounts with
// the guest's paths. It also returns the Optional ones that failed. It may be called for each sandbox in the VM.
//
// Frozen layers and ReadOnly sources are sent as they are now. Other sources follow the host from now on,
// and the guest's changes to uppers and Writable sources come back.
func (h *Host) Send(ctx context.Context, mounts []sandbox.Mount) ([]sandbox.Mount, []*sandbox.MountError, error) {
	for _, m := range mounts {
		// Its hidden files would be sent with it.
		if m.Kind == sandbox.Overlay && !m.Optional && slices.Contains(m.Lower, m.Path) {
			return nil, nil, fmt.Errorf("the live folder %s cannot be a layer in a VM", m.Path)
		}
	}
	var skipped []*sandbox.MountError
	inGuest, failed := slices.Clone(mounts), map[int]bool{}
	for i := range inGuest {
		inGuest[i].Lower = slices.Clone(inGuest[i].Lower)
	}
	each := func(send func(m sandbox.Mount, all []sandbox.Mount, to *sandbox.Mount) error) error {
		for i, m := range mounts {
			if failed[i] {
				continue
			} else if err := send(m, mounts, &inGuest[i]); err != nil {
				failure := &sandbox.MountError{Path: m.Path, Cause: err.Error()}
				if !m.Optional || h.err != nil {
					return failure
				}
				skipped, failed[i] = append(skipped, failure), true
			}
		}
		return nil
	}
	exchange := h.await
	if !h.inUse.Load() {
		exchange = h.exchange // nothing is lost yet if the stream is cut
	}
	err := exchange(ctx, func() error {
		if h.guestDir == "" {
			if err := h.begin(); err != nil {
				return err
			}
		}
		if err := each(h.sendShared); err != nil {
			return err
		} else if err := h.sweep(); err != nil {
			return err
		} else if err := each(h.sendOwn); err != nil {
			return err
		}
		for _, r := range h.replicas {
			if err := r.sync(); err != nil {
				return err
			}
		}
		return h.save(false)
	})
	if err != nil {
		return nil, nil, err
	}
	h.inUse.Store(true)
	i := -1
	return slices.DeleteFunc(inGuest, func(sandbox.Mount) bool { i++; return failed[i] }), skipped, nil
}

// sendShared sends what other sessions may have too.
func (h *Host) sendShared(m sandbox.Mount, all []sandbox.Mount, to *sandbox.Mount) (err error) {
	if m.Kind == sandbox.ReadOnly {
		t, err := treeOf(m.Source, m, all)
		if err == nil {
			to.Source, err = h.keep(t, m.Source, false)
		}
		return err
	}
	for i, dir := range m.Lower {
		if kind := frozenKind(dir); kind != "" && m.Kind == sandbox.Overlay {
			t, err := treeOf(dir, m, all)
			if err == nil {
				to.Lower[i], err = h.keep(t, kind+" "+m.Path, true)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *Host) sweep() error {
	if h.swept {
		return nil
	}
	h.swept = true
	h.putNumber(int64(sweepKept))
	if err := h.result(); err != nil {
		return fmt.Errorf("syncing the VM's disk: %w", err)
	}
	if worthKeeping := h.flag(); worthKeeping && h.opts.Keep != nil && !Unfinished(h.opts.State) {
		if err := h.opts.Keep(); err != nil {
			h.notice("the next session will have to send these files again: "+err.Error(), "")
		}
	}
	return nil
}

func (h *Host) sendOwn(m sandbox.Mount, all []sandbox.Mount, to *sandbox.Mount) (err error) {
	switch m.Kind {
	case sandbox.System, sandbox.Writable:
		to.Source, err = h.replicate(m.Source, m, all, m.Kind == sandbox.Writable)
	case sandbox.Overlay:
		for i, dir := range m.Lower {
			if dir == m.Path {
				to.Lower[i], err = h.emptyFolder() // a cache of the host's, built for the host
			} else if frozenKind(dir) == "" {
				to.Lower[i], err = h.replicate(dir, m, all, false)
			}
			if err != nil {
				return err
			}
		}
		if m.Upper != "" {
			if to.Upper, err = h.replicate(m.Upper, m, all, true); err == nil {
				to.Work, err = h.emptyFolder()
			}
		}
	default:
	}
	return err
}

func (h *Host) emptyFolder() (string, error) {
	h.works++
	name := strconv.Itoa(h.works)
	h.ask(makeWork, name)
	return path.Join(h.guestDir, workDir, name, filesName), h.result()
}

// treeOf describes a source of m.
func treeOf(source string, m sandbox.Mount, all []sandbox.Mount) (*tree, error) {
	info, err := os.Lstat(source)
	if err != nil {
		return nil, err
	}
	t := &tree{dir: source, layered: m.Kind == sandbox.Overlay, covered: map[string]bool{}, protected: map[string]bool{}}
	// The sandbox could change the modes of what it may write. A frozen layer is shared, and has no need.
	t.lifts = t.layered && frozenKind(source) == "" || m.Kind == sandbox.Writable
	if info.Mode().IsRegular() && !t.layered {
		t.dir, t.only = filepath.Dir(source), filepath.Base(source)
	} else if !info.IsDir() {
		return nil, errors.New("only files and folders can be sent to a VM")
	}
	if t.form = disk.FormOf(t.dir); t.layered {
		t.form = disk.FormOf(filepath.Dir(t.dir)) // as the workspace finds it
	}
	for _, other := range all {
		// What lies beneath an Optional mount shows if that fails.
		if other.Path == m.Path || other.Kind == sandbox.Link || other.Optional && other.Kind != sandbox.Mask && other.Kind != sandbox.Protect || !disk.Within(other.Path, m.Path) {
			continue
		}
		if name, ok := t.resolve(strings.TrimPrefix(other.Path[len(m.Path):], "/")); ok && other.Kind == sandbox.Protect {
			t.protected[name] = true
		} else if ok {
			t.covered[name] = true
		}
	}
	return t, nil
}
