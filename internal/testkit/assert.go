package testkit

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
)

// Must returns value, and panics on an error that the test's own set-up should rule out.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError fails unless there is an error and it says all the words.
func WantError(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not say %q", err, word)
		}
	}
}

// ReadJSON decodes a fixture.
func ReadJSON[T any](t testing.TB, path string) (value T) {
	t.Helper()
	text, err := os.ReadFile(path)
	Check(t, err)
	Check(t, json.Unmarshal(text, &value))
	return value
}

// WantPromised compares an interface, one item to a line, with the file that records it.
func WantPromised(t testing.TB, path string, items []string) {
	t.Helper()
	promised := strings.Split(strings.TrimSpace(string(Must(os.ReadFile(path)))), "\n")
	for _, item := range promised {
		if !slices.Contains(items, item) {
			t.Errorf("promised, but gone or changed: %s", item)
		}
	}
	for _, item := range items {
		if !slices.Contains(promised, item) {
			t.Errorf("new, and kept for good once it is in %s: %s", path, item)
		}
	}
}
