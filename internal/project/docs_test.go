package project

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

var (
	tree        = os.DirFS(root)
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`) // a relative one: its file and its anchor
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// filesEndingIn returns the text of the repository's files with that extension, by path.
func filesEndingIn(t *testing.T, extension string) map[string]string {
	files := map[string]string{}
	testkit.Check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if hidden := name != "." && entry.Name()[0] == '.'; hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if path.Ext(name) == extension {
			files[name] = string(testkit.Must(fs.ReadFile(tree, name)))
		}
		return nil
	}))
	if len(files) == 0 {
		t.Fatalf("found no %s file", extension)
	}
	return files
}

// anchors returns the names by which a link can lead to a page's headings.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestDocLinks(t *testing.T) {
	pages := filesEndingIn(t, ".md")
	linked := map[string]bool{}
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			target := name
			if file := match[1]; file != "" {
				target = path.Join(path.Dir(name), file)
				linked[target] = true
			}
			if _, err := fs.Stat(tree, target); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if anchor := match[2]; anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading #%s", name, target, anchor)
			}
		}
	}
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && !linked[name] {
			t.Errorf("no page links to %s", name)
		}
	}
}
