package project

import (
	"bufio"
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/checkpoint/hub/hubtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// The README's first program, in a module that gets this one from a git URL, pulls a model, chats with it and
// serves it. The Hub is a mock, unless TRIT_REAL_HUB is set.
func TestREADMEsProgramFromGit(t *testing.T) {
	needToolchain(t)
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	address := freeAddress(t)
	source := strings.Replace(readmeBlocks(t, "go")[0], "localhost:8080", address, 1)
	name := "HuggingFaceTB/SmolLM2-135M-Instruct"
	if os.Getenv("TRIT_REAL_HUB") == "" {
		hubtest.New(t, hubtest.ReadFolder(root+"/testdata/models/packed"))
		source = strings.Replace(source, name, hubtest.Repo, 1)
		name = hubtest.Repo
	}

	program := exec.CommandContext(t.Context(), buildAgainstGit(t, source))
	program.Env = append(os.Environ(), "PATH=") // so there is no tritc
	program.Stderr = os.Stderr
	printed := bufio.NewReader(testkit.Must(program.StdoutPipe()))
	testkit.Check(t, program.Start())
	t.Cleanup(func() { _ = program.Wait() }) // the context has killed it
	answer := testkit.Must(printed.ReadString('\n'))
	t.Log(answer)

	const question = `{"messages": [{"role": "user", "content": "What is the capital of France?"}], "max_tokens": 24}`
	post := func() (*http.Response, error) {
		return http.Post("http://"+address+"/v1/chat/completions", "application/json", strings.NewReader(question))
	}
	response, err := post()
	for tries := 0; err != nil && tries < 600; tries++ { // it listens just after it has printed
		time.Sleep(50 * time.Millisecond)
		response, err = post()
	}
	testkit.Check(t, err)
	var served struct {
		Model   string
		Choices []struct{ Message struct{ Content string } }
	}
	testkit.Check(t, cmp.Or(json.NewDecoder(response.Body).Decode(&served), response.Body.Close()))
	if served.Model != name || len(served.Choices) != 1 || len(answer) < 2 || !strings.HasPrefix(served.Choices[0].Message.Content+"\n", answer) {
		t.Errorf("it printed %q, and served %+v", answer, served)
	}
}

func freeAddress(t *testing.T) string {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	testkit.Check(t, listener.Close())
	return listener.Addr().String()
}

// buildAgainstGit builds a program whose module takes this one from a local git repository, and returns its path.
func buildAgainstGit(t *testing.T, source string) string {
	repository, app := copyOfTree(t), t.TempDir()
	for name, value := range map[string]string{
		"GIT_CONFIG_GLOBAL":   filepath.Join(t.TempDir(), "gitconfig"),
		"GIT_CONFIG_NOSYSTEM": "1",
		"GIT_ALLOW_PROTOCOL":  "file",
		"GOPROXY":             "off",
		"GOPRIVATE":           module,
		"GONOPROXY":           module,
		"GONOSUMDB":           module,
		"GOMODCACHE":          t.TempDir(),
		"GOFLAGS":             "-modcacherw -trimpath",
	} {
		t.Setenv(name, value)
	}
	runIn(t, repository, "git", "init", "--quiet")
	runIn(t, repository, "git", "add", "--all")
	runIn(t, repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "test")
	runIn(t, repository, "git", "config", "--global", "url.file://"+filepath.ToSlash(repository)+".insteadOf", "https://"+module)

	testkit.Check(t, os.WriteFile(filepath.Join(app, "main.go"), []byte(source), 0o666))
	runIn(t, app, "go", "mod", "init", "app")
	runIn(t, app, "go", "get", module+"@HEAD")
	runIn(t, app, "go", "build", "-o", "app.exe")
	return filepath.Join(app, "app.exe")
}
