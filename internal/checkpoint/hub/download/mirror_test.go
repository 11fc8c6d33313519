package download

import (
	"context"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/hubtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestPausesAreAsTheServerAsks(t *testing.T) {
	const limit, noon = `"api";r=0;t=200`, "Mon, 01 Jan 2001 12:00:00 GMT"
	for _, test := range []struct {
		status int
		header http.Header
		want   string
	}{
		{429, http.Header{"Ratelimit": {limit}}, "3m20s"},
		{429, http.Header{"Ratelimit": {limit}, "Retry-After": {"7"}}, "7s"},
		{429, http.Header{"Ratelimit": {`"api";r=0;t=99999999999999`}}, "5m0s"},
		{503, http.Header{"Ratelimit": {limit}}, "1ms"},
		{503, http.Header{"Date": {noon}, "Retry-After": {"Mon, 01 Jan 2001 12:00:42 GMT"}}, "42s"},
		{503, http.Header{"Retry-After": {noon}}, "1ms"},
	} {
		h := hubtest.New(t, plainModel())
		h.Intercept = func(w http.ResponseWriter, _ *http.Request) bool {
			maps.Copy(w.Header(), test.header)
			w.WriteHeader(test.status)
			return true
		}
		ctx, stop := context.WithCancel(t.Context())
		c, note := newClient(t), ""
		c.Note = func(message string) {
			note = message
			stop()
		}
		if _, err := c.Model(ctx, hub.Name{Repo: hubtest.Repo, Revision: "main"}, ""); err == nil || !strings.HasSuffix(note, "again in "+test.want) {
			t.Errorf("%d with %v: %q, then %v", test.status, test.header, note, err)
		}
		stop()
	}
}

func TestMirrorWithoutSizes(t *testing.T) {
	for _, sent := range [][]byte{weights, weights[:len(weights)-1]} {
		h := hubtest.New(t, plainModel())
		transfers := 0
		h.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.HasSuffix(r.URL.Path, "model.safetensors") {
				return false
			}
			w.Header().Set("Etag", hubtest.Hash(r.URL.Path, weights))
			_ = http.NewResponseController(w).Flush() // so no length is sent
			if r.Method == http.MethodGet {
				transfers++
				_, _ = w.Write(sent)
			}
			return true
		}
		path, err := pull(t, "main")
		if len(sent) < len(weights) {
			testkit.WantError(t, err, "did not have the hash")
			continue
		}
		wantWeights(t, path, err)
		if _, err := pull(t, "main"); err != nil || transfers != 1 {
			t.Errorf("two pulls made %d transfers: %v", transfers, err)
		}
	}
}

func TestTransformersOffline(t *testing.T) {
	h := hubtest.New(t, plainModel())
	t.Setenv("TRANSFORMERS_OFFLINE", "1")
	_, err := pull(t, "main")
	if testkit.WantError(t, err, "TRANSFORMERS_OFFLINE"); len(h.Requests()) > 0 {
		t.Error("it made a request")
	}
	t.Setenv("HF_HUB_OFFLINE", "0") // which wins
	path, err := pull(t, "main")
	wantWeights(t, path, err)
}
