package download

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tritfmt/tritfmt/internal/checkpoint/hub"
)

const (
	maxAttempts  = 6 // in a row, with no new byte
	maxRedirects = 10
	maxPause     = 5 * time.Minute // the window of the Hub's rate limit
)

// A Client talks to one Hub.
type Client struct {
	// Note is told of choices and retries.
	Note func(message string)
	// Begin is told when the transfer of a file starts or resumes. Its
	// progress then goes to the context's callback.
	Begin func(file string, size, present int64)

	endpoint   *url.URL
	token      string
	offline    bool
	transport  *http.Transport
	patience   time.Duration // with a silent server
	firstPause time.Duration // before a retry; each later one is twice as long
}

// FromEnvironment returns a client with the settings that huggingface_hub would use.
func FromEnvironment() (*Client, error) {
	address := strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("HF_ENDPOINT is not an http or https address")
	}
	c := &Client{
		Note: func(string) {}, Begin: func(string, int64, int64) {},
		endpoint: endpoint, token: hub.Token(), offline: hub.IsSet(offlineVariable()),
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment},
		patience:  30 * time.Second, firstPause: 250 * time.Millisecond,
	}
	if strings.ContainsFunc(c.token, unicode.IsControl) {
		return nil, errors.New("the Hugging Face token has a control character in it; check HF_TOKEN")
	}
	if seconds, err := strconv.ParseInt(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"), 10, 32); err == nil && seconds > 0 {
		c.patience = time.Duration(seconds) * time.Second
	}
	return c, nil
}

// Offline returns a client that uses only what the cache has.
func (c *Client) Offline() *Client {
	offline := *c
	offline.offline = true
	return &offline
}

// offlineVariable returns the variable that says whether to stay offline. huggingface_hub falls back on transformers'.
func offlineVariable() string {
	if os.Getenv("HF_HUB_OFFLINE") != "" {
		return "HF_HUB_OFFLINE"
	}
	return "TRANSFORMERS_OFFLINE"
}

// AdoptAllProxy makes ALL_PROXY count, as it does in Python and curl. Go reads only the other variables.
// It changes the environment, so it is for a program to call, and not for a library.
func AdoptAllProxy() error {
	setting := func(name string) string { return cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name))) }
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY"} {
		if all := setting("ALL_PROXY"); all != "" && setting(name) == "" {
			if err := os.Setenv(name, all); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close ends the client's idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// do makes one request, from a byte offset, and lends a successful response to use.
func (c *Client) do(ctx context.Context, method, address string, offset int64, use func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.patience, func() { cancel(fmt.Errorf("the server was silent for %v", c.patience)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return final{err}
	}
	request.Header.Set("User-Agent", "tritc")
	request.Header.Set("Accept-Encoding", "identity") // or sizes and offsets would be those of the compressed file
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	c.authorise(request)
	response, err := (&http.Client{Transport: c.transport, CheckRedirect: c.redirect}).Do(request)
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		response.Body = watched{response.Body, func() { watchdog.Reset(c.patience) }}
		if err = c.refusal(response); err == nil {
			err = use(response)
		}
	}
	if failed := new(url.Error); errors.As(err, &failed) {
		err = failed.Err // without the address, which may be a signed one
	}
	if err != nil && ctx.Err() != nil && !errors.As(err, new(advanced)) {
		return context.Cause(ctx)
	}
	return err
}

// authorise gives the token to the Hub alone. By itself, Go would let it follow
// a redirect to a subdomain, to another port, or from https to http.
func (c *Client) authorise(r *http.Request) {
	r.Header.Del("Authorization")
	if c.token != "" && r.URL.Scheme == c.endpoint.Scheme && strings.EqualFold(r.URL.Host, c.endpoint.Host) {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
}

func (c *Client) redirect(next *http.Request, earlier []*http.Request) error {
	if next.Method == http.MethodHead && next.Response.Header.Get(linkedSize) != "" {
		return http.ErrUseLastResponse // the Hub has described the file, and its storage would only know less
	}
	if len(earlier) >= maxRedirects {
		return final{errors.New("the server redirects without end")}
	}
	c.authorise(next)
	return nil
}

// A watched body reports each read.
type watched struct {
	io.ReadCloser
	alive func()
}

func (w watched) Read(p []byte) (int, error) {
	defer w.alive()
	return w.ReadCloser.Read(p)
}

// A final error is one that trying again would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// A busy error comes from a server that may answer later.
type busy struct {
	error
	pause time.Duration // that it asked for
}

// An advanced error ended an attempt that got further than any before.
type advanced struct{ error }

func (a advanced) Unwrap() error { return a.error }

// refusal explains a response that is not a success.
func (c *Client) refusal(r *http.Response) error {
	status, code := r.StatusCode, r.Header.Get("X-Error-Code")
	if status < http.StatusBadRequest {
		return nil
	}
	said := fmt.Sprintf("%s answered %d", r.Request.URL.Host, status)
	if message := r.Header.Get("X-Error-Message"); message != "" {
		said += fmt.Sprintf(": %.300s", message)
	}
	needs := "HF_TOKEN set to a token that may read it"
	if c.token != "" {
		needs = "a valid token that may read it, which yours is not"
	}
	switch {
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return busy{errors.New(said), askedPause(r)}
	case code == "GatedRepo":
		return final{fmt.Errorf("the model is gated: accept its terms on its page; it also needs %s (%s)", needs, said)}
	case code == "RevisionNotFound":
		return final{fmt.Errorf("no such branch, tag or commit (%s)", said)}
	case code == "RepoNotFound", status == http.StatusUnauthorized:
		return final{fmt.Errorf("no such model, or a private one, which needs %s (%s)", needs, said)}
	}
	return final{fmt.Errorf("%s (%s)", strings.ToLower(cmp.Or(http.StatusText(status), "refused")), said)}
}

// rateLimitReset finds the seconds until the Hub's limit is lifted, in a header such as: "api";r=0;t=55
var rateLimitReset = regexp.MustCompile(`;\s*t\s*=\s*(\d+)`)

// askedPause returns how long a busy server asks to be left alone, or at most 0 if it does not say.
func askedPause(r *http.Response) time.Duration {
	seconds := r.Header.Get("Retry-After")
	if until, err := http.ParseTime(seconds); err == nil {
		now, err := http.ParseTime(r.Header.Get("Date")) // the server's clock may differ from ours
		if err != nil {
			now = time.Now()
		}
		return until.Sub(now)
	}
	// Every answer of the Hub has RateLimit, but it explains only a 429.
	reset := rateLimitReset.FindStringSubmatch(r.Header.Get("Ratelimit"))
	if seconds == "" && reset != nil && r.StatusCode == http.StatusTooManyRequests {
		seconds = reset[1]
	}
	count, _ := strconv.ParseInt(seconds, 10, 32) // 0 if absent
	return time.Duration(count) * time.Second
}

// retry repeats attempt, with growing pauses, while it fails in a way that may pass.
func (c *Client) retry(ctx context.Context, what string, attempt func() error) error {
	for failures := 1; ; failures++ {
		err := attempt()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.As(err, new(final)), errors.As(err, new(*fs.PathError)), errors.As(err, new(*tls.CertificateVerificationError)):
			return err
		case errors.As(err, new(advanced)):
			failures = 1
		case failures == maxAttempts:
			return fmt.Errorf("gave up after %d attempts: %w", failures, err)
		}
		var server busy
		errors.As(err, &server)
		pause := min(max(c.firstPause<<(failures-1), server.pause), maxPause)
		c.Note(fmt.Sprintf("%s: %v; trying again in %v", what, err, pause))
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
