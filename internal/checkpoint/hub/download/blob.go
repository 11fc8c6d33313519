package download

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
	"github.com/tritfmt/tritfmt/internal/sys/filelock"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// With these headers, the Hub describes a file that it keeps elsewhere.
const linkedHash, linkedSize = "X-Linked-Etag", "X-Linked-Size"

// A blob is what the Hub says of a file's contents.
type blob struct {
	hash string // SHA-256 for a large file, and Git's SHA-1 for a small one
	size int64  // or unknownSize
}

// unknownSize is that of a file on a mirror that does not give sizes. Its hash alone then says whether it is whole.
const unknownSize = math.MaxInt64

var hashText = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

func describe(h http.Header) (blob, error) {
	hash := strings.Trim(strings.TrimPrefix(cmp.Or(h.Get(linkedHash), h.Get("Etag")), "W/"), `"`)
	if !hashText.MatchString(hash) {
		return blob{}, final{fmt.Errorf("the server's ETag, %.80q, is not a hash to check the file by", hash)}
	}
	given := cmp.Or(h.Get(linkedSize), h.Get("Content-Length"))
	if given == "" {
		return blob{hash, unknownSize}, nil
	}
	size, err := strconv.ParseInt(given, 10, 64)
	if err != nil || size < 0 {
		return blob{}, final{fmt.Errorf("the server gives its size as %.80q", given)}
	}
	return blob{hash, size}, nil
}

// isAt reports whether the file at path has the blob's size and hash.
func (b blob) isAt(ctx context.Context, path string) bool {
	f, size, err := regular.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	sum := sha256.New()
	if len(b.hash) == 2*sha1.Size {
		sum = sha1.New()
		fmt.Fprintf(sum, "blob %d\x00", size)
	}
	sizeFits := size == b.size || b.size == unknownSize
	for sizeFits && err == nil && ctx.Err() == nil {
		_, err = io.CopyN(sum, f, 16<<20)
	}
	return errors.Is(err, io.EOF) && hex.EncodeToString(sum.Sum(nil)) == b.hash
}

// fetch puts one file into a snapshot, unless it is there and intact.
func (c *Client) fetch(ctx context.Context, s snapshot, file string) error {
	address := c.endpoint.String() + (&url.URL{Path: "/" + s.name.Repo + "/resolve/" + s.commit + "/" + file}).EscapedPath()
	var b blob
	err := c.retry(ctx, file, func() error {
		return c.do(ctx, http.MethodHead, address, 0, func(r *http.Response) (err error) {
			b, err = describe(r.Header)
			return err
		})
	})
	if err != nil {
		return err
	}
	// This is the lock that huggingface_hub takes too.
	unlock, err := c.lock(ctx, filepath.Join(hub.Root(), ".locks", filepath.Base(s.name.Folder()), b.hash+".lock"))
	if err != nil {
		return err
	}
	defer unlock()
	if b.isAt(ctx, s.path(file)) {
		return nil
	}
	stored := filepath.Join(s.name.Folder(), "blobs", b.hash)
	if !b.isAt(ctx, stored) {
		if err := c.download(ctx, address, file, b, stored); err != nil {
			return err
		}
	}
	return link(stored, s.path(file))
}

// download gives a blob its name once it is whole and checked. Until then it is
// NAME.incomplete, from which a later attempt or run resumes.
func (c *Client) download(ctx context.Context, address, file string, b blob, stored string) error {
	partial := stored + ".incomplete"
	// The first mismatch may be the fault of what an earlier run left.
	for range 2 {
		if err := c.complete(ctx, address, file, b.size, partial); err != nil {
			return err
		}
		if b.isAt(ctx, partial) {
			return os.Rename(partial, stored)
		}
		if ctx.Err() != nil { // the check was cut short, so the file may be good
			return ctx.Err()
		}
		if err := os.Remove(partial); err != nil {
			return err
		}
	}
	return fmt.Errorf("twice, what arrived did not have the hash %s", b.hash)
}

// complete brings the file at path up to size bytes.
func (c *Client) complete(ctx context.Context, address, file string, size int64, path string) (err error) {
	f, err := create(path)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, f.Sync(), f.Close()) }()
	if size == unknownSize { // so it is also unknown whether an earlier run left anything to resume
		if err := f.Truncate(0); err != nil {
			return err
		}
	}
	present, err := f.Seek(0, io.SeekEnd)
	if err != nil || present >= size {
		return err
	}
	return c.retry(ctx, file, func() error {
		return c.do(ctx, http.MethodGet, address, present, func(r *http.Response) error {
			start, err := startOf(r, present, size)
			if err != nil {
				return err
			}
			if size == unknownSize && r.ContentLength >= 0 {
				size = start + r.ContentLength
			}
			n, err := c.receive(ctx, io.NewOffsetWriter(f, start), r.Body, file, start, size)
			if err != nil && start+n > present {
				present = start + n
				return advanced{err}
			}
			return err
		})
	})
}

// receive copies a file's bytes from start on, and returns how many arrived.
func (c *Client) receive(ctx context.Context, dst io.Writer, body io.Reader, file string, start, size int64) (int64, error) {
	if size == unknownSize {
		c.Note(fmt.Sprintf("downloading %s, whose size the server does not give", file))
		return io.Copy(dst, body)
	}
	c.Begin(file, size, start)
	n, err := io.CopyN(dst, &metered{Reader: body, total: size - start, report: progress.From(ctx)}, size-start)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("the connection ended at byte %d of %d", start+n, size)
	}
	return n, err
}

// startOf returns the offset of a response's first byte. A server may ignore Range, and start again.
func startOf(r *http.Response, asked, size int64) (start int64, err error) {
	if r.StatusCode == http.StatusPartialContent {
		sent := r.Header.Get("Content-Range")
		if _, err := fmt.Sscanf(sent, "bytes %d-", &start); err != nil || start < 0 || start > asked {
			return 0, fmt.Errorf("the server sent the range %.80q, when asked to start at %d", sent, asked)
		}
	}
	if r.ContentLength > size-start {
		return 0, fmt.Errorf("the server sends more than the file's size, %d bytes", size)
	}
	return start, nil
}

type metered struct {
	io.Reader
	done, total int64
	report      progress.Func
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.done += int64(n)
	m.report(m.done, m.total)
	return n, err
}

// link makes a snapshot's file stand for a stored blob. Where there are no
// symbolic links, as often on Windows, it is the blob itself.
func link(stored, path string) error {
	dir := filepath.Dir(path)
	target, err := filepath.Rel(dir, stored)
	if err := cmp.Or(err, os.MkdirAll(dir, 0o777)); err != nil {
		return err
	}
	temp := filepath.Join(dir, fmt.Sprintf(".%016x.tmp", rand.Uint64()))
	if hub.IsSet("HF_HUB_DISABLE_SYMLINKS") || os.Symlink(target, temp) != nil {
		if os.Link(stored, temp) != nil {
			return os.Rename(stored, path)
		}
	}
	defer func() { _ = os.Remove(temp) }()
	return os.Rename(temp, path)
}

// create opens a file for writing without emptying it, and makes its folder.
// A cache may be shared, so a link in the file's place is not written through.
func create(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
}

// lock waits until no other process is fetching the same blob.
func (c *Client) lock(ctx context.Context, path string) (unlock func(), err error) {
	f, err := create(path)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = f.Close() }
	// Where there are no locks, two downloads write the same bytes at the same offsets, and the hash is the guard.
	for waited := false; errors.Is(filelock.Try(f), filelock.ErrHeld); waited = true {
		if !waited {
			c.Note("waiting for another download of the same file")
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}
