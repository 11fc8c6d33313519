package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

const keptPrompt = "She went down to the river in the morning"

func TestASecondRunFindsItsPromptInTheCacheDir(t *testing.T) {
	args := []string{"run", "--demo", "--json", "--seed", "1", "--max-tokens", "9", "--prompt", keptPrompt, "--cache-dir", t.TempDir()}
	var runs [2]struct {
		Text   string
		Prompt []int `json:"prompt_ids"`
		Cached int   `json:"cached_tokens"`
	}
	for i := range runs {
		out, messages := tritc(t, exitOK, args...)
		testkit.Check(t, json.Unmarshal([]byte(out), &runs[i]))
		wantText(t, messages, fmt.Sprintf("cached: %d of the prompt's %d tokens", runs[i].Cached, len(runs[i].Prompt)))
	}
	if runs[0].Cached != 0 || runs[1].Cached != len(runs[1].Prompt)-1 || runs[1].Text != runs[0].Text {
		t.Errorf("the runs gave %+v", runs)
	}
}

func TestARestartedServerFindsItsPromptInTheCacheDir(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		folder := t.TempDir()
		for _, wantHit := range []bool{false, true} {
			s := startServing(t, "../../internal/demo/demo.trit", "--cache-dir", folder)
			response := s.post(t, "/completions", "", fmt.Sprintf(`{"prompt": %q, "max_tokens": 2}`, keptPrompt))
			answer := string(testkit.Must(io.ReadAll(response.Body)))
			testkit.Check(t, s.Process.Signal(signal))
			testkit.Check(t, s.Wait())
			wantText(t, answer, `"cached_tokens":`)
			if strings.Contains(answer, `"cached_tokens":0`) == wantHit {
				t.Errorf("%v, a hit is %v: %s", signal, wantHit, answer)
			}
		}
	}
}

func TestAFullDiskIsOneWarning(t *testing.T) {
	t.Setenv("TRITC_TEST_FILE_LIMIT", "1000")
	folder := t.TempDir()
	s := startServing(t, "../../internal/demo/demo.trit", "--cache-dir", folder)
	for _, prompt := range []string{"a", "b", keptPrompt} {
		response := s.post(t, "/completions", "", fmt.Sprintf(`{"prompt": %q, "max_tokens": 2}`, prompt))
		wantText(t, string(testkit.Must(io.ReadAll(response.Body))), `"finish_reason"`)
	}
	testkit.Check(t, s.Process.Signal(syscall.SIGTERM))
	var messages string
	for s.messages.Scan() {
		messages += s.messages.Text() + "\n"
	}
	testkit.Check(t, s.Wait())
	wantText(t, messages, "tritc: warning: prompts cannot be kept", "file too large")
	if left := testkit.Must(os.ReadDir(folder)); strings.Count(messages, "warning") != 1 || len(left) > 0 {
		t.Errorf("%v are left after %s", left, messages)
	}
}
