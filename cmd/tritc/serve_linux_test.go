package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/hubtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A served model is tritc serve in a process of its own, on a free loopback port.
type served struct {
	*exec.Cmd
	base     string
	messages *bufio.Scanner
}

func startServing(t *testing.T, args ...string) served {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(os.Environ(), "TRITC_TEST_CHILD=1")
	messages := bufio.NewScanner(testkit.Must(cmd.StderrPipe()))
	err := cmd.Start()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("the test binary runs under an emulator and cannot start itself")
	}
	testkit.Check(t, err)
	t.Cleanup(func() { _ = cmd.Wait() })
	for messages.Scan() {
		if base := regexp.MustCompile(`http://127\.0\.0\.1:\d+/v1`).FindString(messages.Text()); base != "" {
			return served{cmd, base, messages}
		}
		t.Log(messages.Text())
	}
	t.Fatal("tritc serve did not start")
	return served{}
}

func (s served) post(t *testing.T, path, key, body string) *http.Response {
	r := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, s.base+path, strings.NewReader(body)))
	r.Header.Set("Authorization", "Bearer "+key)
	response := testkit.Must(http.DefaultClient.Do(r))
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func TestServeGivesTheTextOfRun(t *testing.T) {
	hubtest.New(t, hubtest.ReadFolder(testdata+"models/packed"))
	tritc(t, exitOK, "pull", hubtest.Repo)
	t.Setenv(apiKeyVariable, "secret")
	s := startServing(t, "--model", hubtest.Repo)
	if status := s.post(t, "/completions", "wrong", "{}").StatusCode; status != http.StatusUnauthorized {
		t.Errorf("a wrong key gets %d", status)
	}
	for _, test := range []struct{ path, fields, flags string }{
		{"/completions", `"prompt": "water", "ignore_eos": true`, "--ignore-eos"},
		{"/completions", `"prompt": "water", "temperature": 2, "top_p": 0.8, "max_tokens": 20`, "--temperature 2 --top-p 0.8 --max-tokens 20"},
		{"/chat/completions", `"messages": [{"role": "user", "content": "water"}], "max_tokens": 20`, "--chat --max-tokens 20"},
	} {
		var want struct{ Text string }
		out, _ := tritc(t, exitOK, strings.Fields("run --json --seed 5 --prompt water --model "+hubtest.Repo+" "+test.flags)...)
		testkit.Check(t, json.Unmarshal([]byte(out), &want))
		var got struct {
			Model   string
			Choices []struct {
				Text    string
				Message struct{ Content string }
			}
		}
		testkit.Check(t, json.NewDecoder(s.post(t, test.path, "secret", `{"seed": 5, `+test.fields+`}`).Body).Decode(&got))
		if len(got.Choices) != 1 || got.Choices[0].Text+got.Choices[0].Message.Content != want.Text || want.Text == "" || got.Model != hubtest.Repo {
			t.Errorf("%s: %+v, want %q", test.fields, got, want.Text)
		}
	}
}

func TestServeFinishesAnswersOnSIGTERM(t *testing.T) {
	s := startServing(t, "../../internal/demo/demo.trit", "--shutdown-timeout", "1h")
	const prompts = 4
	answer := s.post(t, "/completions", "", fmt.Sprintf(`{"stream": true, "ignore_eos": true, "prompt": [%s"a"]}`, strings.Repeat(`"a",`, prompts-1)))
	testkit.Check(t, s.Process.Signal(syscall.SIGTERM))
	events := string(testkit.Must(io.ReadAll(answer.Body)))
	if strings.Count(events, `"length"`) != prompts || !strings.HasSuffix(events, "data: [DONE]\n\n") || !strings.Contains(events, `"model":"demo"`) {
		t.Errorf("the answer ends in %q", events[max(0, len(events)-300):])
	}
	testkit.Check(t, s.Wait())
}

func TestServeLogsUnlessQuiet(t *testing.T) {
	for flag, want := range map[string]int{"--quiet=false": 1, "--quiet": 0} {
		s := startServing(t, "../../internal/demo/demo.trit", flag)
		s.post(t, "/completions", "", `{"prompt": "a", "max_tokens": 2}`)
		testkit.Check(t, s.Process.Signal(syscall.SIGTERM))
		lines := 0
		for s.messages.Scan() {
			lines += strings.Count(s.messages.Text(), "route=/v1/completions status=200")
		}
		if lines != want {
			t.Errorf("%s: %d lines", flag, lines)
		}
	}
}

func TestServeStopsInTime(t *testing.T) {
	s := startServing(t, "../../internal/demo/demo.trit", "--shutdown-timeout", "50ms", "--client-timeout", "1h")
	endless := fmt.Sprintf(`{"stream": true, "ignore_eos": true, "logprobs": 20, "prompt": [%s"a"]}`, strings.Repeat(`"a",`, 2000))
	s.post(t, "/completions", "", endless) // and never reads
	answer := s.post(t, "/completions", "", endless)
	testkit.Check(t, s.Process.Signal(syscall.SIGTERM))
	wantText(t, string(testkit.Must(io.ReadAll(answer.Body))), "the server is stopping")
	testkit.Check(t, s.Wait())
}

// Nothing is bound or dialled here.
func TestOnlyLoopbackGoesWithoutAKey(t *testing.T) {
	for address, allowed := range map[string]bool{
		"127.0.0.1:80": true, "127.1.2.3:0": true, "[::1]:80": true, ":80": false, "0.0.0.0:80": false, "[::]:80": false, "192.0.2.1:80": false,
	} {
		if _, err := allowedAddress(address, ""); allowed != (err == nil) {
			t.Errorf("%s: %v", address, err)
		}
		testkit.Must(allowedAddress(address, "key"))
	}
}

// No model is named, so not even a broken check could get as far as listening.
func TestServeUsage(t *testing.T) {
	t.Setenv(apiKeyVariable, " ")
	for flags, want := range map[string]string{
		"--listen 0.0.0.0:8080": apiKeyVariable, "--listen :8080": apiKeyVariable, "--listen 8080": "--listen", "--max-requests 0": "over 0",
	} {
		_, messages := tritc(t, exitUsage, strings.Fields("serve "+flags)...)
		wantText(t, messages, want)
	}
}

func TestServeWithModelSampling(t *testing.T) {
	model := []string{promisedModel, "--tokenizer", recommending(t), "--model-sampling"}
	want, _ := tritc(t, exitOK, append([]string{"run", "--prompt", "water", "--seed", "5", "--max-tokens", "20"}, model...)...)
	response := startServing(t, model...).post(t, "/completions", "", `{"prompt": "water", "seed": 5, "max_tokens": 20}`)
	var got struct{ Choices []struct{ Text string } }
	testkit.Check(t, json.NewDecoder(response.Body).Decode(&got))
	if len(got.Choices) != 1 || got.Choices[0].Text+"\n" != want {
		t.Errorf("got %+v, want %q", got, want)
	}
}
