package scheduler

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// drafting returns a scheduler on whose clock a forward pass takes a millisecond and all else
// nothing, so that it drafts whenever a guess may be right. A nil small is no draft model.
func drafting(t *testing.T, m, small *model.Model) *Scheduler {
	runner := testkit.Must(model.NewRunner(m, model.RunnerOptions{}))
	var s *Scheduler
	o := Options{clock: func() time.Time {
		passes := s.stats.Passes
		if s.batch.tokens > 0 {
			passes++
		}
		return time.UnixMilli(passes)
	}}
	if small != nil {
		o.Draft = &DraftModel{small, testkit.Must(runner.For(small)), newCache(small, plenty)}
	}
	s = New(m, runner, newCache(m, plenty), o)
	t.Cleanup(s.Close)
	return s
}

// A writer samples a text. Its constraint, once begun, allows even tokens alone.
type writer struct {
	sampler         *sample.Sampler
	ids             []int
	constrainedFrom int
}

func (w *writer) Room() int         { return 32 }
func (w *writer) constrained() bool { return len(w.ids) >= w.constrainedFrom }

func (w *writer) Take(logits []float32) (int, bool) {
	for id := 1; w.constrained() && id < len(logits); id += 2 {
		logits[id] = float32(math.Inf(-1))
	}
	id := w.sampler.Choose(logits)
	w.ids = append(w.ids, id)
	return id, true
}

const written = 48

// write returns the tokens of some texts that are sampled side by side.
func write(t *testing.T, s *Scheduler, prompt []int, settings ...sample.Settings) (texts [][]int) {
	var writers []*writer
	var jobs []*Job
	for _, settings := range settings {
		w := &writer{sampler: sample.New(settings, cpu.Best(), prompt), constrainedFrom: written - 9}
		r := Request{Tokens: prompt, From: len(prompt) - 1, Outputs: written, Client: w, Sampler: w.sampler, AllLogits: w.constrained}
		writers = append(writers, w)
		jobs = append(jobs, testkit.Must(s.Submit(r)))
	}
	for i, j := range jobs {
		<-j.Done()
		testkit.Check(t, j.Err())
		texts = append(texts, writers[i].ids)
	}
	return texts
}

var samplings = []sample.Settings{
	{FrequencyPenalty: 2},
	{Temperature: 1, TopK: 40, Seed: 1},
	{Temperature: 0.8, TopP: 0.9, RepeatPenalty: 1.3, PresencePenalty: 1, Bias: map[int]float64{7: 3}, Seed: 2},
}

// wantPlainTexts compares a drafting scheduler with a plain one, and returns its figures.
func wantPlainTexts(t *testing.T, s *Scheduler, file []byte) Stats {
	t.Helper()
	plain := newRig(t, load(file), plenty, Options{NoDrafts: true})
	long := make([]int, 150) // more than a draft model reads at once
	for i := range long {
		long[i] = i + 1
	}
	for i, settings := range [][]sample.Settings{samplings[:1], samplings[1:2], samplings[2:], samplings} {
		prompt := long[:[]int{3, 150, 140, 20}[i]]
		if got, want := write(t, s, prompt, settings...), write(t, plain.Scheduler, prompt, settings...); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%+v: %v, want %v", settings, got, want)
		}
	}
	return s.Stats()
}

// blurred returns a model whose logits are a little different.
func blurred(t *testing.T, file []byte) []byte {
	return modeltest.Edited(t, file, func(p modeltest.Parts) {
		gains := p.Tensors["model.norm.weight"].Data
		for at := 0; at < len(gains); at += 4 * 4 {
			gain := math.Float32frombits(binary.LittleEndian.Uint32(gains[at:]))
			binary.LittleEndian.PutUint32(gains[at:], math.Float32bits(gain*1.1))
		}
	})
}

func TestADraftModelChangesNoToken(t *testing.T) {
	for name, file := range map[string][]byte{"attention": demo.Model, "recurrent": recurrent(t)} {
		// A model's own guesses are right until the constraint begins, but only if they are made
		// with the right random numbers, penalties, keys and state.
		stats := wantPlainTexts(t, drafting(t, load(file), load(file)), file)
		if stats.Drafted < 6*(written-9)*6/10 {
			t.Errorf("%s drafting for itself: %d of %d guesses were kept", name, stats.Drafted, stats.Guessed)
		}

		// After a wrong guess, the next can be right only if the draft model has gone back.
		stats = wantPlainTexts(t, drafting(t, load(file), load(blurred(t, file))), file)
		if wrong := stats.Guessed - stats.Drafted; stats.Drafted < 100 || wrong < 50 {
			t.Errorf("%s, blurred: %d of %d guesses were kept", name, stats.Drafted, stats.Guessed)
		}
	}
}

func TestABrokenDraftModelFailsNoRequest(t *testing.T) {
	notANumber := func(p modeltest.Parts) {
		binary.LittleEndian.PutUint32(p.Tensors["model.norm.weight"].Data, 0x7fc00000)
	}
	for _, edit := range []func(modeltest.Parts){notANumber, modeltest.Key("max_position_embeddings", 10)} {
		wantPlainTexts(t, drafting(t, load(demo.Model), load(modeltest.Edited(t, demo.Model, edit))), demo.Model)
	}
}

func withDraftBlock(file []byte) *model.Model {
	return testkit.Must(model.Load(testkit.Must(tritfmt.Parse(file)), model.Options{DraftBlock: true}))
}

func blockFile(t *testing.T) []byte {
	return modeltest.Converted(t, convert.Options{Input: "../../../testdata/models/qwen35-mtp/q2_0.gguf"})
}

// The block's weights are random, so a bias leaves it few tokens to be wrong about.
func TestADraftBlockChangesNoToken(t *testing.T) {
	file := blockFile(t)
	s := drafting(t, withDraftBlock(file), nil)
	plain := newRig(t, load(file), plenty, Options{NoDrafts: true})
	few := sample.Settings{Temperature: 8, Bias: map[int]float64{2: 100, 4: 100, 6: 100, 8: 100, 10: 100, 12: 100}}
	for seed := range uint64(3) {
		few.Seed = seed
		if got, want := write(t, s, []int{1, 3, 5}, few), write(t, plain.Scheduler, []int{1, 3, 5}, few); !slices.Equal(got[0], want[0]) {
			t.Errorf("seed %d: %v, want %v", seed, got, want)
		}
	}
	if stats := s.Stats(); stats.Drafted < written || stats.Guessed == stats.Drafted {
		t.Errorf("%d of %d guesses were kept", stats.Drafted, stats.Guessed)
	}
	wantPlainTexts(t, s, file)
}
