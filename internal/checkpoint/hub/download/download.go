// Package download fetches a model from the Hugging Face Hub into the cache
// that package hub describes. It is the only part of tritc that opens a
// connection.
package download

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// maxListSize bounds the JSON that lists a repository's files or a model's shards.
const maxListSize = 64 << 20

// Model puts the files that a model needs into the cache, and returns the path
// to convert. file names the weights, or is empty to have them chosen.
func (c *Client) Model(ctx context.Context, name hub.Name, file string) (string, error) {
	path, err := c.model(ctx, name, file)
	if err != nil {
		return "", fmt.Errorf("%v: %w", name, err)
	}
	return path, nil
}

func (c *Client) model(ctx context.Context, name hub.Name, file string) (string, error) {
	s, err := c.list(ctx, name)
	if err != nil {
		return "", err
	}
	weights, err := chooseWeights(s.files, file, c.Note)
	if err != nil {
		return "", err
	}
	// The small files go first, so that a refusal costs little.
	if err := c.fetchAll(ctx, s, append(companions(s.files, weights), weights)); err != nil {
		return "", err
	}
	rest := laterParts(weights)
	if strings.HasSuffix(weights, indexSuffix) {
		index, err := regular.ReadFile(s.path(weights), maxListSize)
		if err != nil {
			return "", err
		}
		if rest, err = shards(weights, index); err != nil {
			return "", fmt.Errorf("%s: %w", weights, err)
		}
	}
	if err := c.fetchAll(ctx, s, rest); err != nil {
		return "", err
	}
	if !c.offline && name.Revision != s.commit {
		err = atomicfile.WriteFile(filepath.Join(name.Folder(), "refs", filepath.FromSlash(name.Revision)), s.commit)
	}
	return s.path(weights), err
}

// A snapshot is a repository at one commit. Every file is asked for by the
// commit, so a branch that moves meanwhile cannot mix two versions.
type snapshot struct {
	name   hub.Name
	commit string
	files  []string
}

func (s snapshot) path(file string) string {
	return filepath.Join(s.name.Folder(), "snapshots", s.commit, filepath.FromSlash(file))
}

func (c *Client) list(ctx context.Context, name hub.Name) (snapshot, error) {
	if c.offline {
		return listCached(name)
	}
	var text []byte
	err := c.retry(ctx, "the list of files", func() error {
		address := c.endpoint.String() + "/api/models/" + name.Repo + "/revision/" + url.PathEscape(name.Revision)
		return c.do(ctx, http.MethodGet, address, 0, func(r *http.Response) (err error) {
			text, err = io.ReadAll(io.LimitReader(r.Body, maxListSize))
			return err
		})
	})
	if err != nil {
		return snapshot{}, err
	}
	return parseListing(name, text)
}

func parseListing(name hub.Name, text []byte) (snapshot, error) {
	var listing struct {
		Commit   string `json:"sha"`
		Siblings []struct {
			Path string `json:"rfilename"`
		} `json:"siblings"`
	}
	if err := pyjson.Unmarshal(text, &listing); err != nil {
		return snapshot{}, fmt.Errorf("the server's answer is not a list of files; check HF_ENDPOINT: %w", err)
	}
	if !hub.IsCommit(listing.Commit) || hub.IsCommit(name.Revision) && listing.Commit != name.Revision {
		return snapshot{}, fmt.Errorf("the server answered with the wrong commit, %.80q", listing.Commit)
	}
	s := snapshot{name: name, commit: listing.Commit}
	for _, sibling := range listing.Siblings {
		s.files = append(s.files, sibling.Path)
	}
	slices.Sort(s.files)
	return s, nil
}

func listCached(name hub.Name) (snapshot, error) {
	dir, err := hub.Snapshot(name.Folder(), name.Revision)
	if err != nil {
		return snapshot{}, fmt.Errorf("it is not in the cache, and %s is set", offlineVariable())
	}
	s := snapshot{name: name, commit: filepath.Base(dir)}
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			s.files = append(s.files, path)
		}
		return err
	})
	slices.Sort(s.files)
	return s, err
}

func (c *Client) fetchAll(ctx context.Context, s snapshot, files []string) error {
	for _, file := range files {
		if !hub.IsSafePath(file) {
			return fmt.Errorf("the file name %.200q is not safe to store", file)
		}
		if _, listed := slices.BinarySearch(s.files, file); !listed {
			return fmt.Errorf("%s is missing", file)
		}
	}
	if c.offline {
		return nil
	}
	for _, file := range files {
		if err := c.fetch(ctx, s, file); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}
