package e2e

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/net/websocket"
)

// credential returns a request's key, whichever way it came.
func credential(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") + r.Header.Get("X-Api-Key")
}

// serveAPI adds to a mock what wants the key in $WORK/key.
func serveAPI(mux *http.ServeMux, work string) {
	guarded := func(path string, h http.HandlerFunc) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if key, _ := os.ReadFile(work + "/key"); credential(r) == strings.TrimSpace(string(key)) {
				h(w, r)
				return
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="mock"`)
			w.WriteHeader(http.StatusUnauthorized)
		})
	}
	guarded("/api/", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintln(w, "welcome", r.Proto, n)
	})
	guarded("/api/echo", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Echo", credential(r))
		fmt.Fprintln(w, credential(r), base64.StdEncoding.EncodeToString([]byte("a:"+credential(r))), r.Header.Get("Authorization"))
	})
	// It answers each line with an event before it reads the next, and ends with a trailer as gRPC does.
	guarded("/api/events", func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		w.Header().Set("Content-Type", "text/event-stream")
		_ = control.EnableFullDuplex() // HTTP/2 always is
		for lines := bufio.NewScanner(r.Body); control.Flush() == nil && lines.Scan(); {
			fmt.Fprintf(w, "data: %s\n", lines.Text())
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	guarded("/api/socket", websocket.Handler(func(c *websocket.Conn) {
		for lines := bufio.NewScanner(c); lines.Scan(); {
			fmt.Fprintf(c, "data: %s\n", lines.Text())
		}
	}).ServeHTTP)
	git, _ := exec.LookPath("git") // every script needs it
	guarded("/git/", func(w http.ResponseWriter, r *http.Request) {
		r.TransferEncoding = nil // http-backend reads to the end, but package cgi would refuse
		(&cgi.Handler{
			Path: git, Args: []string{"http-backend"}, Root: "/git", Logger: log.New(io.Discard, "", 0),
			Env: []string{"GIT_PROJECT_ROOT=" + work + "/git", "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
		}).ServeHTTP(w, r)
	})
}

// call URL prints what Go's client gets with $KEY.
func call() {
	reply := send(http.DefaultClient, http.MethodGet, os.Args[1], nil)
	_, err := io.Copy(os.Stdout, reply.Body)
	must(err)
	must(reply.Body.Close())
}

func send(client *http.Client, method, url string, body io.Reader) *http.Response {
	request, err := http.NewRequest(method, url, body)
	must(err)
	request.Header.Set("Authorization", "Bearer "+os.Getenv("KEY"))
	reply, err := client.Do(request)
	must(err)
	return reply
}

// converse 1|2|socket HOST sends a line only when the last was answered, so it hangs if either is held back.
func converse() {
	talk := func(out io.Writer, in *bufio.Reader) {
		for i := range 3 {
			fmt.Fprintln(out, "turn", i)
			line, err := in.ReadString('\n')
			must(err)
			fmt.Print(line)
		}
	}
	if os.Args[1] == "socket" {
		config, err := websocket.NewConfig("wss://"+os.Args[2]+"/api/socket", "https://"+os.Args[2])
		must(err)
		config.Header.Set("Authorization", "Bearer "+os.Getenv("KEY"))
		conn, err := websocket.DialConfig(config)
		must(err)
		talk(conn, bufio.NewReader(conn))
		return
	}
	body, out := io.Pipe()
	versions := new(http.Protocols)
	versions.SetHTTP1(os.Args[1] == "1")
	versions.SetHTTP2(os.Args[1] == "2")
	reply := send(&http.Client{Transport: &http.Transport{Protocols: versions}}, http.MethodPost, "https://"+os.Args[2]+"/api/events", body)
	defer reply.Body.Close()
	talk(out, bufio.NewReader(reply.Body))
	must(out.Close())
	_, err := io.Copy(io.Discard, reply.Body)
	must(err)
	fmt.Println(reply.Proto, "status", reply.Trailer.Get("Grpc-Status"))
}
