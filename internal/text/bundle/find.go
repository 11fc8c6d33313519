package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tritfmt/tritfmt"
)

// Find returns an open model's own tokenizer files: those inside it, or else those beside it or
// beside the file that it links to. If there are none, the error matches fs.ErrNotExist.
func Find(f *tritfmt.File) (fs.FS, error) {
	path, opened := f.Source()
	files, err := Inside(f)
	switch {
	case err != nil && opened != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case err != nil || files != nil:
		return files, err
	case opened == nil:
		return nil, fmt.Errorf("the model has no bundled tokenizer (%w); convert it with --bundle", fs.ErrNotExist)
	}
	files, err = Beside(path)
	if target, linkErr := filepath.EvalSymlinks(path); errors.Is(err, fs.ErrNotExist) && linkErr == nil {
		if beside, targetErr := Beside(target); !errors.Is(targetErr, fs.ErrNotExist) {
			files, err = beside, targetErr
		}
	}
	// Beside has matched the folder with whatever file has the path now.
	if now, statErr := os.Stat(path); statErr != nil || !os.SameFile(opened, now) {
		return nil, fmt.Errorf("%s was replaced after it was opened, so the tokenizer beside it may be another model's; try again", path)
	}
	return files, err
}
