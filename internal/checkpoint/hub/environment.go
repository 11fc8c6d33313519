package hub

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// Root returns the cache's folder, by the rules of huggingface_hub. A variable
// that is empty counts as unset.
func Root() string {
	return expand(cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(home(), "hub")))
}

// Token returns the user's access token, from the environment or from the file
// that "hf auth login" writes. It is empty if there is none.
func Token() string {
	if IsSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		return ""
	}
	token := cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))
	if strings.TrimSpace(token) == "" {
		// Without the file, the user is not logged in.
		saved, _ := regular.ReadFile(expand(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home(), "token"))), 64<<10)
		token = string(saved)
	}
	return strings.TrimSpace(token)
}

// IsSet reports whether one of huggingface_hub's switches is on.
func IsSet(variable string) bool {
	switch strings.ToUpper(os.Getenv(variable)) {
	case "1", "ON", "YES", "TRUE":
		return true
	}
	return false
}

func home() string {
	caches := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join("~", ".cache"))
	return expand(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(caches, "huggingface")))
}

var (
	tilde    = regexp.MustCompile(`^~[^/\\]*`)
	variable = regexp.MustCompile(`\$\w+|\$\{[^}]*\}|%\w+%`)
)

// expand replaces a leading ~ and any variables, as Python's expanduser and
// expandvars do: what is unknown stays as it is written.
func expand(path string) string {
	path = tilde.ReplaceAllStringFunc(path, func(written string) string {
		return cmp.Or(homeOf(written[1:]), written)
	})
	return variable.ReplaceAllStringFunc(path, func(written string) string {
		value, ok := os.LookupEnv(strings.Trim(written, "${}%"))
		if !ok || written[0] == '%' && runtime.GOOS != "windows" {
			return written
		}
		return value
	})
}

// homeOf returns a user's home folder, or the current user's for an empty name.
func homeOf(name string) string {
	lookup := func() (*user.User, error) { return user.Lookup(name) }
	if name == "" {
		if dir, err := os.UserHomeDir(); err == nil {
			return dir
		}
		lookup = user.Current
	}
	if u, err := lookup(); err == nil {
		return u.HomeDir
	}
	return ""
}
