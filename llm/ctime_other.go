//go:build !linux

package llm

import (
	"io/fs"
	"os"
)

// changeTime is not known here.
func changeTime(fs.FileInfo) int64 { return 0 }

func attributesOf(*os.File, fs.FileInfo) attributes { return attributes{} }
