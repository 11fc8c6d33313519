package bench

import (
	"os"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// BenchmarkToolCalls decodes after one prompt with 20 tools, in turn freely and held to a call, and reports the
// median ratio of the times for a token.
func BenchmarkToolCalls(b *testing.B) {
	path := os.Getenv("TRIT_BENCH_MODEL")
	if path == "" {
		b.Skip("set TRIT_BENCH_MODEL to a .trit file, and TRIT_CHECKPOINT to a tokenizer's folder if it has none")
	}
	m := testkit.Must(llm.Open(path, llm.Options{Tokenizer: os.Getenv("TRIT_CHECKPOINT"), NoDrafts: true}))
	defer func() { testkit.Check(b, m.Close()) }()
	conversation := llm.Conversation{
		Turns:  []llm.Turn{{Role: "user", Content: "Find out why the tests fail."}},
		Tools:  testkit.ReadJSON[[]llm.Tool](b, "../../text/schema/testdata/tools.json"),
		Effort: "none",
	}
	request := llm.Request{MaxTokens: 48, Temperature: 0.7, TopK: 40}
	secondsPerToken := func(choice llm.ToolChoice) float64 {
		conversation.ToolChoice = choice
		reply := testkit.Must(m.Chat(b.Context(), conversation, request, nil))
		return reply.Decode.Seconds() / float64(len(reply.IDs)-1)
	}
	secondsPerToken(llm.ToolsRequired) // reads the prompt, and prepares the vocabulary

	var free, ratios []float64
	for b.Loop() {
		request.Seed++
		seconds := secondsPerToken(llm.ToolsAuto)
		free = append(free, seconds)
		ratios = append(ratios, secondsPerToken(llm.ToolsRequired)/seconds)
	}
	slices.Sort(free)
	slices.Sort(ratios)
	b.ReportMetric(1000*free[len(free)/2], "free-ms/token")
	b.ReportMetric(ratios[len(ratios)/2], "held/free")
}
