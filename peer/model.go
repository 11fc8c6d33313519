package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/llm"
)

const (
	threads      = 2
	promptTokens = 128
	decodeTokens = 24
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
	_, errOurs := os.Stat(c.ours)
	if _, errTheirs := os.Stat(c.theirs); errOurs == nil && errTheirs == nil {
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
	one, err := c.duel(1, 0, (*duel).decode, (*duel).prompt)
	if err != nil {
		return nil, err
	}
	four, err := c.duel(4, 0, (*duel).decode)
	return append(one, four...), err
}

func compareAtDepth(opts options) ([]result, error) {
	c, err := bitnetContest(opts)
	if err != nil {
		return nil, err
	}
	return c.duel(1, longContext, (*duel).decode)
}

func compareBonsai(title, size string) func(options) ([]result, error) {
	return func(opts options) ([]result, error) {
		c, err := bonsaiContest(opts, title, size)
		if err != nil {
			return nil, err
		}
		return c.duel(1, 0, (*duel).decode, (*duel).prompt, (*duel).decodeAgainstReading)
	}
}

// A duel is a contest's model, loaded on both sides. A failure inside a turn is kept in err.
type duel struct {
	*contest
	sequences, depth int
	run              bench.Run
	llama            *llama
	err              error
}

// duel loads both sides, fills their contexts to a depth, and runs some races.
func (c *contest) duel(sequences, depth int, races ...func(*duel) result) (results []result, err error) {
	m, err := llm.Open(c.ours, llm.Options{Workers: threads, Kernel: c.kernel, HalfCache: depth > 0, NoTokenizer: true, NoDrafts: true})
	if err != nil {
		return nil, err
	}
	defer func() { _ = m.Close() }()
	// Tokens are chosen as tritc chooses them. llama.cpp's side is spared that work.
	d := &duel{contest: c, sequences: sequences, depth: depth, run: bench.Run{Model: m, Choice: llm.Request{Temperature: 0.7, TopK: 40, TopP: 0.95}}}
	if d.llama, err = openLlama(c.libDir, c.cpu, c.theirs, sequences, depth+2*promptTokens); err != nil {
		return nil, err
	}
	defer d.llama.close()
	if err := cmp.Or(d.checkAgreement(), d.run.WarmUp(context.Background(), 1), d.run.Fill(context.Background(), sequences, depth)); err != nil {
		return nil, err
	}
	if depth > 0 {
		const batch = 500
		if _, err := d.llama.feed(madeUp(depth), batch, sequences, 0, 0); err != nil {
			return nil, err
		}
	}
	for _, race := range races {
		results = append(results, race(d))
	}
	return results, d.err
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

func (d *duel) describe(work string, tokens int) result {
	return result{work: d.title + ", " + work, against: againstLlama + d.format + ", " + d.cpu.name, amount: float64(tokens), unit: "tokens/s"}
}

func (d *duel) decode() result {
	work := "decoding"
	if d.sequences > 1 {
		work = fmt.Sprintf("%d sequences in total", d.sequences)
	} else if d.depth > 0 {
		work = fmt.Sprintf("decoding at position %d", d.depth)
	}
	return d.describe(work, d.sequences*decodeTokens).race(d.modelRounds(), d.ourTurn(d.run.Decode, decodeTokens), d.theirTurn(decodeTokens, 1))
}

func (d *duel) prompt() result {
	r := d.describe(fmt.Sprint(promptTokens, "-token prompt"), promptTokens)
	return r.race(d.modelRounds(), d.ourTurn(d.run.Prompt, promptTokens), d.theirTurn(promptTokens, promptTokens))
}

// decodeAgainstReading races a plain read of the whole file for each token, all of which a model with a tied head needs.
func (d *duel) decodeAgainstReading() result {
	r := d.describe("decoding", decodeTokens)
	r.against = "a plain read of its bytes"
	data, err := mmap.Open(d.ours)
	engine, engineErr := tritfmt.NewEngine(tritfmt.Options{Workers: threads})
	if d.err = cmp.Or(d.err, err, engineErr); d.err != nil {
		return r
	}
	defer engine.Close()
	streams, ahead := bestRead(data)
	once := readInHalves(engine, data, streams, ahead)
	return r.race(d.modelRounds(), d.ourTurn(d.run.Decode, decodeTokens), timed(func() {
		for range decodeTokens {
			once()
		}
	}))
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
	ids := madeUp(tokens)
	return settle(timed(func() {
		_, err := d.llama.feed(ids, batch, d.sequences, d.depth, 0)
		d.err = cmp.Or(d.err, err)
	}))
}

func madeUp(n int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = int32(i * 997 % 100_000)
	}
	return ids
}
