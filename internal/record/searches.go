package record

import (
	"cmp"
	"fmt"
	"hash/maphash"

	"github.com/oxpen/oxpen/event"
)

// searches has a digest of the Seqs that each search must find. Its seed is secret, so no other list gives the same.
type searches struct {
	seed  maphash.Seed
	found map[Filter]uint64
}

func newSearches() searches {
	s := searches{maphash.MakeSeed(), map[Filter]uint64{Refusals: 0}}
	for _, kind := range event.Kinds() {
		s.found[Filter{Kind: kind}] = 0
	}
	return s
}

func (s searches) fold(digest uint64, l event.Link) uint64 {
	return maphash.Comparable(s.seed, [2]uint64{digest, uint64(l.Seq)}) //nolint:gosec // only its bits count
}

func (s searches) add(l event.Link) {
	if digest, known := s.found[Filter{Kind: l.Kind}]; known {
		s.found[Filter{Kind: l.Kind}] = s.fold(digest, l)
	}
	if l.Denied {
		s.found[Refusals] = s.fold(s.found[Refusals], l)
	}
}

// check makes each search, since those believe an index and not the chain.
func (s searches) check(r *Record) error {
	for f, want := range s.found {
		var got uint64
		for l, err := range r.walk(f, 0, forward) {
			if err != nil {
				return err
			}
			got = s.fold(got, l)
		}
		if got != want {
			return fmt.Errorf("the history's index was altered: it does not find the %s events that the chain has", cmp.Or(f.Kind, "refused"))
		}
	}
	for l, err := range r.walk(Filter{}, 1, backward) {
		return cmp.Or(err, fmt.Errorf("event %d was put before the first", l.Seq))
	}
	return nil
}
