// Package hubtest is a Hugging Face Hub on loopback, for tests. It answers as
// the source of huggingface_hub expects: small files by a redirect within the
// Hub, and large ones by a redirect to another server.
package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Repo is the name of the Hub's one model.
const Repo = "org/model"

// Files maps paths to contents.
type Files map[string][]byte

// ReadFolder returns the files at the top of a folder.
func ReadFolder(dir string) Files {
	files := Files{}
	for _, e := range testkit.Must(os.ReadDir(dir)) {
		files[e.Name()] = testkit.Must(os.ReadFile(filepath.Join(dir, e.Name())))
	}
	return files
}

// A Hub is two servers. Change it only while no request is under way.
type Hub struct {
	Site, Storage *httptest.Server
	Cache         string // the folder that the environment names
	Token         string // if set, the model is gated
	// Intercept sees each request first, and reports whether it has answered it.
	Intercept func(w http.ResponseWriter, r *http.Request) bool

	refs    map[string]string
	commits map[string]Files

	mu       sync.Mutex
	requests []*http.Request
}

// New starts a Hub with files on its main branch, and points the environment at it and at an empty cache.
func New(t *testing.T, files Files) *Hub {
	home := t.TempDir()
	h := &Hub{Cache: filepath.Join(home, "hub"), refs: map[string]string{}, commits: map[string]Files{}}
	h.Commit("main", files)
	site := http.NewServeMux()
	site.HandleFunc("/api/models/"+Repo+"/revision/{revision}", h.list)
	site.HandleFunc("/"+Repo+"/resolve/{revision}/{file...}", h.resolve)
	site.HandleFunc("/api/resolve-cache/{hash}", h.contents)
	site.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusUnauthorized, "RepoNotFound") })
	storage := http.NewServeMux()
	storage.HandleFunc("/large/{hash}", h.contents)
	h.Site, h.Storage = h.start(t, site), h.start(t, storage)

	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "HF_") || strings.HasPrefix(name, "HUGGING") || name == "TRANSFORMERS_OFFLINE" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HF_HOME", home)
	t.Setenv("HF_ENDPOINT", h.Site.URL+"/")
	return h
}

func (h *Hub) start(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.requests = append(h.requests, r.Clone(r.Context()))
		h.mu.Unlock()
		if h.Intercept == nil || !h.Intercept(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

// Commit points a branch at new files, and returns the commit.
func (h *Hub) Commit(branch string, files Files) string {
	commit := fmt.Sprintf("%040x", len(h.commits)+1)
	h.commits[commit], h.refs[branch], h.refs[commit] = files, commit, commit
	return commit
}

// Requests returns the requests to both servers since it was last called.
func (h *Hub) Requests() []*http.Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

// Hash returns a file's ETag. The Hub keeps weights outside Git, under their SHA-256.
func Hash(file string, contents []byte) string {
	if isLarge(file) {
		return fmt.Sprintf("%x", sha256.Sum256(contents))
	}
	return fmt.Sprintf("%x", sha1.Sum(slices.Concat(fmt.Appendf(nil, "blob %d\x00", len(contents)), contents)))
}

func isLarge(file string) bool {
	return strings.HasSuffix(file, ".safetensors") || strings.HasSuffix(file, ".gguf")
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func (h *Hub) list(w http.ResponseWriter, r *http.Request) {
	commit, ok := h.refs[r.PathValue("revision")]
	if !ok {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
		return
	}
	siblings := []map[string]string{}
	for file := range h.commits[commit] {
		siblings = append(siblings, map[string]string{"rfilename": file})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"id": Repo, "sha": commit, "siblings": siblings})
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request) {
	commit, file := h.refs[r.PathValue("revision")], r.PathValue("file")
	contents, ok := h.commits[commit][file]
	hash := Hash(file, contents)
	w.Header().Set("X-Repo-Commit", commit)
	w.Header().Set("X-Linked-Etag", strconv.Quote(hash))
	switch {
	case h.Token != "" && r.Header.Get("Authorization") != "Bearer "+h.Token:
		refuse(w, http.StatusUnauthorized, "GatedRepo")
	case !ok:
		refuse(w, http.StatusNotFound, "EntryNotFound")
	case isLarge(file):
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(contents)))
		http.Redirect(w, r, h.Storage.URL+"/large/"+hash+"?signature=secret", http.StatusFound)
	default:
		http.Redirect(w, r, "/api/resolve-cache/"+hash, http.StatusTemporaryRedirect)
	}
}

func (h *Hub) contents(w http.ResponseWriter, r *http.Request) {
	for _, files := range h.commits {
		for file, contents := range files {
			if hash := Hash(file, contents); hash == r.PathValue("hash") {
				if !isLarge(file) {
					w.Header().Set("Etag", "W/"+strconv.Quote(hash))
				}
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(contents))
				return
			}
		}
	}
	http.NotFound(w, r)
}
