package checkpoint

import "slices"

// Values are a tensor's numbers in row-major order. Goroutines may share them.
type Values interface {
	// Read fills dst with the values from index start on.
	Read(dst []float32, start int64, scratch *Scratch) error
	// Storage returns the bytes that the values come from.
	Storage() *Stored
}

// Scratch is memory that one goroutine reuses from read to read.
type Scratch struct {
	raw   []byte
	block []float32
	beats []Beat
}

// Stored values lie in a file in their own order, as blocks of one encoding.
type Stored struct {
	File     File
	Offset   int64
	Encoding *Encoding
}

// Storage implements Values.
func (s *Stored) Storage() *Stored { return s }

// Blocks returns the bytes of n blocks from block first on. They are valid
// until scratch is used again.
func (s *Stored) Blocks(first int64, n int, scratch *Scratch) ([]byte, error) {
	size := s.Encoding.BlockSize
	scratch.raw = slices.Grow(scratch.raw[:0], n*size)[:n*size]
	return scratch.raw, s.File.Fill(scratch.raw, s.Offset+first*int64(size))
}

// Read implements Values.
func (s *Stored) Read(dst []float32, start int64, scratch *Scratch) error {
	blockLen := s.Encoding.BlockLen
	skip := int(start % int64(blockLen))
	blocks := (skip + len(dst) + blockLen - 1) / blockLen
	raw, err := s.Blocks(start/int64(blockLen), blocks, scratch)
	if err != nil {
		return err
	}
	n := blocks * blockLen
	if n == len(dst) {
		s.Encoding.Decode(dst, raw)
		return nil
	}
	scratch.block = slices.Grow(scratch.block[:0], n)[:n]
	s.Encoding.Decode(scratch.block, raw)
	copy(dst, scratch.block[skip:])
	return nil
}

// Beats returns n beats from beat first on, which are valid until scratch is
// used again. The encoding must have DecodeBeats.
func (s *Stored) Beats(first int64, n int, scratch *Scratch) ([]Beat, error) {
	perBlock := s.Encoding.BlockLen / BeatLen
	skip := int(first % int64(perBlock))
	blocks := (skip + n + perBlock - 1) / perBlock
	raw, err := s.Blocks(first/int64(perBlock), blocks, scratch)
	if err != nil {
		return nil, err
	}
	scratch.beats = slices.Grow(scratch.beats[:0], blocks*perBlock)[:blocks*perBlock]
	s.Encoding.DecodeBeats(scratch.beats, raw)
	return scratch.beats[skip:][:n], nil
}

// Rearranged values are a series of runs of one length, each stored in one piece.
type Rearranged struct {
	RunLen int64
	// Locate returns where a run is stored and the index of its first value there.
	Locate func(run int64) (*Stored, int64)
}

// Storage implements Values.
func (r Rearranged) Storage() *Stored {
	stored, _ := r.Locate(0)
	return stored
}

// Read implements Values.
func (r Rearranged) Read(dst []float32, start int64, scratch *Scratch) error {
	for len(dst) > 0 {
		stored, first := r.Locate(start / r.RunLen)
		skip := start % r.RunLen
		n := min(int64(len(dst)), r.RunLen-skip)
		if err := stored.Read(dst[:n], first+skip, scratch); err != nil {
			return err
		}
		dst, start = dst[n:], start+n
	}
	return nil
}
