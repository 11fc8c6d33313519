// Package project has no code. Its tests hold the repository to its promises:
// the exported API, what the library imports, and the README's commands.
package project
