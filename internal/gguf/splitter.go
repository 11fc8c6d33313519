package gguf

// A splitter is the part of tokenizer.json that GGUF reduces to a name.
type splitter struct {
	normalizer   any
	stages       []object
	ignoreMerges bool
	addsBOS      bool // unless the file says otherwise
}

// splitterOf returns the splitter that a tokenizer.ggml.pre names.
func splitterOf(pre string) (s splitter, known bool) {
	nfc := object{"type": "NFC"}
	digits := object{"type": "Digits", "individual_digits": true}
	switch pre {
	case "llama-bpe", "llama3", "llama-v3":
		return splitter{stages: llama3Stages(`\p{N}{1,3}`), ignoreMerges: true, addsBOS: true}, true
	case "qwen2":
		return splitter{normalizer: nfc, stages: llama3Stages(`\p{N}`)}, true
	case "gpt-2":
		return splitter{stages: []object{byteLevel(true)}}, true
	case "olmo", "mpt":
		return splitter{normalizer: nfc, stages: []object{byteLevel(true)}}, true
	case "smollm":
		return splitter{stages: []object{digits, byteLevel(true)}}, true
	case "falcon3", "falcon_e":
		return splitter{stages: []object{{"type": "Punctuation", "behavior": "Contiguous"}, byteLevel(true), digits}}, true
	}
	return splitter{}, false
}

// llama3Stages splits by Llama 3's expression, with a choice of how numbers are cut.
func llama3Stages(number string) []object {
	expr := `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|` + number + `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	return []object{{"type": "Split", "pattern": object{"Regex": expr}, "behavior": "Isolated", "invert": false}, byteLevel(false)}
}

// byteLevel maps bytes to characters, after splitting by GPT-2's expression if useRegex.
func byteLevel(useRegex bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": useRegex}
}
