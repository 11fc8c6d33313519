package hub

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
)

// RecipePath returns where a pull records the options that the converted model was made with.
func (n Name) RecipePath() string { return strings.TrimSuffix(n.ConvertedPath(), ".trit") + ".json" }

// A Pulled is a converted model in the cache.
type Pulled struct {
	Name Name
	File fs.FileInfo
}

// ListPulled returns the converted models in the cache, in the order of their paths.
func ListPulled() ([]Pulled, error) {
	folders, err := os.ReadDir(Root())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []Pulled
	for _, folder := range folders {
		repo, isModel := strings.CutPrefix(folder.Name(), "models--")
		name, err := ParseName(strings.Replace(repo, "--", "/", 1))
		if isModel && err == nil {
			all = append(all, PulledRevisions(name.Repo)...)
		}
	}
	return all, nil
}

// PulledRevisions returns the converted models of one repository. It passes over what it cannot read.
func PulledRevisions(repo string) (pulled []Pulled) {
	_ = fs.WalkDir(os.DirFS(Name{Repo: repo}.convertedFolder()), ".", func(path string, _ fs.DirEntry, _ error) error {
		if revision, isModel := strings.CutSuffix(path, ".trit"); isModel && IsSafePath(revision) {
			name := Name{repo, revision}
			if info, err := os.Stat(name.ConvertedPath()); err == nil && info.Mode().IsRegular() {
				pulled = append(pulled, Pulled{name, info})
			}
		}
		return nil
	})
	return pulled
}

// RemoveConverted removes what a pull made for a name. The downloads stay, since other programs use them.
func (n Name) RemoveConverted() error {
	if err := os.Remove(n.ConvertedPath()); err != nil {
		return err
	}
	if err := os.Remove(n.RecipePath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	folder := filepath.Dir(n.ConvertedPath())
	atomicfile.RemoveAbandoned(folder)
	for folder != n.Folder() && isRealFolder(folder) && os.Remove(folder) == nil { // only an empty one goes
		folder = filepath.Dir(folder)
	}
	return nil
}

func isRealFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// DownloadedBytes returns the size of a repository's downloads, of every revision.
func DownloadedBytes(repo string) (total int64) {
	blobs := filepath.Join(Name{Repo: repo}.Folder(), "blobs")
	entries, _ := os.ReadDir(blobs) // none, if they have been removed
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(blobs, entry.Name())); err == nil {
			total += info.Size()
		}
	}
	return total
}
