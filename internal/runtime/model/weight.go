package model

import "github.com/tritfmt/tritfmt"

// A storage is the way in which a weight is multiplied.
type storage int

const (
	floats      storage = iota
	oneScale            // trits, whose input is rounded with one scale for each token
	scaleGroups         // trits, whose input is rounded in small blocks
)

// A weight is a matrix in the file.
type weight struct {
	name       string // as stored, but without the suffixes of scale groups
	rows, cols int
	storage    storage

	// Opening sets the view that goes with the storage.
	dense   *tritfmt.Dense
	ternary *tritfmt.Matrix
	grouped *tritfmt.Grouped
}

// open reads and checks the scales, and nothing else.
func (w *weight) open(f *tritfmt.File) (err error) {
	switch w.storage {
	case floats:
		w.dense, err = f.Dense(w.name)
	case oneScale:
		w.ternary, err = f.Matrix(w.name)
	case scaleGroups:
		w.grouped, err = f.Grouped(w.name)
	}
	return err
}

// trits returns the planes of an open weight that is not floats.
func (w *weight) trits() *tritfmt.Matrix {
	if w.storage == scaleGroups {
		return w.grouped.Trits()
	}
	return w.ternary
}
