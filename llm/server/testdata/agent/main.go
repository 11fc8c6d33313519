// Agent writes a scripted model for client.py to standard output.
// The model thinks and calls a tool, and it answers once a ~ is in its prompt.
package main

import (
	"log"
	"os"

	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
)

func main() {
	model := chattest.Model(chattest.Script{
		Template: chattest.XML,
		Text: "A forecast would tell.\n</think>\n\nOne moment.\n\n<tool_call>\n<function=weather>\n" +
			"<parameter=city>\nZürich\n</parameter>\n<parameter=days>\n21\n</parameter>\n</function>\n</tool_call>",
		Cued: map[byte]string{'~': "Good.\n</think>\n\nIt is mild."},
	})
	if _, err := os.Stdout.Write(model); err != nil {
		log.Fatal(err)
	}
}
