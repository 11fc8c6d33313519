package hub_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tritfmt/tritfmt/llm"
	"github.com/tritfmt/tritfmt/llm/hub"
)

// Get a model by its name. Only the first run needs the network.
func ExamplePull() {
	path, err := hub.Pull(context.Background(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.Options{
		KeepDense: []string{"*"}, // this model is not ternary
		Note:      func(message string) { log.Print(message) },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("open", path, "with llm.Open")
}

// Convert a checkpoint on disk, and load the result.
func ExampleConvert() {
	folder, err := os.MkdirTemp("", "models")
	if err != nil {
		log.Fatal(err)
	}
	path, err := hub.Convert(context.Background(), "../../testdata/models/packed", hub.Options{Output: filepath.Join(folder, "tiny.trit")})
	if err != nil {
		log.Fatal(err)
	}
	m, err := llm.Open(path, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.Info().Name, "has", m.Info().Vocab, "tokens")
	_ = m.Close()
	_ = os.RemoveAll(folder)
	// Output: tiny has 512 tokens
}
