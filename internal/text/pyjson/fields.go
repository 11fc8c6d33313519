package pyjson

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
)

// fieldTable maps each key of a struct to the index of its field, which has one step more for each embedding.
type fieldTable map[string][]int

var fieldTables sync.Map // by reflect.Type

func fieldsOf(t reflect.Type) fieldTable {
	if known, ok := fieldTables.Load(t); ok {
		table, _ := known.(fieldTable)
		return table
	}
	table := make(fieldTable)
	for i := range t.NumField() {
		field := t.Field(i)
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer && field.IsExported() {
			inner = inner.Elem()
		}
		switch {
		case field.Anonymous && tag == "" && inner.Kind() == reflect.Struct:
			for key, index := range fieldsOf(inner) {
				if shallower := table[key]; shallower == nil || len(shallower) > 1+len(index) {
					table[key] = append([]int{i}, index...)
				}
			}
		case field.IsExported() && tag != "-":
			table[cmp.Or(tag, field.Name)] = []int{i}
		}
	}
	fieldTables.Store(t, table)
	return table
}
