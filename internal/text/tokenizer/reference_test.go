package tokenizer

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

const models = "../../../testdata/models"

func same[T comparable](t *testing.T, what, text string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s of %+q:\n got %#v\nwant %#v", what, text, got, want)
	}
}

// pieces returns what the stages hand to BPE.
func pieces(tok *Tokenizer, text string) (list []string) {
	if text, _ = tok.normalize(text, nil); text != "" {
		tok.splitter(pointerTo(true), func(piece string) bool {
			list = append(list, piece)
			return true
		})(text)
	}
	return list
}

func TestTestModels(t *testing.T) {
	shared := testkit.ReadJSON[struct {
		BOS   int `json:"bos_id"`
		Cases []struct {
			Text   string
			IDs    []int
			AsText []int `json:"ids_specials_as_text"`
			Pieces []string
		}
	}](t, filepath.Join(models, "tokenizer_cases.json"))
	if len(shared.Cases) == 0 {
		t.Fatal("no cases")
	}
	for _, name := range []string{"master", "packed", "llama-packed"} {
		tok := testkit.Must(loadPath(filepath.Join(models, name)))
		for _, c := range shared.Cases {
			same(t, "ids", c.Text, testkit.Must(tok.EncodeBare(c.Text, nil)), c.IDs)
			same(t, "ids as text", c.Text, testkit.Must(tok.EncodeBare(c.Text, AllText)), c.AsText)
			same(t, "decoding", c.Text, []byte(tok.Decode(c.IDs)), []byte(c.Text))
			var spelt []string
			for _, piece := range c.Pieces {
				spelt = append(spelt, spell(piece))
			}
			same(t, "pieces", c.Text, pieces(tok, c.Text), spelt)
		}

		want := testkit.ReadJSON[struct {
			Prompt     string
			PromptIDs  []int  `json:"prompt_ids"`
			GreedyIDs  []int  `json:"greedy_ids"`
			GreedyText string `json:"greedy_text"`
		}](t, filepath.Join(models, name, "expected.json"))
		same(t, "prompt ids", want.Prompt, testkit.Must(tok.Encode(want.Prompt)), want.PromptIDs)
		same(t, "greedy text", name, []rune(tok.Decode(want.GreedyIDs)), []rune(want.GreedyText))
		same(t, "end tokens", name, tok.EndTokens(), []int{508, 511})
		if bos, ok := tok.BOS(); !ok || bos != shared.BOS || tok.Size() != 512 {
			t.Errorf("%s: BOS %d, %t; size %d", name, bos, ok, tok.Size())
		}
	}
}

// A record is a line from testdata/cases.py: the head of a suite, or a case.
type record struct {
	Suite, SHA256 string
	Tokenizer     json.RawMessage

	Text, Decoded string
	IDs, Noise    []int
	AsText        []int `json:"as_text"`
	Pieces        []string
}

func readRecords(path string) (records []record) {
	for d := json.NewDecoder(bytes.NewReader(testkit.Must(os.ReadFile(path)))); d.More(); {
		var r record
		if err := d.Decode(&r); err != nil {
			panic(err)
		}
		records = append(records, r)
	}
	return records
}

func (r record) check(t *testing.T, suite string, tok *Tokenizer) {
	t.Helper()
	same(t, suite+": pieces", r.Text, pieces(tok, r.Text), r.Pieces)
	same(t, suite+": ids", r.Text, testkit.Must(tok.Encode(r.Text)), r.IDs)
	same(t, suite+": ids as text", r.Text, testkit.Must(tok.EncodeBare(r.Text, AllText)), r.AsText)
	same(t, suite+": decoding", r.Text, []string{tok.Decode(slices.Concat(r.IDs, r.Noise))}, []string{r.Decoded})
}

// TRIT_TOKENIZER_CASES names a larger output of testdata/cases.py.
func TestAgainstTokenizers(t *testing.T) {
	var suite string
	var tok *Tokenizer
	for _, r := range readRecords(cmp.Or(os.Getenv("TRIT_TOKENIZER_CASES"), "testdata/cases.jsonl")) {
		if r.Suite != "" {
			suite, tok = r.Suite, testkit.Must(parseJSON(r.Tokenizer, new(config)))
		} else {
			r.check(t, suite, tok)
		}
	}
	if tok == nil {
		t.Fatal("no suites")
	}
}

// TRIT_PIECES_CASES names a larger output of testdata/pieces.py.
func TestAgainstSentencePiece(t *testing.T) {
	for _, name := range []string{"llama", "rules", "no-prefix"} {
		path := filepath.Join(cmp.Or(os.Getenv("TRIT_PIECES_CASES"), "testdata/pieces"), name)
		tok := testkit.Must(loadPath(path + ".model"))
		for _, r := range readRecords(path + ".jsonl") {
			same(t, name+": ids", r.Text, testkit.Must(tok.EncodeBare(r.Text, nil)), r.IDs)
			same(t, name+": decoding", r.Text, []string{tok.Decode(r.IDs)}, []string{r.Decoded})
		}
		if _, ok := tok.BOS(); ok != (name != "no-prefix") || !slices.Equal(tok.EndTokens(), []int{2}) {
			t.Errorf("%s: has BOS: %t, end tokens %v", name, ok, tok.EndTokens())
		}
	}
}

// TRIT_CHECKPOINT_CASES names the output of testdata/cases.py for a checkpoint other than SmolLM2-135M-Instruct.
func TestCheckpoint(t *testing.T) {
	dir := os.Getenv("TRIT_CHECKPOINT")
	if dir == "" {
		t.Skip("set TRIT_CHECKPOINT to a folder holding HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	tok := testkit.Must(loadPath(dir))
	records := readRecords(cmp.Or(os.Getenv("TRIT_CHECKPOINT_CASES"), "testdata/smollm2.jsonl"))
	if fmt.Sprintf("%x", sha256.Sum256(testkit.Must(os.ReadFile(filepath.Join(dir, "tokenizer.json"))))) != records[0].SHA256 {
		t.Skip("the cases were recorded for another tokenizer.json")
	}
	for _, r := range records[1:] {
		r.check(t, "checkpoint", tok)
	}
}
