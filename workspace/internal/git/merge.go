package git

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/oxpen/oxpen/workspace/internal/lines"
)

// maxMerged is the largest file that MergeTrees merges.
const maxMerged = 16 << 20

// MergeTrees makes in ours the changes of theirs since base. Where it cannot, ours stays, and clean is false.
func (q *Quarantine) MergeTrees(base, ours, theirs ID) (tree ID, clean bool, err error) {
	own, ownErr := q.Diff(base, ours)
	changes, err := q.Diff(base, theirs)
	if err = errors.Join(err, ownErr); err != nil {
		return "", false, err
	}
	has := map[string]Entry{}
	for _, c := range own {
		has[c.Path] = c.To
	}
	var taken []Change
	var contested []contest
	for _, c := range changes {
		if now, both := has[c.Path]; !both {
			taken = append(taken, c)
		} else if now != c.To {
			contested = append(contested, contest{c.Path, [3]Entry{c.From, now, c.To}})
		}
	}
	wanted := len(taken) + len(contested)
	for batch := range slices.Chunk(contested, 200) {
		merged, err := q.mergeFiles(batch)
		if taken = append(taken, merged...); err != nil {
			return "", false, err
		}
	}
	tree, err = q.TreeWith(q.dir, ours, taken)
	return tree, len(taken) == wanted, err
}

// A contest is a file that both sides have changed.
type contest struct {
	path  string
	sides [3]Entry // the base's, ours and theirs
}

// mergeFiles returns the changes to ours of those that merge.
func (q *Quarantine) mergeFiles(files []contest) (merged []Change, err error) {
	files = slices.DeleteFunc(slices.Clone(files), func(c contest) bool {
		return slices.ContainsFunc(c.sides[:], func(e Entry) bool { return e.Mode != Plain && e.Mode != Executable })
	})
	var ids []ID
	for _, c := range files {
		ids = append(ids, c.sides[0].ID, c.sides[1].ID, c.sides[2].ID)
	}
	texts, err := q.texts(ids)
	if err != nil {
		return nil, err
	}
	var names strings.Builder
	for i, c := range files {
		base, ours, theirs := c.sides[0], c.sides[1], c.sides[2]
		if slices.ContainsFunc(c.sides[:], func(e Entry) bool { _, isText := texts[e.ID]; return !isText }) {
			continue
		}
		text, conflicts := lines.Merge(texts[base.ID], lines.Side{Text: texts[ours.ID]}, lines.Side{Text: texts[theirs.ID]})
		if conflicts > 0 {
			continue
		}
		name, mode := "merged-"+strconv.Itoa(i), ours.Mode
		if err := os.WriteFile(filepath.Join(q.dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		} else if ours.Mode == base.Mode {
			mode = theirs.Mode
		}
		names.WriteString(name + "\n")
		merged = append(merged, Change{c.path, ours, Entry{Mode: mode}})
	}
	out, err := q.feed(names.String(), "hash-object", "-w", "--no-filters", "--stdin-paths")
	for i, id := range fields(out, "\n") {
		merged[i].To.ID = ID(id)
	}
	return merged, err
}

// texts reads the blobs that are neither binary nor too large.
func (q *Quarantine) texts(ids []ID) (map[ID]string, error) {
	sizes, err := q.feed(revisions(ids, nil), "cat-file", "--batch-check=%(objectsize)")
	if err != nil {
		return nil, err
	}
	var small []ID
	var lengths []int
	for i, line := range fields(sizes, "\n") {
		if size, err := strconv.Atoi(line); err == nil && size <= maxMerged {
			small, lengths = append(small, ids[i]), append(lengths, size)
		}
	}
	out, err := q.feed(revisions(small, nil), "cat-file", "--batch=")
	texts := map[ID]string{}
	for i, id := range small {
		// Each has an empty line for a heading, and a line feed after it.
		if size := lengths[i]; len(out) >= size+2 {
			if data := out[1 : size+1]; !strings.Contains(data, "\x00") {
				texts[id] = data
			}
			out = out[size+2:]
		}
	}
	return texts, err
}
