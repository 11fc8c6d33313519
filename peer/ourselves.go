package main

// These parts race tritfmt against itself.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
	"github.com/tritfmt/tritfmt/internal/measure/eval"
	"github.com/tritfmt/tritfmt/llm"
)

// compareReleases races this tree's tritc and another build of it, as whole commands.
func compareReleases(opts options) ([]result, error) {
	if opts.previous == "" {
		return nil, errors.New(`the part "release" needs -previous`)
	}
	var err error
	model := filepath.Join(opts.dir, "relu2.trit")
	if !exists(model) {
		if err := bench.BitNet2B4T().Write(context.Background(), model); err != nil {
			return nil, err
		}
	}
	current := filepath.Join(opts.dir, "tritc")
	if out, err := exec.Command("go", "build", "-C", "..", "-o", current, "./cmd/tritc").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	run := func(tritc string, args ...string) []byte {
		out, runErr := exec.Command(tritc, append(args, "--json", model)...).Output()
		err = cmp.Or(err, runErr)
		return out
	}
	phase := func(name string, prompt, decode int) result {
		tokens := float64(prompt + decode)
		side := func(tritc string) turn {
			return func() time.Duration {
				var report map[string]any
				out := run(tritc, "bench", fmt.Sprint("--threads=", threads), fmt.Sprint("--prompt-tokens=", prompt), fmt.Sprint("--max-tokens=", decode))
				err = cmp.Or(err, json.Unmarshal(out, &report))
				rate, _ := report[name+"_tokens_per_second"].(float64)
				return time.Duration(tokens / rate * float64(time.Second))
			}
		}
		return result{work: "2B4T, tritc bench's " + name, against: "-previous", amount: tokens, unit: "tokens/s"}.race(opts.modelRounds(), side(current), side(opts.previous))
	}
	info, err := os.Stat(model)
	if err != nil {
		return nil, err
	}
	verify := func(tritc string) turn { return timed(func() { run(tritc, "verify") }) }
	checking := result{work: "2B4T, tritc verify", against: "-previous", amount: float64(info.Size()) / 1e9, unit: "GB/s"}
	results := []result{phase("decode", 0, 4*decodeTokens), phase("prefill", promptTokens, 0), checking.race(opts.modelRounds(), verify(current), verify(opts.previous))}
	return results, err
}

// compareScoring races the logits of every position against those of the last.
func compareScoring(opts options) ([]result, error) {
	c, err := bitnetContest(opts)
	if err != nil {
		return nil, err
	}
	m, err := llm.Open(c.ours, llm.Options{Workers: threads, Kernel: opts.kernel, NoTokenizer: true})
	if err != nil {
		return nil, err
	}
	defer func() { _ = m.Close() }()
	d, text := duel{run: bench.Run{Model: m}}, eval.Text{Window: promptTokens}
	for i := range promptTokens + 1 {
		text.IDs = append(text.IDs, 997*i)
	}
	d.err = d.run.Fill(context.Background(), 1, 0)
	r := result{work: "2B4T, scoring 128 tokens", against: "a prompt", amount: promptTokens, unit: "tokens/s"}
	r = r.race(opts.modelRounds(), timed(func() {
		_, err := eval.Score(context.Background(), m, nil, text)
		d.err = cmp.Or(d.err, err)
	}), d.ourTurn(d.run.Prompt, promptTokens))
	return []result{r}, d.err
}

const (
	passage = "The harbour at Kelmouth was built in three stages. The first wall, of timber and rubble, was washed away within ten " +
		"winters. The second was of granite brought by barge from the islands, and it still shelters the fishing boats. The third, " +
		"which carries the lighthouse, was paid for by a tax on salt, and the town has never quite forgiven it."
	program = "def total_price(items, tax_rate):\n    total = 0\n    for item in items:\n        if item.quantity > 0:\n" +
		"            total += item.price * item.quantity\n    if total > 100:\n        total = total * 0.95\n    return round(total * (1 + tax_rate), 2)\n"
)

// compareDrafts needs a trained model, since what a model repeats is the point.
func compareDrafts(opts options) (results []result, err error) {
	if opts.trained == "" {
		return nil, errors.New(`the part "drafts" needs -trained`)
	}
	path := filepath.Join(opts.dir, "trained.trit")
	job := convert.Options{Input: opts.trained, Output: path, KeepDense: []string{"*"}, EmbedType: tritfmt.BF16, Bundle: true}
	if _, err := convert.Convert(context.Background(), job); err != nil {
		return nil, err
	}
	var models [2]*llm.Model
	for i := range models {
		if models[i], err = llm.Open(path, llm.Options{Workers: threads, Kernel: opts.kernel, NoDrafts: i == 1}); err != nil {
			return nil, err
		}
		defer func() { _ = models[i].Close() }()
		if err := (&bench.Run{Model: models[i]}).WarmUp(context.Background(), 1); err != nil {
			return nil, err
		}
	}
	for _, task := range []struct {
		name, prompt string
		temperature  float64
	}{
		{"quoting its prompt", "Repeat this text exactly:\n\n" + passage, 0},
		{"editing its prompt", "Rename the function to order_total, and change nothing else:\n\n```python\n" + program + "```", 0},
		{"fresh text", "Write a story about a lighthouse keeper.", 0.7},
	} {
		request := llm.Request{Messages: []llm.Message{{Role: "user", Content: task.prompt}}, MaxTokens: 80, Temperature: task.temperature, TopK: 40, TopP: 0.95}
		var last [2]llm.Result
		side := func(i int) turn {
			return settle(func() time.Duration {
				var failed error
				last[i], failed = models[i].Generate(context.Background(), request, nil)
				err = cmp.Or(err, failed)
				return last[i].Decode
			})
		}
		r := result{work: "Drafts, " + task.name, against: "none", unit: "tokens/s"}.race(opts.modelRounds(), side(0), side(1))
		if r.amount = float64(len(last[0].IDs) - 1); !slices.Equal(last[0].IDs, last[1].IDs) {
			return nil, fmt.Errorf("%s: the tokens differ", r.work)
		}
		fmt.Printf("%s: %d of %d tokens came from drafts: %.60q\n", r.work, last[0].Drafted, len(last[0].IDs), last[0].Text)
		results = append(results, r)
	}
	return results, err
}
