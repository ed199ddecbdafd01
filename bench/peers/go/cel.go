// The judge that reads the contract as data.

package main

import (
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"
	hamba "github.com/hamba/avro/v2"
)

type scope struct {
	this   any
	record map[string]any
}

func (s *scope) ResolveName(n string) (any, bool) {
	switch n {
	case "this":
		return s.this, true
	case "record":
		return s.record, true
	}
	return nil, false
}
func (s *scope) Parent() interpreter.Activation { return nil }

type rule struct {
	name string
	prog cel.Program
}

func celJudge(schema hamba.Schema) func() judge {
	env := must(cel.NewEnv(cel.Variable("this", cel.DynType), cel.Variable("record", cel.DynType)))
	rules := map[*hamba.RecordSchema][]rule{}
	var load func(hamba.Schema)
	load = func(s hamba.Schema) {
		switch s := s.(type) {
		case *hamba.RecordSchema:
			list, _ := s.Prop("rules").([]any)
			for _, r := range list {
				r := r.(map[string]any)
				ast, issues := env.Compile(r["check"].(string))
				must(0, issues.Err())
				rules[s] = append(rules[s], rule{r["name"].(string), must(env.Program(ast, cel.EvalOptions(cel.OptOptimize)))})
			}
			for _, f := range s.Fields() {
				load(f.Type())
			}
		case *hamba.ArraySchema:
			load(s.Items())
		case *hamba.UnionSchema:
			for _, t := range s.Types() {
				load(t)
			}
		}
	}
	load(schema)
	return func() judge {
		sc := &scope{record: map[string]any{}}
		var stamp, baggage map[string]any
		clash := func(k string) bool {
			_, a := stamp[k]
			_, b := baggage[k]
			return k != "document_id" && (a || b)
		}
		var walk func(s hamba.Schema, v any, body bool) string
		walk = func(s hamba.Schema, v any, body bool) string {
			switch s := s.(type) {
			case *hamba.RecordSchema:
				m := v.(map[string]any)
				for _, f := range s.Fields() {
					inBody := body && f.Name() != "stamp"
					if inBody && clash(f.Name()) {
						return "stamp_collision"
					}
					if why := walk(f.Type(), m[f.Name()], inBody); why != "" {
						return why
					}
				}
				for _, r := range rules[s] {
					sc.this = m
					if out, _, _ := r.prog.Eval(sc); out != types.True {
						return r.name
					}
				}
			case *hamba.ArraySchema:
				for _, item := range v.([]any) {
					if why := walk(s.Items(), item, false); why != "" {
						return why
					}
				}
			case *hamba.MapSchema:
				for k := range v.(map[string]any) {
					if body && clash(k) {
						return "stamp_collision"
					}
				}
			case *hamba.UnionSchema:
				if m, ok := v.(map[string]any); ok {
					for name, inner := range m {
						t, _ := s.Types().Get(name)
						return walk(t, inner, body)
					}
				}
			}
			return ""
		}
		return func(datum []byte, at time.Time) string {
			var drop map[string]any
			if hamba.Unmarshal(schema, datum, &drop) != nil {
				return "malformed"
			}
			stamp = drop["stamp"].(map[string]any)
			baggage = stamp["baggage"].(map[string]any)
			for _, v := range stamp {
				if s, ok := v.(string); ok && strings.TrimSpace(s) == "" {
					return "stamp_blank"
				}
			}
			if id, ok := stamp["document_id"].(string); ok && id != drop["document_id"] {
				return "stamp_mismatch"
			}
			sc.record["timestamp"] = at
			return walk(schema, drop, true)
		}
	}
}
