// Package demo holds the small trained model behind "tritc run --demo".
// README.md says how it was made.
package demo

import _ "embed" // for the model

// Model is a .trit file with its tokenizer bundled. Do not change its bytes.
//
//go:embed demo.trit
var Model []byte
