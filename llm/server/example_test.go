package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
	"github.com/tritfmt/tritfmt/llm/server"
)

// A program mounts the server beside its own routes. Clients take http://HOST/llm/v1 as their base URL.
func Example() {
	model, err := llm.Open("../../internal/demo/demo.trit", llm.Options{})
	if err != nil {
		panic(err)
	}
	defer model.Close()
	api, err := server.New(model, server.Options{Name: "demo", APIKey: "secret"})
	if err != nil {
		panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/llm/", http.StripPrefix("/llm", api))
	// A service would go on with http.ListenAndServe("127.0.0.1:8080", mux).

	request := httptest.NewRequest("POST", "/llm/v1/completions", strings.NewReader(`{"prompt": "She was", "max_tokens": 8}`))
	request.Header.Set("Authorization", "Bearer secret")
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, request)

	var answer struct {
		Model   string
		Choices []struct{ Text string }
	}
	json.NewDecoder(response.Body).Decode(&answer)
	fmt.Printf("%d from %s: %q\n", response.Code, answer.Model, answer.Choices[0].Text)
	// Output: 200 from demo: " not in the least danger of being in"
}
