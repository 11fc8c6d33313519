// Package hub finds models in the Hugging Face cache. It never uses the
// network: package download fills the cache.
//
// A repository ORG/NAME has the folder models--ORG--NAME, which holds:
//
//	blobs/HASH             each file's contents
//	snapshots/COMMIT/PATH  a link to a blob
//	refs/REVISION          the commit of a branch or tag
//	tritfmt/REVISION.trit  the model that a pull converted
//	tritfmt/REVISION.json  the options that it was converted with
//
// The last two are ours. huggingface_hub ignores them, and removes them with the repository.
package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// Main is the revision that a name without one means.
const Main = "main"

// A Name is a repository at a branch, tag or commit.
type Name struct{ Repo, Revision string }

var (
	repoID   = regexp.MustCompile(`^(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?$`)
	commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// ParseName reads ORG/NAME or ORG/NAME@REVISION. The Hub's oldest models have no ORG.
func ParseName(text string) (Name, error) {
	repo, revision, hasRevision := strings.Cut(text, "@")
	switch {
	case !repoID.MatchString(repo) || strings.Contains(repo, "--") || strings.Contains(repo, "..") || strings.HasSuffix(repo, ".git"):
		return Name{}, fmt.Errorf("%q is not a model's name, such as ORG/NAME", repo)
	case hasRevision && !IsSafePath(revision):
		return Name{}, fmt.Errorf("%q is not a branch, tag or commit", revision)
	}
	return Name{repo, cmp.Or(revision, Main)}, nil
}

// ParseNameAt is ParseName with a revision that is given apart, or "" for none.
func ParseNameAt(text, revision string) (Name, error) {
	name, err := ParseName(text)
	switch {
	case err != nil || revision == "":
		return name, err
	case name.Revision != Main && name.Revision != revision:
		return Name{}, fmt.Errorf("the name's revision is %q, but %q is asked for", name.Revision, revision)
	}
	return ParseName(name.Repo + "@" + revision)
}

// String is the inverse of ParseName.
func (n Name) String() string {
	if n.Revision == Main {
		return n.Repo
	}
	return n.Repo + "@" + n.Revision
}

// IsCommit reports whether a revision is a whole commit hash.
func IsCommit(revision string) bool { return commitID.MatchString(revision) }

// IsSafePath reports whether a path with forward slashes stays inside its folder on every system.
func IsSafePath(path string) bool {
	return fs.ValidPath(path) && path != "." && filepath.IsLocal(path) &&
		!strings.ContainsAny(path, `\:`) && !strings.ContainsFunc(path, unicode.IsControl)
}

// Folder returns the repository's folder in the cache, which need not exist.
func (n Name) Folder() string {
	return filepath.Join(Root(), "models--"+strings.ReplaceAll(n.Repo, "/", "--"))
}

// ConvertedPath returns where the converted model belongs. It is named for the
// revision, so a newer commit replaces it, and only once that has converted.
func (n Name) ConvertedPath() string {
	return filepath.Join(n.convertedFolder(), filepath.FromSlash(n.Revision)+".trit")
}

func (n Name) convertedFolder() string { return filepath.Join(n.Folder(), "tritfmt") }

// Converted returns the .trit file of a name that "tritc pull" has fetched.
func Converted(name string) (path string, ok bool) {
	n, err := ParseName(name)
	if err != nil {
		return "", false
	}
	if _, err := os.Stat(n.ConvertedPath()); err != nil {
		return "", false
	}
	return n.ConvertedPath(), true
}

// Snapshot returns the folder that has the files of a revision, given the
// repository's folder. Main also means the only snapshot of a repository that
// was downloaded by another revision. If the repository is not in the cache at
// all, the error is fs.ErrNotExist.
func Snapshot(repoFolder, revision string) (string, error) {
	snapshots := filepath.Join(repoFolder, "snapshots")
	entries, err := os.ReadDir(snapshots)
	if err != nil {
		return "", err
	}
	commit := revision
	if !IsCommit(revision) {
		ref, err := regular.ReadFile(filepath.Join(repoFolder, "refs", filepath.FromSlash(revision)), 256)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		commit = strings.TrimSpace(string(ref))
	}
	var commits []string
	for _, e := range entries {
		if e.Name() == commit {
			return filepath.Join(snapshots, commit), nil
		} else if e.IsDir() { // a file manager may have left a file here
			commits = append(commits, e.Name())
		}
	}
	if revision == Main && commit == "" && len(commits) == 1 {
		return filepath.Join(snapshots, commits[0]), nil
	}
	return "", fmt.Errorf("%s: no snapshot is marked as %s", snapshots, revision)
}
