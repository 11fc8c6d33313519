package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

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
		site, err := url.Parse(origin)
		if err != nil || !isLoopback(site) && !isDesktopApp(site) {
			return failuref(http.StatusForbidden, "forbidden_origin", "the Origin %.100q is not loopback; other sites need the server to have an API key", origin)
		}
	}
	return nil
}

func isLoopback(u *url.URL) bool {
	if strings.EqualFold(u.Hostname(), "localhost") {
		return true
	}
	address, err := netip.ParseAddr(u.Hostname())
	return err == nil && address.IsLoopback()
}

// desktopSchemes are those of Electron, Tauri and VS Code. A browser gives a page none of them: even a file's origin is "null".
var desktopSchemes = []string{"app", "file", "tauri", "vscode-file", "vscode-webview"}

func isDesktopApp(origin *url.URL) bool {
	return slices.Contains(desktopSchemes, origin.Scheme) || origin.Host == "tauri.localhost" // which is Tauri's on Windows
}

var errWrongKey = failuref(http.StatusUnauthorized, "invalid_api_key", `the API key is missing or wrong; send it as "Authorization: Bearer KEY" or "x-api-key: KEY"`)

func (s *Server) hasKey(r *http.Request) bool {
	if s.options.APIKey == "" {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	isBearer := strings.EqualFold(scheme, "Bearer")
	return isBearer && s.isKey(token) || s.isKey(r.Header.Get("X-Api-Key"))
}

// isKey compares hashes. They have one length, so the time taken says nothing of the key's.
func (s *Server) isKey(given string) bool {
	got := sha256.Sum256([]byte(strings.TrimSpace(given)))
	want := sha256.Sum256([]byte(s.options.APIKey))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// allowOrigin lets a browser show the answer to a page that passed checkSite.
// It reports whether the request only asked for that permission.
func allowOrigin(h http.Header, r *http.Request) (isPreflight bool) {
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
