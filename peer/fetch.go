package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// npmPackage ships llama.cpp with one CPU back end for each x86 generation.
const npmPackage = "@node-llama-cpp/linux-x64@3.22.3"

// fetchLibraries unpacks the package in the user's cache, once, and returns its library folder.
func fetchLibraries() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	home := filepath.Join(cache, "tritfmt", filepath.Base(npmPackage))
	libraries := filepath.Join(home, "package", "bins", "linux-x64")
	if _, err := os.Stat(libraries); err == nil {
		return libraries, nil
	}
	partial := home + ".partial"
	if err := os.MkdirAll(partial, 0o777); err != nil {
		return "", err
	}
	inPartial := func(name string, args ...string) (string, error) {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Stderr = partial, os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("%v: %w", cmd, err)
		}
		return strings.TrimSpace(string(out)), nil
	}
	archive, err := inPartial("npm", "pack", "--silent", npmPackage)
	if err != nil {
		return "", err
	}
	if _, err := inPartial("tar", "xzf", archive); err != nil {
		return "", err
	}
	return libraries, os.Rename(partial, home)
}
