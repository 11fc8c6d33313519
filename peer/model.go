package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/bench"
	"github.com/tritfmt/tritfmt/internal/model"
)

const (
	threads      = 2
	promptTokens = 128
	decodeTokens = 32
	longContext  = 2000
)

// A duel is one model on both sides. A failure inside a turn is kept in err.
type duel struct {
	session *model.Session
	llama   *llama
	vocab   int
	err     error
}

func compareModels(opts options, dir string) ([]result, error) {
	backends, err := loadBackends(opts.libDir, "")
	if err != nil {
		return nil, err
	}
	shape, ours, theirs := bench.BitNet2B4T(), filepath.Join(dir, "model.trit"), filepath.Join(dir, "model.gguf")
	shape.Activation = "silu" // all that llama.cpp's bitnet graph computes
	if err := shape.Write(context.Background(), ours); err != nil {
		return nil, err
	}
	f, err := tritfmt.Open(ours)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if err := writeGGUF(theirs, f, shape); err != nil {
		return nil, err
	}
	engine, err := tritfmt.NewEngine(tritfmt.Options{Workers: threads, Kernel: opts.kernel})
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	m, err := model.Load(f, engine)
	if err != nil {
		return nil, err
	}
	d := &duel{session: m.NewSession(engine), vocab: shape.Vocab}
	if d.llama, err = openLlama(opts.libDir, backends[0], theirs, threads); err != nil {
		return nil, err
	}
	if err := d.checkAgreement(); err != nil {
		return nil, err
	}

	rounds, against := (opts.rounds+2)/3, againstLlama+"TQ2_0, "+backends[0].name
	decode := result{work: "2B4T decoding, two threads", against: against, amount: decodeTokens, unit: "tokens/s", target: 1.3}
	prefill := result{work: "2B4T 128-token prompt, two threads", against: against, amount: promptTokens, unit: "tokens/s", target: 2}
	late := result{work: "Decoding at position 2,000", against: "position 0", amount: decodeTokens, unit: "tokens/s", target: 0.7}
	decode = decode.race(rounds, d.ours(d.session, 0, decodeTokens, 1), d.theirs(decodeTokens, 1))
	prefill = prefill.race(rounds, d.ours(d.session, 0, promptTokens, promptTokens), d.theirs(promptTokens, promptTokens))
	long := m.NewSession(engine)
	d.ours(long, 0, longContext, longContext)()
	late = late.race(rounds, d.ours(long, longContext, decodeTokens, 1), d.ours(d.session, 0, decodeTokens, 1))
	return []result{decode, prefill, late}, d.err
}

// checkAgreement makes sure that the two sides compute the same model. They
// quantize activations differently, so their logits are close but not equal.
func (d *duel) checkAgreement() error {
	want, err := d.llama.feed([]int32{1, 20, 300, 4000}, 1, d.vocab)
	if err != nil {
		return err
	}
	got, err := d.session.Set(context.Background(), []int{1, 20, 300, 4000})
	if err != nil {
		return err
	}
	similarity := cosine(got, want)
	fmt.Printf("Cosine between the two sides' logits: %.4f\n\n", similarity)
	if !(similarity > 0.99) {
		return errors.New("the two sides do not compute the same model")
	}
	return nil
}

// settle lets the other side's threads stop spinning.
func settle(t turn) turn {
	return func() time.Duration {
		time.Sleep(100 * time.Millisecond)
		return t()
	}
}

func (d *duel) ours(s *model.Session, depth, tokens, batch int) turn {
	return settle(timed(func() {
		_, err := bench.Feed(context.Background(), s, depth, tokens, batch)
		d.err = cmp.Or(d.err, err)
	}))
}

func (d *duel) theirs(tokens, batch int) turn {
	ids := make([]int32, tokens)
	for i := range ids {
		ids[i] = int32(i * 997)
	}
	return settle(timed(func() {
		_, err := d.llama.feed(ids, batch, d.vocab)
		d.err = cmp.Or(d.err, err)
	}))
}
