package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/harness"
)

// A browser is a headless Chromium with one page, driven over its debugging pipe.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *bufio.Reader
	calls   int
	session string
	heard   []string // requests, errors and dialogs
}

type object = map[string]any

func newBrowser(t *testing.T, w *harness.World) *browser {
	t.Helper()
	theirIn, to, errIn := os.Pipe()
	from, theirOut, errOut := os.Pipe()
	// Its own sandbox is not what is tested, and not every machine lets it have one.
	cmd := w.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+w.Dir+"/browser", "--window-size=1300,900")
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	if err := errors.Join(errIn, errOut, from.SetReadDeadline(time.Now().Add(2*patience)), cmd.Start(), theirIn.Close(), theirOut.Close()); err != nil {
		t.Fatal(err)
	}
	b := &browser{t: t, to: to, from: bufio.NewReader(from)}
	t.Cleanup(func() {
		to.Close() // it leaves with its pipe
		_ = cmd.Wait()
		from.Close()
	})
	target := b.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.session = fmt.Sprint(b.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"])
	for _, domain := range []string{"Network", "Log", "Runtime", "Page"} {
		b.call(domain+".enable", object{})
	}
	return b
}

func (b *browser) call(method string, params object) object {
	b.t.Helper()
	b.calls++
	request := object{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	encoded, _ := json.Marshal(request) // it holds only text and numbers
	_, err := b.to.Write(append(encoded, 0))
	for err == nil {
		var reply struct {
			ID     int
			Method string
			Params struct{ Request struct{ URL string } }
			Result object
		}
		if encoded, err = b.from.ReadBytes(0); err == nil {
			err = json.Unmarshal(encoded[:len(encoded)-1], &reply)
		}
		switch {
		case reply.ID == b.calls:
			return reply.Result
		case reply.Method == "Network.requestWillBeSent":
			b.heard = append(b.heard, reply.Params.Request.URL)
		case slices.Contains([]string{"Log.entryAdded", "Runtime.exceptionThrown", "Page.javascriptDialogOpening"}, reply.Method):
			b.heard = append(b.heard, string(encoded))
		}
	}
	b.t.Fatal(method, ": ", err)
	return nil
}

func (b *browser) value(script string) any {
	b.t.Helper()
	result, _ := b.call("Runtime.evaluate", object{"expression": script, "awaitPromise": true})["result"].(object)
	return result["value"]
}

// after runs a script, and waits for a condition.
func (b *browser) after(script, condition string) {
	b.t.Helper()
	b.value(script)
	for deadline := time.Now().Add(patience); b.value(condition) != true; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("after %q, waited in vain for %s; it heard %q and shows\n%s", script, condition, b.heard, b.value("document.body.innerText"))
		}
	}
}

func TestPageInABrowser(t *testing.T) {
	t.Parallel()
	const hostile = `<!--</script><img src=//evil.test/ onerror=alert(1)>`
	w := harness.NewWorld(t, "chromium", "curl")
	w.Write("repo/agent", `printf '\033[31mfirst\033[m words\n'; sleep 0.5; curl -s -o /dev/null http://paste.test/; sleep 0.5
		echo "$1" | tee '"><svg onload=alert(2)>'; printf '\033]8;;javascript:alert(3)\alast words\033]8;;\a\n'`)
	w.Run("oxpen", "run", "--", "sh", "agent", hostile)
	w.Run("oxpen", "export", "-o", "../page.html")
	b, address := newBrowser(t, w), "file://"+w.Dir+"/page.html"
	b.call("Page.navigate", object{"url": address})
	shows := func(selector, want string) string {
		return fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, want)
	}
	b.after("", "document.documentElement.className == 'live' && "+shows("#screen", "last words"))
	for _, part := range []string{"header", "#screen", "#events", "#changes"} {
		b.after("", shows(part, hostile))
	}
	b.after("", shows("#summary", "<svg onload")+" && "+shows("#report", "evidenced")+` && !document.querySelector("img, svg, a:not([href^='#'])")`)

	b.after(`document.querySelector("[data-next=refusals]").click()`, shows(".current", "paste.test")+" && "+shows("#screen", "first words")+" && !"+shows("#screen", "last words"))
	b.after("", `getComputedStyle(document.querySelector("#screen span")).color == "rgb(255, 123, 114)"`)
	b.after(`$("play").click()`, shows("#screen", "last words")+" && "+shows("#play", "Play"))
	b.after(`$("search").value = "PASTE"; $("search").dispatchEvent(new Event("input"))`, `document.querySelectorAll("#events li:not([hidden])").length == 2`)
	for scheme, colour := range map[string]string{"light": "rgb(246, 247, 249)", "dark": "rgb(16, 20, 25)"} {
		b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
		b.after("", fmt.Sprintf("getComputedStyle(document.body).backgroundColor == %q", colour))
	}
	if !slices.Equal(b.heard, []string{address}) {
		t.Errorf("the browser told of %q", b.heard)
	}
	// Should markup ever get in, the page's own policy stops it.
	b.after(`var stopped = []; document.addEventListener("securitypolicyviolation", (e) => stopped.push(e.effectiveDirective));
		document.body.insertAdjacentHTML("beforeend", '<img src="http://127.0.0.1:1/" onerror="window.ran = true">')`, `stopped.length == 2 && !window.ran`)
}
