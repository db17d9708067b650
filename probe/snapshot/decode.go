package snapshot

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// plainOptions read what encoding/json does, in one pass. That package scans a
// fact twice more for each fact around it, which a slice of thousands of hosts feels.
var plainOptions = sync.OnceValue(func() json.Options {
	return json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
})

// roundedOptions also read integers that a tool has rewritten. They slow the decoding of every value.
var roundedOptions = sync.OnceValue(func() json.Options {
	return json.JoinOptions(plainOptions(), json.WithUnmarshalers(json.JoinUnmarshalers(
		roundedInteger[uint64](0, math.MaxUint64),
		roundedInteger[int64](math.MinInt64, math.MaxInt64),
		roundedInteger[int](math.MinInt, math.MaxInt),
	)))
})

// UnmarshalJSONFrom is [Fact.UnmarshalJSON] for the streaming decoder that [Decode] uses.
func (f *Fact[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*f = Fact[T]{}
	defer f.settle()
	return json.UnmarshalDecode(dec, &f.w)
}

// Decode reads a snapshot from its JSON form, which [encoding/json.Marshal] writes.
func Decode(data []byte) (*Snapshot, error) {
	if err := checkText(data); err != nil {
		return nil, err
	}
	var s Snapshot
	err := json.Unmarshal(data, &s, plainOptions())
	if err != nil {
		s = Snapshot{}
		err = json.Unmarshal(data, &s, roundedOptions())
	}
	if err != nil {
		if err := checkSyntax(data); err != nil {
			return nil, err
		}
		// Decoding stops at a damaged fact, and with sorted keys these two come after it.
		_ = json.Unmarshal(data, &struct {
			Kind   *string
			Schema *int
		}{&s.Kind, &s.Schema}, roundedOptions())
	}
	switch {
	case s.Kind != Kind:
		return nil, fmt.Errorf(`not a snapshot: it lacks "kind": %q; make one with "tpuprobe snapshot"`, Kind)
	case s.Schema > Schema:
		return nil, fmt.Errorf("the snapshot has schema %d, and this release reads up to %d: upgrade tpuprobe", s.Schema, Schema)
	case err != nil:
		return nil, fmt.Errorf("damaged snapshot: %w", err)
	case s.Schema < 1 || s.Time.IsZero():
		return nil, errors.New(`damaged snapshot: it lacks "schema" or "time"`)
	}
	if err := s.checkLists(); err != nil {
		return nil, err
	}
	return &s, nil
}

func checkSyntax(data []byte) error {
	err := json.Unmarshal(data, new(jsontext.Value), plainOptions())
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the snapshot is cut short")
	} else if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("not JSON: %w (at byte %d)", syntax.Err, syntax.ByteOffset+1)
	}
	return err
}
