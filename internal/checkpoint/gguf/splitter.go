package gguf

// A splitter is the part of tokenizer.json that GGUF reduces to a name.
type splitter struct {
	normalizer   any
	stages       []object
	ignoreMerges bool
	addsBOS      bool // unless the file says otherwise
}

// The parts that several expressions share.
const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|`
	beforeWord   = `[^\r\n\p{L}\p{N}]?`
	spaces       = `|\s*[\r\n]+|\s+(?!\S)|\s+`
	upper, lower = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`, `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
)

const (
	llama3Words  = contractions + beforeWord + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaces
	qwen2Words   = contractions + beforeWord + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaces
	qwen35Words  = contractions + beforeWord + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*` + spaces
	falconEWords = beforeWord + upper + `*` + lower + `+|` + beforeWord + upper + `+` + lower + `*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + spaces
)

// splitterOf returns the splitter that a tokenizer.ggml.pre names.
func splitterOf(pre string) (s splitter, known bool) {
	nfc := object{"type": "NFC"}
	punctuation := object{"type": "Punctuation", "behavior": "Contiguous"}
	digits := func(individual bool) object { return object{"type": "Digits", "individual_digits": individual} }
	switch pre {
	case "llama-bpe", "llama3", "llama-v3":
		return splitter{stages: []object{isolate(llama3Words), byteLevel(false)}, ignoreMerges: true, addsBOS: true}, true
	case "qwen2", "deepseek-r1-qwen":
		return splitter{normalizer: nfc, stages: []object{isolate(qwen2Words), byteLevel(false)}}, true
	case "qwen35": // llama.cpp's recorded results for it are without NFC
		return splitter{stages: []object{isolate(qwen35Words), byteLevel(false)}}, true
	case "gpt-2":
		return splitter{stages: []object{byteLevel(true)}}, true
	case "olmo", "mpt":
		return splitter{normalizer: nfc, stages: []object{byteLevel(true)}}, true
	case "smollm", "starcoder", "refact":
		return splitter{stages: []object{digits(true), byteLevel(true)}}, true
	case "command-r":
		return splitter{normalizer: nfc, stages: []object{digits(true), byteLevel(true)}}, true
	case "falcon":
		return splitter{stages: []object{punctuation, byteLevel(true), digits(false), isolate(`[0-9][0-9][0-9]`)}}, true
	case "falcon3":
		return splitter{stages: []object{punctuation, byteLevel(true), digits(true)}}, true
	case "falcon_e":
		return splitter{stages: []object{punctuation, isolate(falconEWords), byteLevel(false), isolate(`[0-9]`)}}, true
	}
	return splitter{}, false
}

// isolate makes a piece of each match of an expression.
func isolate(expression string) object {
	return object{"type": "Split", "pattern": object{"Regex": expression}, "behavior": "Isolated", "invert": false}
}

// byteLevel maps bytes to characters, after splitting by GPT-2's expression if useRegex.
func byteLevel(useRegex bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": useRegex}
}
