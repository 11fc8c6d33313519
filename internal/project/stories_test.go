package project

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A program in a module of its own scores a text with a trained model from one
// file, and streams a dozen stories at once. The model is TRIT_STORIES, or else the demo.
func TestAnotherModuleRunsATrainedModel(t *testing.T) {
	needToolchain(t)
	model, expected := root+"/internal/demo/demo.trit", root+"/internal/demo/expected.json"
	if dir := os.Getenv("TRIT_STORIES"); dir != "" {
		model = modeltest.Saved(t, modeltest.Converted(t, convert.Options{Input: dir, Bundle: true}))
		expected = filepath.Join(dir, "expected.json")
	}
	app := newModule(t, string(testkit.Must(os.ReadFile("testdata/stories.go"))), testkit.Must(filepath.Abs(root)))
	out := runIn(t, app, "go", "run", ".", testkit.Must(filepath.Abs(model)), testkit.Must(filepath.Abs(expected)))
	if t.Log(out); !strings.Contains(out, "12 stories") {
		t.Fail()
	}
}
