package policy

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A Resource is something that a run can use up, by its key in [limits].
type Resource string

// Time is counted in nanoseconds, and sizes in bytes.
const (
	Time      Resource = "time"
	Memory    Resource = "memory"
	Disk      Resource = "disk"
	Processes Resource = "processes"
	CPUs      Resource = "cpus"
	FileSize  Resource = "file_size"
	Requests  Resource = "requests"
	Download  Resource = "download"
	Upload    Resource = "upload"
	Tokens    Resource = "tokens"
)

var (
	networkResources = []string{string(Requests), string(Download), string(Upload), string(Tokens)}
	resources        = append([]string{string(Time), string(Memory), string(Disk), string(Processes), string(CPUs), string(FileSize)}, networkResources...)
)

// InBytes reports whether r is a size.
func (r Resource) InBytes() bool {
	return slices.Contains([]Resource{Memory, Disk, FileSize, Download, Upload}, r)
}

// A Limit is how much of a resource one run may use.
type Limit struct {
	Resource Resource
	Allowed  int64
	Hosts    string // the pattern of those that share it, or empty for all
	Rule     string
	pattern  hostPattern
	ceiling  bool
}

// OnlyLowers reports whether a lower default of the caller's wins over l.
func (l Limit) OnlyLowers() bool { return l.ceiling }

// Name is such as "upload" or "upload for docs.example.com".
func (l Limit) Name() string {
	if l.Hosts == "" {
		return string(l.Resource)
	}
	return string(l.Resource) + " for " + l.Hosts
}

// Covers reports whether traffic to a host counts. A pattern without a port covers all.
func (l Limit) Covers(host Host, port uint16) bool {
	_, ok := hostSet{l.pattern: ""}.find(host, port)
	return ok || l.Hosts == ""
}

func (l *Layer) setLimit(s setting) *problem {
	key, limit := s.key[1:], Limit{Rule: s.rule}
	perHost := len(key) > 0 && key[0] == "hosts"
	switch {
	case len(key) == 0 || perHost && (len(key) <= 2 || s.kind == unstable.Table):
		if s.kind != unstable.Table {
			return problemf("%s must be a table", s.name()).fix(`write [limits] with its keys below, such as hosts = { "docs.example.com" = { upload = "100KB" } }`)
		}
		return nil
	case perHost:
		// Unquoted, a name is a dotted key that means the same.
		pattern, prob := parseTarget(strings.Join(key[1:len(key)-1], "."))
		if prob != nil {
			return prob
		} else if !slices.Contains(networkResources, key[len(key)-1]) {
			return unknownField(s, networkResources)
		}
		limit.pattern, limit.Hosts = pattern, pattern.String()
	case len(key) > 1 || !slices.Contains(resources, key[0]):
		return unknownField(s, append(resources, "hosts"))
	}
	var prob *problem
	limit.Resource = Resource(key[len(key)-1])
	if i := slices.IndexFunc(l.limits, func(old Limit) bool { return old.Resource == limit.Resource && old.Hosts == limit.Hosts }); i >= 0 {
		return problemf("the limit on %s is already set at %s", limit.Name(), l.limits[i].Rule).fix("keep one of the two")
	} else if limit.Allowed, prob = s.amount(limit.Resource); prob == nil {
		l.limits = append(l.limits, limit)
	}
	return prob
}

// units read a letter alone as Docker and the JVM do.
var units = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

func (s setting) amount(r Resource) (int64, *problem) {
	if r == Time {
		var d time.Duration
		prob := s.toDuration(&d)
		return int64(d), prob
	}
	typed := strings.ToLower(strings.NewReplacer(" ", "", "_", "").Replace(s.text))
	digits := strings.TrimRight(typed, "kmgtib")
	n, err := strconv.ParseFloat(digits, 64)
	unit, least, form := units[typed[len(digits):]], 1.0, "write a whole number, such as 100"
	if slices.Contains(networkResources, string(r)) {
		least = 0
	}
	if r.InBytes() {
		form = `write a size with its unit, such as "500MB" or "2 GiB"`
	}
	// A bare 8 for memory was not meant as bytes.
	bare := digits == typed && r.InBytes() && n > 0 && n < 1024
	if n *= unit; err != nil || unit == 0 || bare || !(n >= least && n < math.MaxInt64/2) || !r.InBytes() && (digits != typed || n != math.Trunc(n)) {
		return 0, problemf("%s cannot be %q", s.name(), s.text).fix(form)
	}
	return int64(n), nil
}
