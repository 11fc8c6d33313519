package llm_test

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
	"github.com/tritfmt/tritfmt/llm"
)

// scriptedTokenizer has under 512 tokens, and a template with thinking and tools.
func scriptedTokenizer() fs.FS {
	file := chattest.Model(chattest.Script{Template: chattest.XML, Text: "Hm."})
	return testkit.Must(bundle.Find(testkit.Must(tritfmt.Parse(file))))
}

// The template is like Qwen3.5's: it prints the thinking of a tool loop until the user speaks again.
// The model's answers are noise, so each turn goes back as a client might rewrite it.
func TestARecurrentModelReusesEachTurnOfAToolLoop(t *testing.T) {
	file := modeltest.Edited(t, bundled(t, hybrid), modeltest.Key("max_position_embeddings", 8192))
	m := loaded(t, file, scriptedTokenizer(), llm.Options{})

	talk := asking("Is the lamp on?", lamp)
	var last []int
	send := func(what string) {
		reply, _ := chat(t, m, talk, llm.Request{MaxTokens: 3})
		unchanged := 0
		for unchanged < len(last) && last[unchanged] == reply.PromptIDs[unchanged] {
			unchanged++
		}
		const openingOfThinking = 3
		if reply.Reused < unchanged-openingOfThinking {
			t.Errorf("%s: %d tokens were unchanged, and %d reused", what, unchanged, reply.Reused)
		}
		last = reply.PromptIDs
	}
	send("the question")
	for i := range 3 {
		call := llm.Call{ID: fmt.Sprint("call", i), Name: "lamp", Arguments: []byte(`{"on": true}`)}
		thinking := []string{"Try it.", ""}[i%2]
		talk.Turns = append(talk.Turns,
			llm.Turn{Role: "assistant", Thinking: thinking, Calls: []llm.Call{call}},
			llm.Turn{Role: "tool", CallID: call.ID, Content: "No."})
		send(call.ID)
	}
	talk.Turns = append(talk.Turns, llm.Turn{Role: "assistant", Content: "No."}, llm.Turn{Role: "user", Content: "Why?"})
	send("the next question")
}
