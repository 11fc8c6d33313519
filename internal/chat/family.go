package chat

import "strings"

// A family is a way to frame turns. It is known by what a template makes of one user message, so that variants
// which differ in wording, white space or default system message are all recognised.
type family struct {
	name       string
	open, shut string   // what stands around the message, white space left out
	ends       []string // tokens that end an answer, where the tokenizer has them
	needsBOS   bool     // the models expect bos_token first, though the template omits it
	warning    string
}

func families() []family {
	llama3Ends := []string{"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"}
	return []family{
		{name: "BitNet", open: "User:", shut: "<|eot_id|>Assistant:", ends: llama3Ends, needsBOS: true},
		{
			name: "BitNet (GGUF)", open: "Human:", shut: "BITNETAssistant:", ends: llama3Ends,
			warning: "this is the chat template of BitNet's GGUF file, which differs from the one in the model's own " +
				"repository; prefer that repository's tokenizer files",
		},
		{
			name: "Llama 3", open: "<|start_header_id|>user<|end_header_id|>",
			shut: "<|eot_id|><|start_header_id|>assistant<|end_header_id|>", ends: llama3Ends,
		},
		{name: "Falcon", open: "<|user|>", shut: "<|assistant|>", ends: []string{"<|endoftext|>", "<|end_of_text|>"}},
		{
			name: "ChatML", open: "<|im_start|>user", shut: "<|im_end|><|im_start|>assistant",
			ends: []string{"<|im_end|>", "<|endoftext|>", "<|end_of_text|>"},
		},
	}
}

// recognise finds the family of a prompt that holds one user message, whose content has no white space.
func recognise(prompt, content string) (family, bool) {
	prompt = strings.Join(strings.Fields(prompt), "")
	for _, f := range families() {
		if strings.Contains(prompt, f.open+content+f.shut) {
			return f, true
		}
	}
	return family{}, false
}
