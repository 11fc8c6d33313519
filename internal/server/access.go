package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// ErrNeedsKey is returned for an address that other machines could reach, if there is no API key.
var ErrNeedsKey = errors.New("any address but loopback needs an API key")

// Resolve returns the address to listen on, if it is allowed. The name is
// resolved here and not again, so what is checked is what gets bound.
func Resolve(address, apiKey string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && apiKey == "" && !resolved.IP.IsLoopback() {
		return nil, ErrNeedsKey
	}
	return resolved, err
}

// checkSite keeps web pages away from a server that has no key. A page can send
// to loopback, which shows in Origin, or point its own name there, which shows in Host.
func (s *Server) checkSite(r *http.Request) error {
	if s.options.APIKey != "" {
		return nil
	}
	if !isLoopback(&url.URL{Host: r.Host}) {
		return failuref(http.StatusForbidden, "forbidden_host", "the Host %.100q is not loopback; other names need the server to have an API key", r.Host)
	}
	for _, origin := range r.Header.Values("Origin") {
		if site, err := url.Parse(origin); err != nil || !isLoopback(site) {
			return failuref(http.StatusForbidden, "forbidden_origin", "the Origin %.100q is not loopback; other sites need the server to have an API key", origin)
		}
	}
	return nil
}

func isLoopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return err == nil && address.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

func (s *Server) checkKey(r *http.Request) error {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Hashes have one length, so the time taken says nothing of the key's.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(s.options.APIKey))
	if s.options.APIKey == "" || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
		return nil
	}
	return failuref(http.StatusUnauthorized, "invalid_api_key", "the API key is missing or wrong; send it as \"Authorization: Bearer KEY\"")
}

// allowOrigin lets a browser show the answer to a page that passed checkSite.
// It reports whether the request only asked for that permission.
func allowOrigin(h http.Header, r *http.Request) (preflight bool) {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false
	}
	h.Set("Access-Control-Allow-Methods", "GET, POST")
	h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	return true
}
