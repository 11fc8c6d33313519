package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

type evalOutput struct {
	Tokens, Window int
	Loss           float64 `json:"mean_nll"`
	Perplexity     float64
	KL             *float64
	SameTop        float64 `json:"top1_agreement"`
	OtherLoss      float64 `json:"against_mean_nll"`
}

func TestEval(t *testing.T) {
	want := testkit.ReadJSON[struct {
		Text string
		IDs  []int
		Loss float64 `json:"mean_nll"`
	}](t, "../../internal/demo/expected.json")
	model, file := modeltest.Saved(t, demo.Model), filepath.Join(t.TempDir(), "text.txt")
	testkit.Check(t, os.WriteFile(file, []byte(want.Text), 0o666))
	eval := func(more ...string) evalOutput {
		return decode[evalOutput](t, append([]string{"eval", model, "--file", file}, more...)...)
	}
	whole := eval()
	if whole.Tokens != len(want.IDs) || math.Abs(whole.Loss-want.Loss) > 0.01 || math.Abs(math.Log(whole.Perplexity)-whole.Loss) > 1e-9 || whole.KL != nil {
		t.Errorf("got %+v, want a loss of %v", whole, want.Loss)
	}
	if same := eval("--against", model); *same.KL != 0 || same.SameTop != 1 || same.OtherLoss != whole.Loss {
		t.Errorf("against itself: %+v", same)
	}
	if near := eval("--against", model, "--activations", "block"); !(*near.KL > 0 && *near.KL < 0.01) || near.SameTop < 0.8 || near.OtherLoss != whole.Loss {
		t.Errorf("with other rounding: %+v, KL %v", near, *near.KL)
	}
	halves, bytes := eval("--against", model, "--kv", "f16"), eval("--against", model, "--kv", "int8")
	if !(*halves.KL < *bytes.KL && *bytes.KL < 0.01) || bytes.OtherLoss != whole.Loss {
		t.Errorf("the KL is %v with f16 and %v with int8, whose figures are %+v", *halves.KL, *bytes.KL, bytes)
	}

	// With a window of 2, each token is predicted from BOS and the one before it. The first window has no second BOS.
	m := testkit.Must(llm.Open(model, llm.Options{}))
	var loss float64
	for i, id := range want.IDs[1:] {
		logits := testkit.Must(m.Generate(t.Context(), llm.Request{IDs: []int{want.IDs[0], want.IDs[i]}[:min(2, i+1)], MaxTokens: 1, KeepLogits: true}, nil)).Logits
		var total float64
		for _, logit := range logits {
			total += math.Exp(float64(logit))
		}
		loss += (math.Log(total) - float64(logits[id])) / float64(len(want.IDs)-1)
	}
	testkit.Check(t, m.Close())
	var pairs evalOutput
	stdout, _ := piped(t, exitOK, want.Text, "eval", model, "--file", "-", "--window", "2", "--json")
	if testkit.Check(t, json.Unmarshal([]byte(stdout), &pairs)); math.Abs(pairs.Loss-loss) > 1e-5 {
		t.Errorf("in windows of 2 the loss is %v, want %v", pairs.Loss, loss)
	}

	lines := func(ending string) float64 {
		testkit.Check(t, os.WriteFile(file, []byte("One line,"+ending+"and another."+ending), 0o666))
		return eval().Loss
	}
	if lines("\r\n") != lines("\n") || lines("\r") != lines("\n") {
		t.Error("the line ends change the loss")
	}

	for words, args := range map[string][]string{
		"nothing to predict": {"--file", "-"},
		"context length":     {"--file", file, "--window", "9999"},
		"other tokens":       {"--file", file, "--against", promisedModel},
	} {
		_, stderr := piped(t, exitFailed, "", append([]string{"eval", model}, args...)...)
		wantText(t, stderr, words)
	}
	stdout, _ = piped(t, exitOK, strings.Repeat(want.Text, 3), "eval", model, "--file", "-", "--against", model)
	wantText(t, stdout, "perplexity", "top1_agreement  100.00%")
}
