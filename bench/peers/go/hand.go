// The judge that is written for step_drop alone.

package main

import (
	"strings"
	"time"
	"unicode/utf8"

	hamba "github.com/hamba/avro/v2"
)

type Carve struct {
	Kind    string `avro:"kind"`
	Members []struct {
		Number int    `avro:"number"`
		Title  string `avro:"title"`
		First  int    `avro:"first_page"`
		Last   int    `avro:"last_page"`
	} `avro:"members"`
	Family struct {
		ID    string `avro:"family_id"`
		Count int    `avro:"member_count"`
	} `avro:"family"`
}
type Classify struct {
	Kind       string             `avro:"kind"`
	Label      string             `avro:"label"`
	Confidence float64            `avro:"confidence"`
	Scores     map[string]float64 `avro:"scores"`
}
type Card struct {
	Kind    string            `avro:"kind"`
	Summary string            `avro:"summary"`
	Card    map[string]string `avro:"card"`
}
type Segment struct {
	Kind  string `avro:"kind"`
	Spans []struct {
		Start int64  `avro:"start"`
		End   int64  `avro:"end"`
		Label string `avro:"label"`
		Text  string `avro:"text"`
	} `avro:"segmentation"`
}
type Drop struct {
	Stamp struct {
		DropID  string            `avro:"drop_id"`
		RunID   string            `avro:"run_id"`
		Agent   string            `avro:"agent"`
		Attempt int               `avro:"attempt"`
		Doc     *string           `avro:"document_id"`
		At      time.Time         `avro:"produced_at"`
		Baggage map[string]string `avro:"baggage"`
	} `avro:"stamp"`
	Doc     string `avro:"document_id"`
	Payload any    `avro:"payload"`
}

func handJudge(schema hamba.Schema) func() judge {
	for name, v := range map[string]any{"Carve": Carve{}, "Classify": Classify{}, "Card": Card{}, "Segment": Segment{}} {
		hamba.Register("fleet."+name, v)
	}
	one := func(datum []byte, at time.Time) string {
		var d Drop
		if hamba.Unmarshal(schema, datum, &d) != nil {
			return "malformed"
		}
		s := &d.Stamp
		clash := func(k string) bool {
			switch k {
			case "drop_id", "run_id", "agent", "attempt", "produced_at", "baggage":
				return true
			}
			_, ok := s.Baggage[k]
			return ok
		}
		switch {
		case strings.TrimSpace(s.RunID) == "" || strings.TrimSpace(s.Agent) == "" || len(s.DropID) != 36:
			return "stamp_blank"
		case s.Doc != nil && *s.Doc != d.Doc:
			return "stamp_mismatch"
		case s.Attempt < 1 || s.At.After(at.Add(5*time.Minute)):
			return "stamp_rule"
		}
		switch p := d.Payload.(type) {
		case Carve:
			for _, m := range p.Members {
				if m.First < 1 || m.First > m.Last || !utf8.ValidString(m.Title) {
					return "pages_in_order"
				}
			}
			if p.Family.Count != len(p.Members) {
				return "family_counts_members"
			}
		case Classify:
			for k := range p.Scores {
				if clash(k) {
					return "stamp_collision"
				}
			}
			if !(p.Confidence >= 0 && p.Confidence <= 1) {
				return "confidence_is_a_probability"
			}
		case Card:
			for k, v := range p.Card {
				if clash(k) || !utf8.ValidString(v) {
					return "stamp_collision"
				}
			}
			if p.Summary == "" || !utf8.ValidString(p.Summary) {
				return "summary_present"
			}
		case Segment:
			for _, x := range p.Spans {
				if x.Start >= x.End || !utf8.ValidString(x.Text) {
					return "spans_run_forward"
				}
			}
		default:
			panic(p)
		}
		return ""
	}
	return func() judge { return one }
}
