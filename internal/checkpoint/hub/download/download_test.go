package download

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/hubtest"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
	"github.com/tritfmt/tritfmt/internal/sys/filelock"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Go reads the proxy's variables once, and never uses a proxy for loopback.
// Only TestProxy has another host, and it dials nothing but its own servers.
func TestMain(m *testing.M) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY"} {
		_ = os.Unsetenv(name)
		_ = os.Unsetenv(strings.ToLower(name))
	}
	_ = os.Setenv("all_proxy", "http://proxy.test:3128")
	_ = AdoptAllProxy()
	os.Exit(m.Run())
}

var weights = bytes.Repeat([]byte("0123456789abcdefghi"), 10000)

func plainModel() hubtest.Files {
	return hubtest.Files{
		"config.json": []byte("{}\n"), "tokenizer.json": []byte("[]"), "model.safetensors": weights, "chat_template.jinja": {},
		"tokenizer.model": {1}, "README.md": {2}, "pytorch_model.bin": {3}, "onnx/model.onnx": {4}, "m.gguf": {5},
	}
}

func newClient(t *testing.T) *Client {
	c := testkit.Must(FromEnvironment())
	c.firstPause = time.Millisecond
	t.Cleanup(c.Close)
	return c
}

func pull(t *testing.T, revision string) (string, error) {
	return newClient(t).Model(t.Context(), hub.Name{Repo: hubtest.Repo, Revision: revision}, "")
}

func wantWeights(t *testing.T, path string, err error) {
	t.Helper()
	testkit.Check(t, err)
	if !bytes.Equal(testkit.Must(os.ReadFile(path)), weights) {
		t.Errorf("%s does not hold the weights", path)
	}
}

// tree lists the files below a folder, but for the locks.
func tree(dir string) (files []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && !strings.HasSuffix(path, ".lock") {
			files = append(files, path)
		}
		return err
	})
	return files
}

func isTransfer(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/large/")
}

// ranges returns the Range header of each transfer of weights.
func ranges(h *hubtest.Hub) (asked []string) {
	for _, r := range h.Requests() {
		if isTransfer(r) {
			asked = append(asked, r.Header.Get("Range"))
		}
	}
	return asked
}

// onTransfer has answer take the first count transfers of weights.
func onTransfer(h *hubtest.Hub, count int32, answer http.HandlerFunc) {
	var seen atomic.Int32
	h.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if !isTransfer(r) || seen.Add(1) > count {
			return false
		}
		answer(w, r)
		return true
	}
}

// sendSome promises the rest of the weights, and sends n bytes.
func sendSome(n int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var start int
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start)
		w.Header().Set("Content-Length", strconv.Itoa(len(weights)-start))
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, len(weights)-1, len(weights)))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = w.Write(weights[start:][:n])
		_ = http.NewResponseController(w).Flush()
	}
}

func TestLayout(t *testing.T) {
	h := hubtest.New(t, plainModel())
	path, err := pull(t, "main")
	wantWeights(t, path, err)
	repo, commit := filepath.Join(h.Cache, "models--org--model"), fmt.Sprintf("%040d", 1)
	want := []string{
		// The first three are from "git hash-object".
		"blobs/0967ef424bce6791893e9a57bb952f80fd536e93", "blobs/0637a088a01e8ddab3bf3fa98dbe804cbde1a0dc",
		"blobs/e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "blobs/" + hubtest.Hash(".gguf", weights), "refs/main",
	}
	for _, file := range []string{"chat_template.jinja", "config.json", "model.safetensors", "tokenizer.json"} {
		want = append(want, "snapshots/"+commit+"/"+file)
	}
	if slices.Sort(want); !slices.Equal(tree(repo), want) {
		t.Errorf("the cache holds %q\nwant %q", tree(repo), want)
	}
	if ref := testkit.Must(os.ReadFile(filepath.Join(repo, "refs", "main"))); string(ref) != commit {
		t.Errorf("refs/main is %q", ref)
	}
	if target, err := os.Readlink(path); err == nil && filepath.ToSlash(target) != "../../blobs/"+hubtest.Hash(".gguf", weights) {
		t.Errorf("the link leads to %s", target)
	}
}

func TestWithoutSymlinks(t *testing.T) {
	hubtest.New(t, plainModel())
	t.Setenv("HF_HUB_DISABLE_SYMLINKS", "1")
	path, err := pull(t, "main")
	wantWeights(t, path, err)
	if !testkit.Must(os.Lstat(path)).Mode().IsRegular() {
		t.Error("the file is a link")
	}
}

func TestTransfersOnlyWhatIsMissingOrDamaged(t *testing.T) {
	h := hubtest.New(t, plainModel())
	transfers := func(revision string, want int) string {
		t.Helper()
		path, err := pull(t, revision)
		wantWeights(t, path, err)
		if got := len(ranges(h)); got != want {
			t.Errorf("%d transfers, want %d", got, want)
		}
		return path
	}
	first := transfers("main", 1)
	transfers("main", 0)
	commit := h.Commit("refs/pr/1", plainModel())
	if second := transfers("refs/pr/1", 0); second == first || second != transfers(commit, 0) {
		t.Errorf("the revision is at %s", second)
	}
	if dir := testkit.Must(hub.Snapshot(filepath.Join(h.Cache, "models--org--model"), "refs/pr/1")); filepath.Base(dir) != commit {
		t.Errorf("the ref leads to %s", dir)
	}
	testkit.Check(t, os.WriteFile(first, make([]byte, len(weights)), 0o666))
	transfers("main", 1)
}

func TestRecovers(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for name, test := range map[string]struct {
		count  int32
		answer http.HandlerFunc
		ranges string
	}{
		"busy":                                   {2, status(503), ",,"},
		"limited":                                {1, status(429), ","},
		"cut":                                    {2, sendSome(700), ",bytes=700-,bytes=1400-"},
		"cut more often than there are attempts": {7, sendSome(1), ",bytes=1-,bytes=2-,bytes=3-,bytes=4-,bytes=5-,bytes=6-,bytes=7-"},
		"corrupt":                                {1, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, len(weights))) }, ","},
		"ignores Range": {2, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Range") == "" {
				sendSome(700)(w, r)
			} else {
				_, _ = w.Write(weights)
			}
		}, ",bytes=700-"},
	} {
		t.Run(name, func(t *testing.T) {
			h := hubtest.New(t, plainModel())
			onTransfer(h, test.count, test.answer)
			path, err := pull(t, "main")
			wantWeights(t, path, err)
			if got := strings.Join(ranges(h), ","); got != test.ranges {
				t.Errorf("asked for %q, want %q", got, test.ranges)
			}
		})
	}
}

func stall(w http.ResponseWriter, r *http.Request) {
	sendSome(5000)(w, r)
	<-r.Context().Done()
}

func TestSilentServer(t *testing.T) {
	onTransfer(hubtest.New(t, plainModel()), 1, stall)
	c := newClient(t)
	c.patience = 300 * time.Millisecond
	var notes string
	c.Note = func(note string) { notes += note }
	path, err := c.Model(t.Context(), hub.Name{Repo: hubtest.Repo, Revision: "main"}, "")
	wantWeights(t, path, err)
	testkit.WantError(t, errors.New(notes), "silent for 300ms", "trying again")
}

// The whole transfer takes longer than the client's patience, but no pause in it comes near.
func TestSlowServerIsNotSilent(t *testing.T) {
	const patience, pieces = 500 * time.Millisecond, 100
	onTransfer(hubtest.New(t, plainModel()), 1, func(w http.ResponseWriter, _ *http.Request) {
		for piece := range slices.Chunk(weights, len(weights)/pieces) {
			_, _ = w.Write(piece)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(2 * patience / pieces)
		}
	})
	c := newClient(t)
	c.patience = patience
	c.Note = func(note string) { t.Error(note) }
	path, err := c.Model(t.Context(), hub.Name{Repo: hubtest.Repo, Revision: "main"}, "")
	wantWeights(t, path, err)
}

func TestResumesAfterInterruption(t *testing.T) {
	h := hubtest.New(t, plainModel())
	onTransfer(h, 1, stall)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx = progress.With(ctx, func(done, _ int64) {
		if done == 5000 {
			cancel()
		}
	})
	if _, err := newClient(t).Model(ctx, hub.Name{Repo: hubtest.Repo, Revision: "main"}, ""); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if files := strings.Join(tree(h.Cache), " "); strings.Contains(files, "refs") || strings.Contains(files, "safetensors") {
		t.Errorf("half a model is on show: %s", files)
	}
	path, err := pull(t, "main")
	wantWeights(t, path, err)
	if got := ranges(h); !slices.Equal(got, []string{"", "bytes=5000-"}) {
		t.Errorf("asked for %q", got)
	}
}

func TestBadLeftovers(t *testing.T) {
	for _, size := range []int{100, len(weights), len(weights) + 1} {
		h := hubtest.New(t, plainModel())
		partial := filepath.Join(h.Cache, "models--org--model", "blobs", hubtest.Hash(".gguf", weights)+".incomplete")
		testkit.Check(t, atomicfile.WriteFile(partial, strings.Repeat("x", size)))
		path, err := pull(t, "main")
		wantWeights(t, path, err)
	}
}

func TestLeftoverLinkIsNotWrittenThrough(t *testing.T) {
	h := hubtest.New(t, plainModel())
	blobs, outside := filepath.Join(h.Cache, "models--org--model", "blobs"), t.TempDir()
	testkit.Check(t, os.MkdirAll(blobs, 0o777))
	if os.Symlink(filepath.Join(outside, "x"), filepath.Join(blobs, hubtest.Hash(".gguf", weights)+".incomplete")) != nil {
		t.Skip("there are no symbolic links here")
	}
	path, err := pull(t, "main")
	if wantWeights(t, path, err); len(tree(outside)) > 0 {
		t.Errorf("wrote %q", tree(outside))
	}
}

func TestGivesUp(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"did not have the hash": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, len(weights))) },
		"ended at byte 10 of":   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(weights[:10]) },
		"after 6 attempts":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) },
		"forbidden":             func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(403) },
		"without end":           func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.String(), http.StatusFound) },
		"EOF":                   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"more than the file's size": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "999999")
		},
		"the range": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Range", "bytes 5-9/10")
			w.WriteHeader(http.StatusPartialContent)
		},
	} {
		t.Run(want, func(t *testing.T) {
			h := hubtest.New(t, plainModel())
			onTransfer(h, 1000, answer)
			_, err := pull(t, "main")
			testkit.WantError(t, err, "org/model: model.safetensors: ", want)
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("the message shows a signed address: %v", err)
			}
			for _, file := range tree(h.Cache) {
				if strings.HasSuffix(file, ".safetensors") || strings.HasSuffix(file, hubtest.Hash(".gguf", weights)) {
					t.Errorf("%s is in place", file)
				}
			}
		})
	}
}

func TestTokenGoesToTheHubAlone(t *testing.T) {
	h := hubtest.New(t, plainModel())
	h.Token = "hf_right"
	_, err := pull(t, "main")
	testkit.WantError(t, err, "gated", "HF_TOKEN")
	t.Setenv("HF_TOKEN", "hf_wrong")
	_, err = pull(t, "main")
	testkit.WantError(t, err, "gated", "yours is not")

	t.Setenv("HF_TOKEN", h.Token)
	h.Requests()
	path, err := pull(t, "main")
	wantWeights(t, path, err)
	for _, r := range h.Requests() {
		if toHub, sent := "http://"+r.Host == h.Site.URL, r.Header.Get("Authorization") != ""; sent != toHub {
			t.Errorf("%s%s: token sent: %v", r.Host, r.URL, sent)
		}
	}
}

func TestTokenDoesNotFollowARedirectToPlainHTTP(t *testing.T) {
	hubtest.New(t, nil)
	t.Setenv("HF_ENDPOINT", "https://hub.test")
	t.Setenv("HF_TOKEN", "hf_secret")
	c := newClient(t)
	tokens := map[string]string{}
	// Nothing is dialled: both schemes are answered here.
	answer := roundTripper(func(r *http.Request) *http.Response {
		tokens[r.URL.Scheme] = r.Header.Get("Authorization")
		w := httptest.NewRecorder()
		if r.URL.Scheme == "https" {
			http.Redirect(w, r, "http://hub.test"+r.URL.Path, http.StatusFound)
		} else {
			w.WriteHeader(http.StatusNotFound)
		}
		response := w.Result()
		response.Request = r
		return response
	})
	c.transport.TLSNextProto = map[string]func(string, *tls.Conn) http.RoundTripper{}
	c.transport.RegisterProtocol("https", answer)
	c.transport.RegisterProtocol("http", answer)
	_, err := c.Model(t.Context(), hub.Name{Repo: hubtest.Repo, Revision: "main"}, "")
	if want := map[string]string{"https": "Bearer hf_secret", "http": ""}; !maps.Equal(tokens, want) {
		t.Errorf("sent %q, and got %v", tokens, err)
	}
}

type roundTripper func(*http.Request) *http.Response

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }

func TestProxy(t *testing.T) {
	h := hubtest.New(t, plainModel())
	t.Setenv("HF_ENDPOINT", "http://hub.test")
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(testkit.Must(url.Parse(h.Site.URL)))
	}})
	defer proxy.Close()
	c := newClient(t)
	c.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == "proxy.test:3128" {
			address = proxy.Listener.Addr().String()
		} else if address != h.Storage.Listener.Addr().String() {
			return nil, fmt.Errorf("%s is dialled directly", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	path, err := c.Model(t.Context(), hub.Name{Repo: hubtest.Repo, Revision: "main"}, "")
	wantWeights(t, path, err)
}

func TestRefusals(t *testing.T) {
	h := hubtest.New(t, plainModel())
	_, err := pull(t, "v9")
	testkit.WantError(t, err, "org/model@v9", "no such branch")
	_, err = newClient(t).Model(t.Context(), hub.Name{Repo: "org/other", Revision: "main"}, "")
	testkit.WantError(t, err, "org/other", "no such model")
	if n := len(h.Requests()); n != 2 || len(tree(h.Cache)) > 0 {
		t.Errorf("%d requests, and the cache holds %q", n, tree(h.Cache))
	}
	t.Setenv("HF_ENDPOINT", "hub")
	_, err = FromEnvironment()
	testkit.WantError(t, err, "HF_ENDPOINT")
}

// A server chooses the names of files, blobs and commits.
func TestNamesStayInTheCache(t *testing.T) {
	index := func(shard string) hubtest.Files {
		return hubtest.Files{"config.json": {}, shard: weights, "model" + indexSuffix: fmt.Appendf(nil, `{"weight_map":{"w":%q}}`, shard)}
	}
	for _, files := range []hubtest.Files{{"../../../../m.gguf": weights}, {"/m.gguf": weights}, {`..\m.gguf`: weights}, index("../../../../m.safetensors")} {
		hubtest.New(t, files)
		_, err := pull(t, "main")
		testkit.WantError(t, err, "not safe")
	}
	for want, answer := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"wrong commit": func(w http.ResponseWriter, _ *http.Request) bool {
			fmt.Fprint(w, `{"sha":"../../../x","siblings":[{"rfilename":"m.gguf"}]}`)
			return true
		},
		"not a hash": func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("Etag", `"../../../x"`)
			return r.Method == http.MethodHead
		},
		"not a list of files": func(w http.ResponseWriter, _ *http.Request) bool {
			fmt.Fprint(w, "<html>Please sign in")
			return true
		},
	} {
		h := hubtest.New(t, plainModel())
		h.Intercept = answer
		_, err := pull(t, "main")
		testkit.WantError(t, err, want)
		if written := tree(filepath.Dir(h.Cache)); len(written) > 0 {
			t.Errorf("wrote %q", written)
		}
	}
}

func TestPullsAtOnce(t *testing.T) {
	h := hubtest.New(t, plainModel())
	path := filepath.Join(t.TempDir(), "lock")
	a, b := testkit.Must(create(path)), testkit.Must(create(path))
	hasLocks := filelock.Try(a) == nil && filelock.Try(b) != nil
	if testkit.Check(t, errors.Join(a.Close(), b.Close())); !hasLocks {
		t.Skip("this system has no file locks")
	}
	var group sync.WaitGroup
	for range 4 {
		c := newClient(t)
		group.Add(1)
		go func() {
			defer group.Done()
			if _, err := c.Model(t.Context(), hub.Name{Repo: hubtest.Repo, Revision: "main"}, ""); err != nil {
				t.Error(err)
			}
		}()
	}
	group.Wait()
	if got := ranges(h); len(got) != 1 {
		t.Errorf("the transfers are %q, want one", got)
	}
}

func TestOffline(t *testing.T) {
	h := hubtest.New(t, plainModel())
	testkit.Must(pull(t, "main"))
	h.Requests()
	t.Setenv("HF_HUB_OFFLINE", "1")
	path, err := pull(t, "main")
	wantWeights(t, path, err)
	_, err = pull(t, "v2")
	testkit.WantError(t, err, "HF_HUB_OFFLINE")
	if n := len(h.Requests()); n > 0 {
		t.Errorf("%d requests", n)
	}
}

func TestChoice(t *testing.T) {
	for _, test := range []struct{ files, asked, want string }{
		{"a-F16.gguf a-Q4_K_M.gguf a-TQ1_0.gguf a-TQ2_0.gguf", "", "a-TQ2_0.gguf"},
		{"a-PQ2_0.gguf a-PQ2_0-mtp.gguf a-PTQ1_0-mtp.gguf a-TQ2_0.gguf", "", "a-PQ2_0-mtp.gguf"},
		{"a-F16-mtp.gguf a-PQ2_0.gguf a-PQ2_0-no-mtp.gguf mtp-a-TQ2_0.gguf", "", "a-PQ2_0.gguf"},
		{"m-TQ1_0-head-F16.gguf m-TQ2_0-head-F16.gguf m-TQ2_0-head-Q4_K.gguf", "", "m-TQ2_0-head-F16.gguf"},
		{"a-F16.gguf a-TQ2_0.gguf", "a-F16.gguf", "a-F16.gguf"},
		{"a.Q4_0.gguf a.Q8_0.gguf a.bf16.gguf a.f16.gguf", "", "a.bf16.gguf"},
		{"a-Q2_0_g64.gguf a-Q2_0.gguf a-Q2_K.gguf", "", "a-Q2_0.gguf"},
		{"mmproj-F16.gguf imatrix.gguf m#1?.gguf config.json", "", "m#1?.gguf"},
		{"d/a-00001-of-00002.gguf d/a-00002-of-00002.gguf", "", "d/a-00001-of-00002.gguf d/a-00002-of-00002.gguf"},
		{"a-00001-of-00002.gguf a-00002-of-00002.gguf", "a-00002-of-00002.gguf", "a-00001-of-00002.gguf a-00002-of-00002.gguf"},
		{"config.json consolidated.safetensors model.safetensors.index.json s.safetensors tokenizer.model", "",
			"config.json model.safetensors.index.json s.safetensors tokenizer.model"},
		{"config.json model.safetensors d/config.json d/w.safetensors", "d/w.safetensors", "d/config.json d/w.safetensors"},
		{"config.json hadamard.json hadamard_packing.json model.safetensors", "", "config.json hadamard.json hadamard_packing.json model.safetensors"},
		{"adapter_config.json adapter_model.safetensors config.json w.safetensors", "", "adapter_config.json config.json w.safetensors"},
		{"adapter_config.json adapter_model.safetensors config.json", "", "error: LoRA adapter"},
		{"config.json w.safetensors a.gguf", "", "config.json w.safetensors"},

		{"a-00001-of-00002.gguf", "", "error: a-00002-of-00002.gguf is missing"},
		{"config.json a.safetensors b.safetensors", "", "error: --file among a.safetensors, b.safetensors"},
		{"a.gguf README.md", "README.md", "error: not among its weights: a.gguf"},
		{"config.json pytorch_model.bin", "", "error: pickles"},
		{"adapter_model.safetensors", "", "error: no config.json"},
		{"README.md", "", "error: no .safetensors or .gguf"},
	} {
		files := hubtest.Files{}
		for _, file := range strings.Fields(test.files) {
			files[file] = []byte(`{"weight_map":{"a":"s.safetensors","b":"s.safetensors"}}`)
		}
		h := hubtest.New(t, files)
		_, err := newClient(t).Model(t.Context(), hub.Name{Repo: hubtest.Repo, Revision: "main"}, test.asked)
		if words, fails := strings.CutPrefix(test.want, "error: "); fails {
			testkit.WantError(t, err, words)
			continue
		}
		testkit.Check(t, err)
		if got := strings.Join(tree(testkit.Must(hub.Snapshot(filepath.Join(h.Cache, "models--org--model"), "main"))), " "); got != test.want {
			t.Errorf("of %s, took %s; want %s", test.files, got, test.want)
		}
	}
}

func FuzzListing(f *testing.F) {
	f.Add([]byte(`{"sha":"` + strings.Repeat("a", 40) + `","siblings":[{"rfilename":"a-00001-of-00002.gguf"}],"weight_map":{"a":"b"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = shards("model"+indexSuffix, text)
		s, err := parseListing(hub.Name{Repo: "a/b", Revision: "main"}, text)
		if err != nil {
			return
		}
		if chosen, err := chooseWeights(s.files, "", func(string) {}); err == nil && !slices.Contains(s.files, chosen) {
			t.Errorf("chose %q among %q", chosen, s.files)
		}
	})
}
