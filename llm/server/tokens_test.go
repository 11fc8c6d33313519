package server

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestTokenize(t *testing.T) {
	m := chatModel(t)
	s := start(t, m, Options{})
	const text = "the river 🌧<|eot_id|>"
	withBOS := testkit.Must(m.Encode(text))
	tokenize := func(fields string) []int {
		return decode[struct{ Tokens []int }](t, s.text(t, 200, "/tokenize", "{"+fields+"}")).Tokens
	}
	for fields, want := range map[string][]int{
		`"content": "` + text + `"`:                             withBOS[1:],
		`"content": "` + text + `", "add_special": true`:        withBOS,
		`"prompt": "` + text + `"`:                              withBOS,
		`"prompt": "` + text + `", "add_special_tokens": false`: withBOS[1:],
		`"content": ""`:                                         {},
	} {
		if got := tokenize(fields); !slices.Equal(got, want) {
			t.Errorf("%s: %v, want %v", fields, got, want)
		}
	}

	var spelled []byte
	pieces := s.text(t, 200, "/tokenize", `{"with_pieces": true, "content": "`+text+`"}`)
	for _, token := range decode[struct {
		Tokens []struct{ Piece json.RawMessage }
	}](t, pieces).Tokens {
		if token.Piece[0] == '"' {
			spelled = append(spelled, decode[string](t, string(token.Piece))...)
		} else {
			spelled = append(spelled, decode[[]byte](t, string(token.Piece))...)
		}
	}
	back := decode[struct{ Content, Prompt string }](t, s.text(t, 200, "/detokenize", `{"tokens": `+toJSON(withBOS[1:])+`}`))
	if string(spelled) != text || back.Content != text || back.Prompt != text {
		t.Errorf("the pieces spell %q, and the ids %+v", spelled, back)
	}

	info := decode[map[string]string](t, s.text(t, 200, "/tokenizer_info", ""))
	ids := tokenize(`"content": "` + info["bos_token"] + info["eos_token"] + `"`)
	if len(ids) != 2 || ids[0] != withBOS[0] || !slices.Contains(m.Info().EndTokens, ids[1]) {
		t.Errorf("%v are the tokens %v", info, ids)
	}
	for _, bad := range [][3]string{
		{"/tokenize", `{}`, "content"},
		{"/tokenize", `{"content": "a", "parse_special": false}`, "parse_special"},
		{"/detokenize", `{"tokens": [99999]}`, "tokens"},
	} {
		if e := s.call(t, 400, bad[0], bad[1]).Error; e.Param != bad[2] {
			t.Errorf("%s: %+v", bad[1], e)
		}
	}
}
