package convert

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
)

const (
	maxListBytes  = 1 << 20
	maxModuleName = 1024 // as in a .trit file
	// maxListWork bounds the bytes of pattern that are tried, over all names.
	maxListWork = 1 << 26
)

// A moduleList is a config's modules_to_not_convert. As in transformers, an
// entry is a regular expression for whole leading parts of a name, or the
// name's literal end.
//
// A list may be as long as the model. So a name is tried only against the
// entries that start as it does, and the time grows with the sum of the two
// lengths instead of their product.
type moduleList struct {
	endings map[string]bool
	byStart map[string][]*modulePattern
	work    int
}

type modulePattern struct {
	expr     string
	compiled *regexp.Regexp // when first needed
}

func newModuleList(entries []string) (*moduleList, error) {
	l := &moduleList{endings: make(map[string]bool), byStart: make(map[string][]*modulePattern)}
	size := 0
	for _, entry := range entries {
		if size += len(entry); size > maxListBytes {
			return nil, fmt.Errorf("modules_to_not_convert is over the limit of %d bytes", maxListBytes)
		}
		if l.endings[entry] {
			continue
		}
		l.endings[entry] = true
		expr := strings.TrimSuffix(strings.TrimSuffix(entry, `\.`), ".")
		parsed, err := syntax.Parse(expr, syntax.Perl)
		if err != nil {
			return nil, fmt.Errorf("modules_to_not_convert: %w", err)
		}
		start := literalStart(parsed)
		l.byStart[start] = append(l.byStart[start], &modulePattern{expr: expr})
	}
	return l, nil
}

// literalStart returns the plain text that a pattern starts with, in the
// spelling of dotted. A lone dot is a wildcard, but is meant as a separator.
func literalStart(pattern *syntax.Regexp) string {
	parts := []*syntax.Regexp{pattern}
	if pattern.Op == syntax.OpConcat {
		parts = pattern.Sub
	}
	var start strings.Builder
literal:
	for _, part := range parts {
		switch {
		case part.Op == syntax.OpAnyCharNotNL:
			start.WriteByte('.')
		case part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0:
			start.WriteString(string(part.Rune))
		case part.Op != syntax.OpBeginText:
			break literal
		}
	}
	text, _, _ := strings.Cut(dotted(start.String()), "..")
	return strings.TrimSuffix(text, ".")
}

// dotted spells every separator as a dot.
func dotted(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '.'
	}, name)
}

// covers reports whether the list, which may be nil, names a module.
func (l *moduleList) covers(module string) (bool, error) {
	if l == nil || len(l.endings) == 0 || len(module) > maxModuleName {
		return false, nil
	}
	for i := range len(module) + 1 {
		if l.endings[module[i:]] {
			return true, nil
		}
	}
	key := dotted(module)
	for i := len(key); i >= 0; i-- {
		for _, p := range l.byStart[key[:i]] {
			if l.work += len(p.expr); l.work > maxListWork {
				return false, errors.New("modules_to_not_convert has too many patterns that start with a wildcard; list the modules by name")
			}
			if p.compiled == nil {
				var err error
				if p.compiled, err = regexp.Compile(`^(?:` + p.expr + `)(?:\.|$)`); err != nil {
					return false, fmt.Errorf("modules_to_not_convert: %w", err)
				}
			}
			if p.compiled.MatchString(module) {
				return true, nil
			}
		}
	}
	return false, nil
}
