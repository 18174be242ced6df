package cli

import (
	"slices"
	"testing"
)

func TestNotificationStaysText(t *testing.T) {
	const message = `-e " & <b>beep</b> \n`
	for system, want := range map[string]string{"darwin": message, "linux": `-e " &amp; &lt;b&gt;beep&lt;/b&gt; \\n`} {
		_, plain := notification(system, "", "")
		options := plain[:slices.Index(plain, "--")+1]
		if _, args := notification(system, "title", message); len(options) == 0 || !slices.Equal(args, append(options, "title", want)) {
			t.Errorf("%s: %q", system, args)
		}
	}
}
