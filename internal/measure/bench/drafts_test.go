package bench

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// BenchmarkDraftOfTwoLayers takes a model of random weights with BF16 scale groups, and makes its first two
// layers the draft model. Scaling down what the other layers add makes the two agree on most tokens.
func BenchmarkDraftOfTwoLayers(b *testing.B) {
	const kept = 2
	original := testkit.Must(os.ReadFile(benchFile(b, "TRIT_BENCH_MODEL")))
	dropped := func(name string) bool {
		var layer int
		_, err := fmt.Sscanf(name, "model.layers.%d.", &layer)
		return err == nil && layer >= kept
	}
	fainter := func(b *testing.B, factor float32) string {
		return modeltest.Saved(b, modeltest.Edited(b, original, func(p modeltest.Parts) {
			for name, tensor := range p.Tensors {
				addsToResidual := strings.HasSuffix(name, "o_proj.weight.scales") || strings.HasSuffix(name, "down_proj.weight.scales")
				if dropped(name) && addsToResidual {
					scale(tensor, factor)
				}
			}
		}))
	}
	small := modeltest.Edited(b, original, func(p modeltest.Parts) {
		p.Config["num_hidden_layers"] = kept
		for name := range p.Tensors {
			if dropped(name) {
				delete(p.Tensors, name)
			}
		}
	})
	contrary := modeltest.Edited(b, small, func(p modeltest.Parts) { scale(p.Tensors["model.norm.weight"], -1) })

	r := llm.Request{IDs: []int{11, 222, 3333, 44444}, MaxTokens: 128, IgnoreEnd: true, Temperature: 1, TopK: 40}
	for _, factor := range []float32{0.0005, 0.0001} {
		b.Run(fmt.Sprint("scaled-", factor), func(b *testing.B) { raceDrafts(b, fainter(b, factor), modeltest.Saved(b, small), r) })
	}
	b.Run("never", func(b *testing.B) { raceDrafts(b, fainter(b, 0.0005), modeltest.Saved(b, contrary), r) })
}

// BenchmarkDraftModel takes two trained models.
func BenchmarkDraftModel(b *testing.B) {
	model, draft := benchFile(b, "TRIT_BENCH_MODEL"), benchFile(b, "TRIT_BENCH_DRAFT")
	for _, c := range []struct{ name, question string }{
		{"code", "Write a Python class for a binary search tree, with methods to insert, find and delete a key."},
		{"prose", "Write a long story about a lighthouse keeper who finds a message in a bottle."},
	} {
		for _, temperature := range []float64{0, 1} {
			r := llm.Request{Messages: []llm.Message{{Role: "user", Content: c.question}}, MaxTokens: 128, Temperature: temperature, TopK: 40}
			b.Run(fmt.Sprint(c.name, "-at-", temperature), func(b *testing.B) { raceDrafts(b, model, draft, r) })
		}
	}
}

func benchFile(b *testing.B, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		b.Skipf("set %s to a .trit file", variable)
	}
	return path
}

// scale multiplies a dense tensor's elements. In either type, the top 16 bits of one are a BF16.
func scale(t modeltest.Tensor, factor float32) {
	size := 2
	if t.Type == tritfmt.F32 {
		size = 4
	}
	for end := size; end <= len(t.Data); end += size {
		top := t.Data[end-2 : end]
		binary.LittleEndian.PutUint16(top, bf16.FromFloat32(factor*bf16.ToFloat32(binary.LittleEndian.Uint16(top))))
	}
}

// raceDrafts decodes with and without drafts in turn, with a new seed each time, and reports the medians.
func raceDrafts(b *testing.B, path, draft string, r llm.Request) {
	open := func(o llm.Options) *llm.Model {
		o.NoTokenizer = r.IDs != nil
		m := testkit.Must(llm.Open(path, o))
		b.Cleanup(func() { testkit.Check(b, m.Close()) })
		testkit.Check(b, (&Run{Model: m, Choice: llm.Request{TopK: r.TopK}}).WarmUp(b.Context(), 1))
		return m
	}
	plain, drafting := open(llm.Options{NoDrafts: true}), open(llm.Options{Draft: draft})
	before := drafting.Stats()
	var plainSpeeds, gains []float64
	var texts []llm.Result
	var tokens int
	for b.Loop() {
		r.Seed++
		without := testkit.Must(plain.Generate(b.Context(), r, nil))
		with := testkit.Must(drafting.Generate(b.Context(), r, nil))
		if !slices.Equal(with.IDs, without.IDs) {
			b.Fatalf("drafts changed the text to %v from %v", with.IDs, without.IDs)
		}
		texts = append(texts, with)
		tokens += len(with.IDs)
		plainSpeeds = append(plainSpeeds, float64(len(without.IDs)-1)/without.Decode.Seconds())
		gains = append(gains, without.Decode.Seconds()/with.Decode.Seconds())
	}
	after := drafting.Stats()
	small := testkit.Must(llm.Open(draft, llm.Options{NoTokenizer: true}))
	defer func() { testkit.Check(b, small.Close()) }()
	var agreed int
	for i, text := range texts {
		agreed += agreements(b, small, text, sample.Settings{Temperature: r.Temperature, TopK: r.TopK, Seed: uint64(i + 1)})
	}
	b.ReportMetric(float64(agreed)/float64(tokens), "agreement")
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(median(plainSpeeds), "plain-tokens/s")
	b.ReportMetric(median(gains), "times-as-fast")
	b.ReportMetric(float64(after.Guessed-before.Guessed)/float64(tokens), "guessed/token")
	b.ReportMetric(float64(after.Drafted-before.Drafted)/float64(tokens), "kept/token")
}

// agreements counts the tokens of a continuation that another model would have chosen in their places.
func agreements(b *testing.B, m *llm.Model, text llm.Result, settings sample.Settings) (count int) {
	sampler := sample.New(settings, cpu.Best(), nil)
	ids := slices.Concat(text.PromptIDs, text.IDs)
	testkit.Check(b, m.Logits(b.Context(), ids[:len(ids)-1], func(position int, logits []float32) error {
		if position+1 >= len(text.PromptIDs) && sampler.Choose(logits) == ids[position+1] {
			count++
		}
		return nil
	}))
	return count
}
