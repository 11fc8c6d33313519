// Package spm reads and writes SentencePiece's tokenizer.model, a protocol buffer, as far as encoding text needs it.
package spm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"
)

// A Kind is the type of a piece. GGUF's token types have the same numbers.
type Kind int

// The kinds of piece.
const (
	Normal Kind = iota + 1
	Unknown
	Control
	UserDefined
	Unused
	Byte
)

// A Piece is a token. Of two pieces that could be joined next, the one with the higher score is.
type Piece struct {
	Text  string
	Score float32
	Kind  Kind
}

// BPE is the Algorithm that joins pairs. The others are 1 for Unigram, 3 for whole words and 4 for characters.
const BPE = 2

// A Model is the contents of a file.
type Model struct {
	Pieces       []Piece // by id
	Algorithm    int
	ByteFallback bool // a character without a piece becomes its bytes
	SpaceLast    bool // a space belongs to the word before it
	BOS, EOS     int  // ids, or -1

	Rules        Rules
	AddSpace     bool // in front of the text
	TrimSpaces   bool // at both ends, and all but one of each run
	EscapeSpaces bool // as U+2581
}

// The field numbers of each message.
const (
	modelPiece, modelTrainer, modelNormalizer = 1, 2, 3

	pieceText, pieceScore, pieceKind = 1, 2, 3

	trainerAlgorithm, trainerSpaceLast, trainerByteFallback = 3, 24, 35
	trainerUnknown, trainerBOS, trainerEOS                  = 40, 41, 42

	normalizerRules, normalizerAddSpace, normalizerTrim, normalizerEscape = 2, 3, 4, 5
)

// The wire types.
const wireVarint, wireFixed64, wireBytes, wireFixed32 = 0, 1, 2, 5

const (
	maxPieces     = 1 << 20
	maxPieceBytes = 1 << 10
)

var errMalformed = errors.New("not a SentencePiece model, or one that is cut short")

// Parse reads a file. Its Rules keep a reference to data.
func Parse(data []byte) (*Model, error) {
	m := &Model{Algorithm: 1, BOS: 1, EOS: 2, AddSpace: true, TrimSpaces: true, EscapeSpaces: true}
	// The settings follow the pieces, so a file without them has lost its end.
	var hasTrainer, hasNormalizer bool
	err := eachField(data, func(f field) error {
		switch f.number {
		case modelPiece:
			return m.readPiece(f.bytes)
		case modelTrainer:
			hasTrainer = true
			return eachField(f.bytes, m.readTrainer)
		case modelNormalizer:
			hasNormalizer = true
			return eachField(f.bytes, m.readNormalizer)
		}
		return nil
	})
	if err == nil && (len(m.Pieces) == 0 || !hasTrainer || !hasNormalizer) {
		err = errMalformed
	}
	return m, err
}

func (m *Model) readPiece(message []byte) error {
	p := Piece{Kind: Normal}
	err := eachField(message, func(f field) error {
		switch f.number {
		case pieceText:
			p.Text = string(f.bytes)
		case pieceScore:
			p.Score = math.Float32frombits(uint32(f.value))
		case pieceKind:
			p.Kind = Kind(int32(f.value))
		}
		return nil
	})
	switch id := len(m.Pieces); {
	case err != nil:
		return err
	case id == maxPieces:
		return fmt.Errorf("the pieces are over the limit of %d", maxPieces)
	case p.Text == "" || len(p.Text) > maxPieceBytes || !utf8.ValidString(p.Text):
		return fmt.Errorf("piece %d is not 1 to %d bytes of UTF-8", id, maxPieceBytes)
	case p.Kind < Normal || p.Kind > Byte || math.IsNaN(float64(p.Score)):
		return fmt.Errorf("piece %d has type %d and score %v", id, p.Kind, p.Score)
	}
	m.Pieces = append(m.Pieces, p)
	return nil
}

func (m *Model) readTrainer(f field) error {
	switch f.number {
	case trainerAlgorithm:
		m.Algorithm = int(int32(f.value))
	case trainerSpaceLast:
		m.SpaceLast = f.value != 0
	case trainerByteFallback:
		m.ByteFallback = f.value != 0
	case trainerBOS:
		m.BOS = int(int32(f.value))
	case trainerEOS:
		m.EOS = int(int32(f.value))
	}
	return nil
}

func (m *Model) readNormalizer(f field) error {
	switch f.number {
	case normalizerRules:
		m.Rules = f.bytes
		return m.Rules.check()
	case normalizerAddSpace:
		m.AddSpace = f.value != 0
	case normalizerTrim:
		m.TrimSpaces = f.value != 0
	case normalizerEscape:
		m.EscapeSpaces = f.value != 0
	}
	return nil
}

type field struct {
	number uint64
	value  uint64
	bytes  []byte
}

func eachField(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		tag, n := binary.Uvarint(message)
		if n <= 0 {
			return errMalformed
		}
		message = message[n:]
		f := field{number: tag >> 3}
		switch wire := tag & 7; {
		case wire == wireVarint || wire == wireBytes:
			if f.value, n = binary.Uvarint(message); n <= 0 || wire == wireBytes && f.value > uint64(len(message)-n) {
				return errMalformed
			}
			if wire == wireBytes {
				f.bytes = message[n:][:f.value]
				n += len(f.bytes)
			}
		case wire == wireFixed32 && len(message) >= 4:
			f.value, n = uint64(binary.LittleEndian.Uint32(message)), 4
		case wire == wireFixed64 && len(message) >= 8:
			n = 8
		default:
			return errMalformed
		}
		message = message[n:]
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// Marshal returns the file of m.
func (m *Model) Marshal() []byte {
	var file message
	trainer := message{}.number(trainerAlgorithm, m.Algorithm).flag(trainerSpaceLast, m.SpaceLast).
		flag(trainerByteFallback, m.ByteFallback).number(trainerBOS, m.BOS).number(trainerEOS, m.EOS)
	for id, p := range m.Pieces {
		piece := message{}.bytes(pieceText, []byte(p.Text)).float(pieceScore, p.Score).number(pieceKind, int(p.Kind))
		file = file.bytes(modelPiece, piece)
		if p.Kind == Unknown {
			trainer = trainer.number(trainerUnknown, id)
		}
	}
	normalizer := message{}.bytes(normalizerRules, m.Rules).flag(normalizerAddSpace, m.AddSpace).
		flag(normalizerTrim, m.TrimSpaces).flag(normalizerEscape, m.EscapeSpaces)
	return file.bytes(modelTrainer, trainer).bytes(modelNormalizer, normalizer)
}

// A message is a protocol buffer being written. Each method appends a field.
type message []byte

func (m message) tag(field, wire uint64) message { return binary.AppendUvarint(m, field<<3|wire) }

func (m message) number(field uint64, n int) message {
	return binary.AppendUvarint(m.tag(field, wireVarint), uint64(n))
}

func (m message) flag(field uint64, set bool) message {
	if set {
		return m.number(field, 1)
	}
	return m.number(field, 0)
}

func (m message) float(field uint64, x float32) message {
	return binary.LittleEndian.AppendUint32(m.tag(field, wireFixed32), math.Float32bits(x))
}

func (m message) bytes(field uint64, data []byte) message {
	return append(binary.AppendUvarint(m.tag(field, wireBytes), uint64(len(data))), data...)
}
