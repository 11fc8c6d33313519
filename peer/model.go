package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/tritfmt/tritfmt/internal/measure/bench"
	"github.com/tritfmt/tritfmt/llm"
)

const (
	threads      = 2
	promptTokens = 128
	decodeTokens = 16
	longContext  = 4000
)

// A contest is one model in both formats.
type contest struct {
	options
	title, format string
	ours, theirs  string // the files
	cpu           backend
}

// newContest writes the files, unless a folder that is kept has them already.
func newContest(opts options, stem, title, format string, write func(c *contest) error) (*contest, error) {
	backends, err := loadBackends(opts.libDir, "")
	if err != nil {
		return nil, err
	}
	c := &contest{opts, title, format, filepath.Join(opts.dir, stem+".trit"), filepath.Join(opts.dir, stem+".gguf"), backends[0]}
	if exists(c.ours) && exists(c.theirs) {
		return c, nil
	}
	return c, write(c)
}

func bitnetContest(opts options) (*contest, error) {
	return newContest(opts, "bitnet", "2B4T", "TQ2_0 and Q6_K", func(c *contest) error { return writeBitNet(c.ours, c.theirs, c.cpu) })
}

func bonsaiContest(opts options, title, size string) (*contest, error) {
	return newContest(opts, "bonsai-"+size, title+" "+size, "Q2_0", func(c *contest) error { return bonsaiShapes()[size].write(c.ours, c.theirs) })
}

func compareBitNet(opts options) ([]result, error) {
	c, err := bitnetContest(opts)
	if err != nil {
		return nil, err
	}
	one, err := c.duel(setting{sequences: 1}, (*duel).prompt, (*duel).decode)
	if err != nil {
		return nil, err
	}
	four, err := c.duel(setting{sequences: 4}, (*duel).decode)
	return append(one, four...), err
}

func compareAtDepth(opts options) ([]result, error) {
	c, err := bitnetContest(opts)
	if err != nil {
		return nil, err
	}
	halves, err := c.duel(setting{sequences: 1, depth: longContext}, (*duel).decode)
	if err != nil {
		return nil, err
	}
	bytes, err := c.duel(setting{sequences: 1, depth: longContext, int8Cache: true}, (*duel).decode)
	return append(halves, bytes...), err
}

func compareBonsai(title, size string) func(options) ([]result, error) {
	return func(opts options) ([]result, error) {
		c, err := bonsaiContest(opts, title, size)
		if err != nil {
			return nil, err
		}
		return c.duel(setting{sequences: 1}, (*duel).prompt, (*duel).decode)
	}
}

func compareMaple(opts options) ([]result, error) {
	c, err := newContest(opts, "maple", "Maple 20B-A1B", "TQ2_0 and Q4_K", func(c *contest) error { return writeMaple(c.ours, c.theirs, c.cpu) })
	if err != nil {
		return nil, err
	}
	return c.duel(setting{sequences: 1}, (*duel).prompt, (*duel).decode)
}

// A setting is what both sides' contexts hold. llama.cpp's cache is always F16.
type setting struct {
	sequences int
	depth     int // tokens in the one sequence, of a model of 2B4T's shape; ours is then F16 too, or int8
	int8Cache bool
}

// cacheBytes returns how much of the cache a decoded token reads.
func (s setting) cacheBytes() float64 {
	shape := bench.BitNet2B4T()
	elements := float64(s.depth * shape.Layers * 2 * shape.KVHeads * shape.Hidden / shape.Heads)
	if s.int8Cache {
		return elements
	}
	return 2 * elements
}

// A duel is a contest's model, loaded on both sides. A failure inside a turn is kept in err.
type duel struct {
	*contest
	setting
	demands modelDemands
	run     bench.Run
	llama   *llama
	rng     *rand.Rand
	err     error
}

// duel loads both sides, fills their contexts, and runs some races.
func (c *contest) duel(s setting, races ...func(*duel) result) (results []result, err error) {
	d := &duel{contest: c, setting: s, rng: rand.New(rand.NewPCG(1, 2))}
	if d.demands, err = demandsOf(c.ours); err != nil {
		return nil, err
	}
	// Like llama.cpp's, our cache is then no larger than the races need, so the prompts' memory is used again.
	const spareCacheBytes = 128 << 20
	m, err := llm.Open(c.ours, llm.Options{
		Workers:     threads,
		Kernel:      c.kernel,
		CacheBytes:  int64(s.cacheBytes()) + spareCacheBytes,
		HalfCache:   s.depth > 0 && !s.int8Cache,
		Int8Cache:   s.int8Cache,
		NoTokenizer: true,
		NoDrafts:    true,
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = m.Close() }()
	// Tokens are chosen as tritc chooses them. llama.cpp's side is spared that work.
	d.run = bench.Run{Model: m, Choice: llm.Request{Temperature: 0.7, TopK: 40, TopP: 0.95}}
	if d.llama, err = openLlama(c.libDir, c.cpu, c.theirs, s.sequences, s.depth+2*promptTokens); err != nil {
		return nil, err
	}
	defer d.llama.close()
	if err := d.warmUp(); err != nil {
		return nil, err
	}
	for _, race := range races {
		results = append(results, race(d))
	}
	return results, d.err
}

// warmUp brings both files into memory, uses nearly every expert on both sides, and fills the contexts.
func (d *duel) warmUp() error {
	ctx := context.Background()
	if err := cmp.Or(readWhole(d.ours), readWhole(d.theirs), d.checkAgreement(), d.run.WarmUp(ctx, 1)); err != nil {
		return err
	}
	if err := d.run.Fill(ctx, d.sequences, d.depth); err != nil {
		return err
	}
	if hasExperts := d.demands.used > 0; hasExperts {
		d.ourTurn(d.run.Prompt, 2*promptTokens)()
		d.theirTurn(2*promptTokens, 2*promptTokens)()
	}
	if d.depth > 0 {
		return d.llama.fill(d.madeUp(d.depth), d.theirs+".cache")
	}
	return nil
}

func readWhole(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, f)
	return cmp.Or(err, f.Close())
}

// checkAgreement makes sure that the two sides compute the same model. They
// round activations differently, so their logits are close but not equal.
func (d *duel) checkAgreement() error {
	m := d.run.Model
	want, err := d.llama.feed([]int32{1, 20, 300, 4000}, 1, 1, 0, m.Info().Vocab)
	if err != nil {
		return err
	}
	got, err := m.Generate(context.Background(), llm.Request{IDs: []int{1, 20, 300, 4000}, MaxTokens: 1, KeepLogits: true}, nil)
	if err != nil {
		return err
	}
	similarity := cosine(got.Logits, want)
	fmt.Printf("%s: the cosine between the two sides' logits is %.4f\n", d.title, similarity)
	if !(similarity > 0.99) {
		return errors.New("the two sides do not compute the same model")
	}
	return nil
}

func (d *duel) describe(work string, tokens int, need demand) result {
	return result{
		work:    d.title + ", " + work,
		against: againstLlama + d.format + ", " + d.cpu.name,
		amount:  float64(tokens),
		unit:    "tokens/s",
		limits:  d.limits,
		workers: threads,
		demand:  need,
	}
}

func (d *duel) decode() result {
	work := "decoding"
	switch {
	case d.sequences > 1:
		work = fmt.Sprintf("%d sequences in total", d.sequences)
	case d.int8Cache:
		work = fmt.Sprintf("decoding at position %d, int8 cache", d.depth)
	case d.depth > 0:
		work = fmt.Sprintf("decoding at position %d", d.depth)
	}
	need := d.demands.batches(decodeTokens, d.sequences, d.sequences)
	need.bytes += decodeTokens * d.cacheBytes()
	r := d.describe(work, d.sequences*decodeTokens, need)
	return r.race(d.modelRounds(), d.ourTurn(d.run.Decode, decodeTokens), d.theirTurn(decodeTokens, 1))
}

func (d *duel) prompt() result {
	r := d.describe(fmt.Sprint(promptTokens, "-token prompt"), promptTokens, d.demands.batches(1, promptTokens, 1))
	return r.race(d.modelRounds(), d.ourTurn(d.run.Prompt, promptTokens), d.theirTurn(promptTokens, promptTokens))
}

// settle lets the other side's threads stop spinning.
func settle(t turn) turn {
	return func() time.Duration {
		time.Sleep(100 * time.Millisecond)
		return t()
	}
}

func (d *duel) ourTurn(phase func(context.Context, int) (bench.Phase, error), tokens int) turn {
	return settle(timed(func() {
		_, err := phase(context.Background(), tokens)
		d.err = cmp.Or(d.err, err)
	}))
}

func (d *duel) theirTurn(tokens, batch int) turn {
	return settle(timed(func() {
		_, err := d.llama.feed(d.madeUp(tokens), batch, d.sequences, d.depth, 0)
		d.err = cmp.Or(d.err, err)
	}))
}

// madeUp returns other tokens each time, as our side gets, so that neither finds its experts in a cache.
func (d *duel) madeUp(n int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = d.rng.Int32N(int32(d.run.Model.Info().Vocab))
	}
	return ids
}
