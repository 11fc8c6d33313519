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
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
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

func counting(n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = i + 1
	}
	return ids
}

// wantPlainTexts compares a drafting scheduler with a plain one, and returns its figures.
func wantPlainTexts(t *testing.T, s *Scheduler, file []byte) Stats {
	t.Helper()
	plain := newRig(t, load(file), plenty, Options{NoDrafts: true})
	long := counting(150) // more than a draft model reads at once
	for i, settings := range [][]sample.Settings{samplings[:1], samplings[1:2], samplings[2:], samplings} {
		prompt := long[:[]int{3, 150, 140, 20}[i]]
		if got, want := write(t, s, prompt, settings...), write(t, plain.Scheduler, prompt, settings...); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%+v: %v, want %v", settings, got, want)
		}
	}
	return s.Stats()
}

// blurred returns a model whose logits are different.
func blurred(t *testing.T, file []byte) []byte {
	return modeltest.Edited(t, file, func(p modeltest.Parts) {
		gains := p.Tensors["model.norm.weight"].Data
		for at := 0; at < len(gains); at += 4 * 4 {
			gain := math.Float32frombits(binary.LittleEndian.Uint32(gains[at:]))
			binary.LittleEndian.PutUint32(gains[at:], math.Float32bits(gain*2))
		}
	})
}

func TestADraftModelChangesNoToken(t *testing.T) {
	skipIfShort(t)
	for name, file := range map[string][]byte{"attention": demo.Model, "recurrent": recurrent(t)} {
		// A model's own guesses are right until the constraint begins, if they have the right random numbers and penalties.
		stats := wantPlainTexts(t, drafting(t, load(file), load(file)), file)
		if stats.Drafted < stats.Tokens/6 || stats.Drafted < stats.Guessed/2 {
			t.Errorf("%s drafting for itself: %d of %d guesses were kept", name, stats.Drafted, stats.Guessed)
		}
	}
}

// A spy is a writer that notes each draft, with the tokens before it.
type spy struct {
	writer
	scheduler *Scheduler
	lastPass  int64
	texts     [][]int
	drafts    [][]int
}

func (c *spy) Take(logits []float32) (int, bool) {
	s := c.scheduler
	if st := s.batch.steps[0]; st.guesses > 0 && s.stats.Passes != c.lastPass {
		c.lastPass = s.stats.Passes
		c.texts = append(c.texts, slices.Clone(st.job.tokens))
		c.drafts = append(c.drafts, slices.Clone(st.guessed()))
	}
	return c.writer.Take(logits)
}

// wantDrafts compares the drafts for a text with what a source gives when it starts afresh: logits, after a text and some guesses.
func wantDrafts(t *testing.T, s *Scheduler, logits func(text, guesses []int) []float32) {
	t.Helper()
	prompt := counting(12)
	noRepeats := sample.Settings{RepeatPenalty: 1e6}
	c := &spy{writer: writer{sampler: sample.New(noRepeats, cpu.Best(), prompt), constrainedFrom: written}, scheduler: s}
	<-testkit.Must(s.Submit(Request{Tokens: prompt, From: len(prompt) - 1, Outputs: 24, Client: c, Sampler: c.sampler})).Done()
	for i, draft := range c.drafts {
		for n, got := range draft[:min(3, len(draft))] {
			text, before := c.texts[i], draft[:n]
			if want := sample.New(noRepeats, cpu.Best(), slices.Concat(text, before)).Peek(logits(text, before)); got != want {
				t.Errorf("after %d tokens, guess %d is %d, want %d", len(text), n, got, want)
			}
		}
	}
	if stats := s.Stats(); len(c.drafts) < 4 || stats.Guessed-stats.Drafted < 4 {
		t.Errorf("only %d drafts were made, and %d of %d guesses kept", len(c.drafts), stats.Drafted, stats.Guessed)
	}
}

// afresh returns a function that takes tokens through a model in a new sequence.
func afresh(t *testing.T, m *model.Model) (*model.Runner, func(tokens []int) (*kv.Sequence, []float32)) {
	runner := testkit.Must(model.NewRunner(m, model.RunnerOptions{}))
	t.Cleanup(runner.Close)
	return runner, func(tokens []int) (*kv.Sequence, []float32) {
		sequence := newCache(m, plenty).Open(tokens, 0, 0)
		output := testkit.Must(runner.Forward(t.Context(), []model.Span{{Sequence: sequence, Tokens: tokens, Outputs: 1}}))
		sequence.Commit(tokens, len(tokens))
		return sequence, slices.Clone(output)
	}
}

func TestADraftModelForgetsItsWrongGuesses(t *testing.T) {
	for _, file := range [][]byte{demo.Model, recurrent(t)} {
		small := blurred(t, file)
		runner, forward := afresh(t, load(small))
		wantDrafts(t, drafting(t, load(file), load(small)), func(text, guesses []int) []float32 {
			_, output := forward(slices.Concat(text, guesses))
			return runner.Logits(output)
		})
		if !testing.Short() {
			wantPlainTexts(t, drafting(t, load(file), load(small)), file)
		}
	}
}

func TestADraftBlockGuessesFromTheLastKeptOutput(t *testing.T) {
	skipIfShort(t)
	file := blockFile(t)
	runner, forward := afresh(t, withDraftBlock(file))
	wantDrafts(t, drafting(t, withDraftBlock(file), nil), func(text, guesses []int) []float32 {
		last := len(text) - 1
		sequence, state := forward(text[:last])
		sequence.Reserve(len(text) + len(guesses))
		for i, token := range slices.Concat(text[last:], guesses) {
			guess := model.Guess{Sequence: sequence, Position: last + i, Token: token, State: state}
			state = slices.Clone(testkit.Must(runner.Guess(t.Context(), []model.Guess{guess})))
		}
		return runner.GuessLogits(state)
	})
}

// A strict client counts the logits that a screen left out once its constraint has begun.
type strict struct {
	writer
	missing int
}

func (c *strict) Take(logits []float32) (int, bool) {
	if c.constrained() && slices.Contains(logits, float32(math.Inf(-1))) {
		c.missing++
	}
	return c.writer.Take(logits)
}

func TestAConstraintMayBeginInTheMiddleOfAScreenedDraft(t *testing.T) {
	if len(tritfmt.Kernels()) == 1 || testing.Short() {
		t.Skip("it needs a kernel with a screen, and a large head")
	}
	file := modeltest.Edited(t, demo.Model, func(p modeltest.Parts) {
		const name, screenedBytes = "model.embed_tokens.weight", 16 << 20
		head := p.Tensors[name]
		head.Data = append(head.Data, make([]byte, screenedBytes)...)
		head.Shape = []int{len(head.Data) / 2 / head.Shape[1], head.Shape[1]}
		p.Tensors[name], p.Config["vocab_size"] = head, head.Shape[0]
	})
	s := drafting(t, load(file), load(file))
	write := func(constrainedFrom int) *strict {
		c := &strict{writer: writer{sampler: sample.New(sample.Settings{}, cpu.Best(), nil), constrainedFrom: constrainedFrom}}
		r := Request{Tokens: counting(3), From: 2, Outputs: 12, Client: c, Sampler: c.sampler, AllLogits: c.constrained}
		<-testkit.Must(s.Submit(r)).Done()
		return c
	}
	write(12)
	for s.Stats().Preparing {
		time.Sleep(time.Millisecond)
	}
	for from := 3; from < 7; from++ {
		before := s.Stats()
		c := write(from)
		after := s.Stats()
		if c.missing > 0 || after.Screened == before.Screened || after.Drafted == before.Drafted {
			t.Errorf("from token %d: %d outputs lacked logits; the figures went from %+v to %+v", from, c.missing, before, after)
		}
	}
}

func TestABrokenDraftModelFailsNoRequest(t *testing.T) {
	skipIfShort(t)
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
	skipIfShort(t)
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
