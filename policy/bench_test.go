package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oxpen/oxpen/policy"
)

// BenchmarkDecide compares a decision among 10,000 rules with one among 10. A quarter each are names, wildcards, denials and HTTP rules.
func BenchmarkDecide(b *testing.B) {
	among := func(rules int) func() time.Duration {
		var lists [4]strings.Builder
		var requests []policy.Request
		for i := range rules {
			fmt.Fprintf(&lists[i%4], [...]string{`"www.h%d.test",`, `"*.h%d.test",`, `"www.h%d.test",`, `{host="www.h%d.test",verdict="allow"},`}[i%4], i)
		}
		p := policy.Merge(parse(b, "p", fmt.Sprintf("[network]\nallow = [%s%s]\ndeny = [%s]\nrule = [%s]", &lists[0], &lists[1], &lists[2], &lists[3])))
		// One in five is for a host that no rule has.
		for i := range 10_000 {
			host, _ := policy.ParseHost(fmt.Sprintf("www.h%d.test", i*7919%(rules*5/4)))
			request, _ := policy.NewRequest(host, 443, "GET", "/")
			requests = append(requests, request)
		}
		return func() time.Duration {
			began := time.Now()
			for _, r := range requests {
				if p.HasRules(r.Host, r.Port) {
					p.DecideRequest(r)
				} else {
					p.Decide(r.Host, r.Port)
				}
			}
			return time.Since(began) / time.Duration(len(requests))
		}
	}
	few, many := among(10), among(10_000)
	var inFew, inMany time.Duration
	for b.Loop() {
		inFew, inMany = inFew+few(), inMany+many()
	}
	b.ReportMetric(float64(inMany)/float64(inFew), "x-ten-rules")
	b.ReportMetric(float64(inMany)/float64(b.N), "ns/decision")
}
