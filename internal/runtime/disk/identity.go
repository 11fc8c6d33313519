package disk

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt"
)

// An Identity is a hash of a model's header and payload, of the options that it runs with, and of the code that runs it.
type Identity [sha256.Size]byte

// Identify reads a whole model, on the engine's workers. The hash that the file states would not do: nothing
// has checked it, and it need not be there. settings must differ whenever an option changes a bit of the cache.
func Identify(f *tritfmt.File, engine *tritfmt.Engine, settings string) (Identity, error) {
	const chunkBytes = 4 << 20
	code, err := thisRelease()
	if err != nil {
		return Identity{}, fmt.Errorf("cannot tell this program's release: %w", err)
	}
	whole := sha256.New()
	fmt.Fprintf(whole, "%q %q %q %q %q\n", code, runtime.Version(), runtime.GOARCH, settings, f.Config())

	var chunks [][]byte
	for _, t := range f.Tensors() {
		data, err := tensorBytes(f, t)
		if err != nil {
			return Identity{}, err
		}
		fmt.Fprintf(whole, "%q %v %v %x\n", t.Name, t.Type, t.Shape, t.Scale)
		chunks = slices.AppendSeq(chunks, slices.Chunk(data, chunkBytes))
	}
	sums := make([][sha256.Size]byte, len(chunks))
	engine.Each(len(chunks), func(i int) { sums[i] = sha256.Sum256(chunks[i]) })
	for _, sum := range sums {
		whole.Write(sum[:])
	}
	return Identity(whole.Sum(nil)), nil
}

func tensorBytes(f *tritfmt.File, t tritfmt.Tensor) ([]byte, error) {
	if t.Type == tritfmt.Trit {
		matrix, err := f.Matrix(t.Name)
		if err != nil {
			return nil, err
		}
		return matrix.Bytes(), nil
	}
	dense, err := f.Dense(t.Name)
	if err != nil {
		return nil, err
	}
	return dense.Bytes(), nil
}

// thisRelease names the code that is running. A build from a working tree has no name but its executable's hash.
var thisRelease = sync.OnceValues(func() (string, error) {
	if build, ok := debug.ReadBuildInfo(); ok {
		if version := releaseIn(build); version != "" {
			return version, nil
		}
	}
	return hashExecutable()
})

// releaseIn returns this module's version, or "" if that does not say exactly what was built.
func releaseIn(build *debug.BuildInfo) string {
	const module = "github.com/tritfmt/tritfmt"
	for _, m := range append([]*debug.Module{&build.Main}, build.Deps...) {
		// Only a download has a checksum. A replacement, a vendored copy and a checkout can all be edited.
		if m.Path == module && m.Replace == nil && strings.HasPrefix(m.Sum, "h1:") {
			return m.Version + " " + m.Sum
		}
	}
	return ""
}

func hashExecutable() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return string(sum.Sum(nil)), err
}
