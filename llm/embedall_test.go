package llm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

func documents(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf("%d miles from the river%s", i, strings.Repeat(" and on", i%7)))
	}
	return texts
}

func TestEmbedAllHasTheBitsOfEmbed(t *testing.T) {
	texts := documents(80)
	for _, file := range [][]byte{demo.Model, bundled(t, hybrid)} {
		m := loaded(t, file, nil, llm.Options{CacheBytes: 4 << 20})
		for i, got := range testkit.Must(m.EmbedAll(t.Context(), texts)) {
			if !testkit.SameBits(got, testkit.Must(m.Embed(t.Context(), texts[i]))) {
				t.Fatalf("text %d differs", i)
			}
		}
	}
}

func TestEmbedAllNamesTheBadText(t *testing.T) {
	m := trained(t, llm.Options{})
	_, err := m.EmbedAll(t.Context(), []string{"a", "b", strings.Repeat(" fine", m.Info().Context+1)})
	if testkit.WantError(t, err, "text 2"); !errors.Is(err, llm.ErrContextFull) || m.Stats().Tokens != 0 {
		t.Errorf("got %v, after %d tokens", err, m.Stats().Tokens)
	}
}
