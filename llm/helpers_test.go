package llm_test

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

const (
	models = "../testdata/models/"
	packed = models + "packed"
	hybrid = models + "qwen35-hadamard/q2_0.gguf"
)

type expectation struct {
	Prompt     string
	PromptIDs  []int     `json:"prompt_ids"`
	GreedyIDs  []int     `json:"greedy_ids"`
	GreedyText string    `json:"greedy_text"`
	Logits     []float32 `json:"last_logits"`
	MeanLoss   float64   `json:"mean_nll"`
	Chat       struct {
		Messages []llm.Message
		IDs      []int
	}
}

func expected(t *testing.T) expectation {
	return testkit.ReadJSON[expectation](t, packed+"/expected.json")
}

func bundled(t testing.TB, input string) []byte {
	return modeltest.Converted(t, convert.Options{Input: input, Bundle: true})
}

// loaded returns a model that is closed when the test ends. A nil tokenizer takes the bundled one.
func loaded(t testing.TB, file []byte, tokenizer fs.FS, o llm.Options) *llm.Model {
	t.Helper()
	m, err := llm.New(testkit.Must(tritfmt.Parse(file)), tokenizer, o)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, m.Close()) })
	return m
}

func trained(t testing.TB, o llm.Options) *llm.Model { return loaded(t, demo.Model, nil, o) }

// tokenizerWith returns the files of packed's tokenizer, with some replaced.
func tokenizerWith(changes map[string]string) fs.FS {
	files := fstest.MapFS{}
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		files[name] = &fstest.MapFile{Data: testkit.Must(os.ReadFile(packed + "/" + name))}
	}
	for name, text := range changes {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

// generate also checks that the emitted tokens add up to the result. Any goroutine may call it.
func generate(t testing.TB, m *llm.Model, r llm.Request) llm.Result {
	t.Helper()
	var ids []int
	var text string
	result, err := m.Generate(t.Context(), r, func(token llm.Token) error {
		ids, text = append(ids, token.ID), text+token.Text
		return nil
	})
	if err != nil || !slices.Equal(ids, result.IDs) || text != result.Text {
		t.Errorf("emitted %v, %q; the result is %v, %q, %v", ids, text, result.IDs, result.Text, err)
	}
	return result
}

func wantIs(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("got %v, want %v", err, target)
		}
	}
}

// together runs n functions at once.
func together(n int, do func(i int)) {
	var running sync.WaitGroup
	for i := range n {
		running.Add(1)
		go func() {
			defer running.Done()
			do(i)
		}()
	}
	running.Wait()
}

// await returns once the model's figures satisfy a condition. The test's own timeout bounds it.
func await(m *llm.Model, condition func(llm.Stats) bool) {
	for !condition(m.Stats()) {
		time.Sleep(time.Millisecond)
	}
}

// counting returns n ids from first on, below 500.
func counting(first, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = (first + i*i) % 500
	}
	return ids
}
