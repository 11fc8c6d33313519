// Stories takes a bundled model, and a JSON file with a text and its mean loss.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"sync"

	"github.com/tritfmt/tritfmt/llm"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var want struct {
		Text string
		Loss float64 `json:"mean_nll"`
	}
	must(0, json.Unmarshal(must(os.ReadFile(os.Args[2])), &want))
	m := must(llm.Open(os.Args[1], llm.Options{}))
	defer m.Close()

	ids, loss := must(m.Encode(want.Text)), 0.0
	must(0, m.Logits(context.Background(), ids[:len(ids)-1], func(position int, logits []float32) error {
		var total float64
		for _, logit := range logits {
			total += math.Exp(float64(logit))
		}
		loss += (math.Log(total) - float64(logits[ids[position+1]])) / float64(len(ids)-1)
		return nil
	}))
	if fmt.Printf("loss %.4f, reference %.4f\n", loss, want.Loss); !(math.Abs(loss-want.Loss) <= 0.01) {
		os.Exit(1)
	}

	stories := make([]string, 12)
	var wg sync.WaitGroup
	for seed := range stories {
		wg.Add(1)
		go func() {
			defer wg.Done()
			stories[seed] = tell(m, seed)
		}()
	}
	wg.Wait()
	for seed, story := range stories {
		fresh := must(llm.Open(os.Args[1], llm.Options{Workers: 1}))
		if alone := tell(fresh, seed); story != alone || story == "" {
			log.Fatalf("seed %d: %q, but alone %q", seed, story, alone)
		}
		fresh.Close()
	}
	fmt.Printf("%d stories, such as %.100q\n", len(stories), stories[0])
}

func tell(m *llm.Model, seed int) (story string) {
	r := llm.Request{Prompt: "Once upon a time", MaxTokens: 100, Temperature: 0.8, Seed: uint64(seed)}
	must(m.Generate(context.Background(), r, func(t llm.Token) error {
		story += t.Text
		return nil
	}))
	return story
}
