package server

import "unicode/utf8"

// This file lends the tokenizer to clients. They write to llama.cpp's server or to vLLM's, whose names differ.

func (s *Server) tokenize(x *exchange, f fields) error {
	textField, addBOS := "content", false
	if f.has("prompt") { // vLLM's name comes with vLLM's default
		textField, addBOS = "prompt", true
	}
	f.require(textField)
	text := f.takeString(textField)
	f.take("add_special", &addBOS)
	f.take("add_special_tokens", &addBOS)
	withPieces := false
	f.take("with_pieces", &withPieces)
	f.only("parse_special", "true")
	f.ignore("model")
	if err := f.finish(); err != nil {
		return err
	}
	encode := s.model.EncodeBare
	if addBOS {
		encode = s.model.Encode
	}
	ids, err := encode(text)
	if err != nil {
		return inField(textField, err)
	}
	tokens := x.newListReply("tokens")
	for _, id := range ids {
		var token any = id
		if withPieces {
			token = object{"id": id, "piece": piece(s.model.TokenBytes(id))}
		}
		if err := tokens.add(token); err != nil {
			return err
		}
	}
	return tokens.finish(object{"count": len(ids), "max_model_len": s.model.Info().Context})
}

// piece spells a token as text, or as a list of bytes if it is part of a character.
func piece(raw []byte) any {
	if utf8.Valid(raw) {
		return string(raw)
	}
	return asNumbers(raw)
}

// maxDecodedBytes bounds the text of a list of ids, which can be hundreds of times longer than the list.
const maxDecodedBytes = 8 << 20

func (s *Server) detokenize(x *exchange, f fields) error {
	var ids []int
	f.require("tokens")
	f.take("tokens", &ids)
	f.ignore("model")
	if err := f.finish(); err != nil {
		return err
	}
	vocab := s.model.Info().Vocab
	size := 0
	for _, id := range ids {
		if id < 0 || id >= vocab {
			return badField("tokens", "%d is not a token id from 0 to %d", id, vocab-1)
		}
		size += len(s.model.TokenBytes(id))
		if size > maxDecodedBytes {
			return badField("tokens", "their text is over the limit of %d bytes", maxDecodedBytes)
		}
	}
	text := s.model.Decode(ids)
	return x.reply(object{"content": text, "prompt": text})
}

// describeTokenizer gives what lm-evaluation-harness needs to use the two routes above in place of a tokenizer of its own.
func (s *Server) describeTokenizer(x *exchange) error {
	info := object{"bos_token": nil, "eos_token": nil}
	if ends := s.model.Info().EndTokens; len(ends) > 0 {
		info["eos_token"] = orNull(string(s.model.TokenBytes(ends[0])))
	}
	if added, err := s.model.Encode(""); err == nil && len(added) > 0 {
		info["bos_token"] = string(s.model.TokenBytes(added[0]))
	}
	return x.reply(info)
}
