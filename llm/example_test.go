package llm_test

import (
	"context"
	_ "embed"
	"fmt"
	"log"
	"sync"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/llm"
)

// A file from "tritc convert --bundle" has its tokenizer inside.
const modelPath = "../internal/demo/demo.trit"

func Example() {
	m, err := llm.Open(modelPath, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	r := llm.Request{Prompt: "It was a fine morning, and", MaxTokens: 12}
	result, err := m.Generate(context.Background(), r, func(t llm.Token) error {
		fmt.Print(t.Text)
		return nil
	})
	fmt.Printf("\nstop: %s, error: %v\n", result.Stop, err)
	// Output:
	// the two families were to be in the country
	// stop: max_tokens, error: <nil>
}

//go:embed testdata/bundled.trit
var embedded []byte

// With go:embed, the program and its model are one file.
func ExampleNew() {
	f, err := tritfmt.Parse(embedded)
	if err != nil {
		log.Fatal(err)
	}
	m, err := llm.New(f, nil, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	question := []llm.Message{{Role: "user", Content: "Where is the river?"}}
	answer, err := m.Generate(context.Background(), llm.Request{Messages: question, MaxTokens: 8}, nil)
	fmt.Println(len(answer.IDs), err)
	// Output: 8 <nil>
}

// Calls from several goroutines share the passes over the weights. Each gets the text that it would get alone.
func ExampleModel_Generate() {
	m, err := llm.Open(modelPath, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	tell := func(seed int) string {
		r := llm.Request{Prompt: "Once", Temperature: 0.8, MinP: 0.05, Seed: uint64(seed), Stop: []string{"."}}
		result, err := m.Generate(context.Background(), r, nil)
		if err != nil {
			return err.Error()
		}
		return result.Text
	}
	stories := make([]string, 12)
	var wg sync.WaitGroup
	for seed := range stories {
		wg.Add(1)
		go func() {
			defer wg.Done()
			stories[seed] = tell(seed)
		}()
	}
	wg.Wait()
	fmt.Println(stories[7] == tell(7), stories[7] == stories[8])
	// Output: true false
}

func ExampleModel_Logits() {
	m, err := llm.Open(modelPath, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	ids, _ := m.Encode("I am")
	err = m.Logits(context.Background(), ids, func(position int, logits []float32) error {
		fmt.Println(position, len(logits))
		return nil
	})
	fmt.Println(err)
	// Output:
	// 0 2048
	// 1 2048
	// 2 2048
	// <nil>
}
