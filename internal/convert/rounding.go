package convert

import (
	"encoding/binary"
	"errors"
	"math"
	"sort"

	"github.com/tritfmt/tritfmt/internal/bf16"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// A float32's bits without the sign order like its magnitude, so magnitudes
// are compared as integers, free of branches.
const (
	magnitudeMask = 1<<31 - 1
	infinityBits  = 0x7f800000
	oneBits       = 0x3f800000
)

// epsilon is added to an absmean scale, and so is the scale of an all-zero matrix.
const epsilon = 1e-8

var (
	errNotTernary = errors.New("its values are not one scale times -1, 0 and +1, and the checkpoint is not marked " +
		"as BitNet master weights, so rounding them would turn the model into noise; " +
		"pass --force to round them anyway, or --keep-dense to leave them as they are")
	errSeveralScales = errors.New("the matrix has several scales, but format v1 holds one scale per matrix; " +
		"use a checkpoint with one, or pass --keep-dense to store the matrix unquantised")
)

// rounding says how a matrix's values become trits.
type rounding struct {
	scale     float32
	threshold uint32 // the smallest magnitude that does not become 0
}

func (e *encoder) findRounding(t *checkpoint.Tensor) (rounding, error) {
	switch t.Form {
	case checkpoint.Dense, checkpoint.Trits:
		return rounding{scale: t.Scale, threshold: 1}, nil
	case checkpoint.Master:
		return e.absmean(t)
	}
	magnitude, err := e.findMagnitude(t)
	if errors.Is(err, errNotTernary) && t.Form == checkpoint.ScaledOrMaster {
		return e.absmean(t)
	}
	if magnitude == 0 {
		magnitude = epsilon
	}
	return rounding{scale: magnitude, threshold: 1}, err
}

// findMagnitude returns the magnitude that all of a matrix's non-zero values
// share. If they share none, the error tells a matrix scaled by row, shard or
// block, whose magnitude seldom changes, from ordinary floats.
func (e *encoder) findMagnitude(t *checkpoint.Tensor) (float32, error) {
	const minMeanRun = 8
	var current uint32
	var nonZero, changes int64
	for span := range spans(t) {
		values, err := e.read(t, span)
		if err != nil {
			return 0, err
		}
		for i, v := range values {
			m := math.Float32bits(v) & magnitudeMask
			nonZero += int64(min(m, 1))
			if min(m, m^current) == 0 {
				continue
			}
			if m >= infinityBits {
				return 0, t.Invalid(span.start+int64(i), v)
			}
			changes += int64(min(current, 1))
			current = m
		}
		if changes*minMeanRun > nonZero && !storedAsTrits(t) {
			return 0, t.Errorf("%w", errNotTernary)
		}
	}
	if changes > 0 {
		return 0, t.Errorf("%w", errSeveralScales)
	}
	return math.Float32frombits(current), nil
}

// absmean returns the rounding of master weights. The sum runs through the
// matrix in order, in float64: any other order could change the scale's last bit.
func (e *encoder) absmean(t *checkpoint.Tensor) (rounding, error) {
	var sum float64
	for span := range spans(t) {
		if plainBF16(t) {
			raw, err := e.readRaw(t, span)
			if err != nil {
				return rounding{}, err
			}
			if sum = addMagnitudesBF16(sum, raw); sum <= math.MaxFloat64 {
				continue
			}
			// A value is not finite, and readFinite will name it.
		}
		values, err := e.readFinite(t, span)
		if err != nil {
			return rounding{}, err
		}
		for _, v := range values {
			sum += float64(math.Float32frombits(math.Float32bits(v) & magnitudeMask))
		}
	}
	scale := float32(sum/float64(t.Len())) + epsilon
	// Division is monotonic, so one search stands in for a division per weight.
	threshold := sort.Search(infinityBits, func(m int) bool { return math.Float32frombits(uint32(m))/scale >= 0.5 })
	return rounding{scale: scale, threshold: uint32(threshold)}, nil
}

func addMagnitudesBF16(sum float64, raw []byte) float64 {
	for ; len(raw) >= 8; raw = raw[8:] {
		four := binary.LittleEndian.Uint64(raw) &^ laneSigns
		sum += float64(bf16.ToFloat32(uint16(four)))
		sum += float64(bf16.ToFloat32(uint16(four >> 16)))
		sum += float64(bf16.ToFloat32(uint16(four >> 32)))
		sum += float64(bf16.ToFloat32(uint16(four >> 48)))
	}
	for ; len(raw) >= 2; raw = raw[2:] {
		sum += math.Abs(float64(bf16.ToFloat32(binary.LittleEndian.Uint16(raw))))
	}
	return sum
}
