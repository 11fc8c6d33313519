package llm_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// logprobAfter adds up the log-probabilities of ids from one position on, in float64 from the logits.
func logprobAfter(t *testing.T, m *llm.Model, ids []int, from int) (total float64) {
	testkit.Check(t, m.Logits(t.Context(), ids, func(position int, logits []float32) error {
		if position+1 >= from && position+1 < len(ids) {
			var sum float64
			for _, logit := range logits {
				sum += math.Exp(float64(logit))
			}
			total += float64(logits[ids[position+1]]) - math.Log(sum)
		}
		return nil
	}))
	return total
}

func TestScoreAgreesWithLogits(t *testing.T) {
	const prompt = "It was a fine morning, and th"
	continuations := []string{" the", " two families were in the country", "", "e river", "\n\nNo."}
	for _, file := range [][]byte{demo.Model, bundled(t, hybrid)} {
		m := loaded(t, file, nil, llm.Options{})
		promptIDs := testkit.Must(m.Encode(prompt))
		for i, got := range testkit.Must(m.Score(t.Context(), prompt, continuations)) {
			ids := slices.Concat(promptIDs, testkit.Must(m.EncodeBare(continuations[i])))
			if want := logprobAfter(t, m, ids, len(promptIDs)); !(math.Abs(got-want) < 1e-4) {
				t.Errorf("%q scores %v, want %v", continuations[i], got, want)
			}
		}
	}
}

func TestScoreMovesASpaceToTheContinuation(t *testing.T) {
	m := trained(t, llm.Options{})
	want := testkit.Must(m.Score(t.Context(), "It was a fine", []string{" morning", " the"}))
	if got := testkit.Must(m.Score(t.Context(), "It was a fine ", []string{"morning", "the"})); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestScoreReadsThePromptOnce(t *testing.T) {
	prompt := strings.Repeat("the river was small and ", 12) + "the"
	var continuations []string
	for i := range 100 {
		continuations = append(continuations, fmt.Sprintf(" number %d", i))
	}
	for _, file := range [][]byte{demo.Model, bundled(t, hybrid)} {
		m := loaded(t, file, nil, llm.Options{})
		promptTokens, ownTokens := len(testkit.Must(m.Encode(prompt))), 0
		for _, continuation := range continuations {
			ownTokens += len(testkit.Must(m.EncodeBare(continuation))) - 1
		}
		testkit.Must(m.Score(t.Context(), prompt, continuations))
		testkit.Must(m.Score(t.Context(), prompt, continuations))
		testkit.Check(t, m.Close()) // so that the figures are final
		if got, most := m.Stats().Tokens, promptTokens*3/2+2*ownTokens; got > int64(most) {
			t.Errorf("%d tokens were computed, for a prompt of %d and twice %d more", got, promptTokens, ownTokens)
		}
	}
}

func TestScoreErrors(t *testing.T) {
	m := trained(t, llm.Options{})
	_, err := m.Score(t.Context(), "It was", []string{" a", strings.Repeat(" fine", m.Info().Context)})
	if testkit.WantError(t, err, "continuation 1"); !errors.Is(err, llm.ErrContextFull) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.Score(ctx, "It was", []string{" a"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
