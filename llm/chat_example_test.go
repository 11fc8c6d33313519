package llm_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
	"github.com/tritfmt/tritfmt/llm"
)

// A tool loop: run each call, add its result, and ask again until the answer has none.
func ExampleModel_Chat() {
	m := openForecaster() // a model made for this example; use llm.Open
	defer m.Close()

	c := llm.Conversation{
		Turns: []llm.Turn{{Role: "user", Content: "Do I need a coat in Oslo?"}},
		Tools: []llm.Tool{{
			Name:        "temperature",
			Description: "Says how warm a city is.",
			Parameters:  json.RawMessage(`{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}`),
		}},
	}
	for {
		reply, err := m.Chat(context.Background(), c, llm.Request{MaxTokens: 200}, func(d llm.Delta) error {
			fmt.Print(d.Content)
			return nil
		})
		if err != nil {
			log.Print(err)
			return
		}
		if len(reply.Turn.Calls) == 0 {
			break
		}
		c.Turns = append(c.Turns, reply.Turn)
		for _, call := range reply.Turn.Calls {
			fmt.Printf("%s(%s)\n", call.Name, call.Arguments)
			c.Turns = append(c.Turns, llm.Turn{Role: "tool", CallID: call.ID, Content: "~3 degrees"})
		}
	}
	// Output:
	// temperature({"city": "Oslo"})
	// Yes, it is about 3 degrees there.
}

func openForecaster() *llm.Model {
	f, err := tritfmt.Parse(chattest.Model(chattest.Script{
		Template: chattest.JSON,
		Text:     "<tool_call>\n" + `{"name": "temperature", "arguments": {"city": "Oslo"}}` + "\n</tool_call>",
		Cued:     map[byte]string{'~': "Yes, it is about 3 degrees there."},
	}))
	if err != nil {
		log.Fatal(err)
	}
	m, err := llm.New(f, nil, llm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	return m
}
