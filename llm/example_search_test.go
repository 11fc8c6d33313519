package llm_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/tritfmt/tritfmt/llm"
)

// A classifier: the label is the continuation that the model finds likeliest.
func ExampleModel_Score() {
	m, err := llm.Open(modelPath, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	labels := []string{" Knightley", " Bates"}
	for _, title := range []string{"Mr.", "Miss"} {
		scores, err := m.Score(context.Background(), "It was a visit from "+title, labels)
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Printf("%s%s\n", title, labels[slices.Index(scores, slices.Max(scores))])
	}
	// Output:
	// Mr. Knightley
	// Miss Bates
}

// Semantic search: the vectors have length 1, so their dot product is their cosine.
// A model that was trained to embed does this far better than the tiny one here.
func ExampleModel_EmbedAll() {
	m, err := llm.Open(modelPath, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	documents := []string{"They walked in the garden", "She wrote to her sister", "He was very much surprised"}
	vectors, err := m.EmbedAll(context.Background(), append(documents, "A letter from her mother"))
	if err != nil {
		fmt.Println(err)
		return
	}
	query := vectors[len(documents)]
	cosines := make([]float32, len(documents))
	for i := range documents {
		for j, value := range vectors[i] {
			cosines[i] += value * query[j]
		}
	}
	fmt.Println(documents[slices.Index(cosines, slices.Max(cosines))])
	// Output: She wrote to her sister
}
