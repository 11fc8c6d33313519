package hub_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/hubtest"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
	"github.com/tritfmt/tritfmt/llm/hub"
)

const checkpoint = "../../testdata/models/packed"

func pull(t *testing.T, o hub.Options) string {
	t.Helper()
	path, err := hub.Pull(t.Context(), hubtest.Repo, o)
	testkit.Check(t, err)
	return path
}

func ternaryTensors(t *testing.T, path string) (count int) {
	f := testkit.Must(tritfmt.OpenVerified(path))
	defer func() { testkit.Check(t, f.Close()) }()
	for _, tensor := range f.Tensors() {
		if tensor.Type == tritfmt.Trit {
			count++
		}
	}
	return count
}

func TestPulledModelRuns(t *testing.T) {
	hubtest.New(t, hubtest.ReadFolder(checkpoint))
	var begun []string
	path := pull(t, hub.Options{Progress: func(stage string, done, total int64) {
		if done == 0 {
			begun = append(begun, stage)
		} else if done > total {
			t.Errorf("%s: %d of %d", stage, done, total)
		}
	}})
	if stages := slices.Compact(begun); len(stages) < 2 || stages[0] != "download" {
		t.Errorf("the stages were %q", stages)
	}
	m := testkit.Must(llm.Open(path, llm.Options{}))
	defer func() { testkit.Check(t, m.Close()) }()
	want := testkit.ReadJSON[struct {
		Prompt []int `json:"prompt_ids"`
		Greedy []int `json:"greedy_ids"`
	}](t, checkpoint+"/expected.json")
	got := testkit.Must(m.Generate(t.Context(), llm.Request{IDs: want.Prompt, MaxTokens: len(want.Greedy), IgnoreEnd: true}, nil))
	if !slices.Equal(got.IDs, want.Greedy) || m.Info().Name != hubtest.Repo {
		t.Errorf("%s gave %v, want %v", m.Info().Name, got.IDs, want.Greedy)
	}
}

func TestPulledNameNeedsNoNetwork(t *testing.T) {
	h := hubtest.New(t, hubtest.ReadFolder(checkpoint))
	if ternaryTensors(t, pull(t, hub.Options{})) == 0 {
		t.Error("the model is not ternary")
	}
	h.Requests()

	conversions := 0
	dense := hub.Options{KeepDense: []string{"*"}, Progress: func(string, int64, int64) { conversions++ }}
	if ternaryTensors(t, pull(t, dense)) != 0 {
		t.Error("a new KeepDense is ignored")
	}
	conversions = 0
	pull(t, dense)
	if ternaryTensors(t, pull(t, hub.Options{Progress: dense.Progress})) != 0 || conversions > 0 {
		t.Error("the model was converted again")
	}
	if requests := h.Requests(); len(requests) > 0 {
		t.Errorf("asked for %v", requests[0].URL)
	}

	if ternaryTensors(t, pull(t, hub.Options{Refresh: true})) == 0 || len(h.Requests()) == 0 {
		t.Error("Refresh did not ask the Hub and convert")
	}
}

func TestRevisionsStayApart(t *testing.T) {
	h := hubtest.New(t, hubtest.ReadFolder(checkpoint))
	h.Commit("v2", hubtest.ReadFolder("../../testdata/models/llama-packed"))
	first, second := pull(t, hub.Options{}), pull(t, hub.Options{Revision: "v2"})
	if bytes.Equal(testkit.Must(os.ReadFile(first)), testkit.Must(os.ReadFile(second))) {
		t.Error("both revisions give one model")
	}
	if byName := testkit.Must(hub.Pull(t.Context(), hubtest.Repo+"@v2", hub.Options{})); byName != second {
		t.Errorf("the name leads to %s, and the option to %s", byName, second)
	}
}

func TestMistakesComeBeforeAnyRequest(t *testing.T) {
	h := hubtest.New(t, nil)
	for words, o := range map[string]hub.Options{
		"EmbedType": {EmbedType: "f16"},
		"KeepDense": {KeepDense: []string{"["}},
		"NoBundle":  {NoBundle: true},
		`"v2"`:      {Revision: "v2"},
	} {
		_, err := hub.Pull(t.Context(), hubtest.Repo+"@v1", o)
		testkit.WantError(t, err, words)
	}
	if n := len(h.Requests()); n > 0 {
		t.Errorf("%d requests", n)
	}
}

func TestCancelledPullLeavesNoModel(t *testing.T) {
	h := hubtest.New(t, hubtest.ReadFolder(checkpoint))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := hub.Pull(ctx, hubtest.Repo, hub.Options{Progress: func(stage string, _, _ int64) {
		if stage != "download" {
			cancel()
		}
	}})
	left := testkit.Must(os.ReadDir(filepath.Join(h.Cache, "models--org--model", "tritfmt")))
	if !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}

func TestPullRemovesWhatAKilledOneLeft(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs advisory locks")
	}
	hubtest.New(t, hubtest.ReadFolder(checkpoint))
	folder := filepath.Dir(pull(t, hub.Options{}))
	abandoned, foreign := filepath.Join(folder, ".trit-0123456789abcdef.tmp"), filepath.Join(folder, ".trit-notes.tmp")
	testkit.Check(t, os.WriteFile(abandoned, []byte("half a model"), 0o666))
	testkit.Check(t, os.WriteFile(foreign, []byte("not ours"), 0o666))
	live := testkit.Must(atomicfile.Create(filepath.Join(folder, "v2.trit")))
	testkit.Must(live.WriteString("half a model"))

	pull(t, hub.Options{Refresh: true})
	if _, err := os.Stat(abandoned); !os.IsNotExist(err) {
		t.Errorf("the abandoned file is left: %v", err)
	}
	testkit.Must(os.Stat(foreign))
	testkit.Check(t, live.Commit())
}

func TestConvertWritesBesideItsSource(t *testing.T) {
	source := filepath.Join(t.TempDir(), "model-v1.5")
	testkit.Check(t, os.CopyFS(source, os.DirFS(checkpoint)))
	path := testkit.Must(hub.Convert(t.Context(), source+"/", hub.Options{}))
	if path != source+".trit" || ternaryTensors(t, path) == 0 {
		t.Errorf("wrote %s", path)
	}
}
