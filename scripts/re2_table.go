// Writes the table that holds CEL's `matches` to Go's regexp:
//
//	go run scripts/re2_table.go > schemas/tests/schemas/re2.jsonl
//
// The first line lists the texts. Each other line has a pattern and the indexes of the texts that it matches,
// or null if Go refuses the pattern.
package main

import (
	"encoding/json"
	"log"
	"math/rand"
	"os"
	"regexp"
	"strings"
)

var texts = []string{
	"", "a", "b", "A", "ab", "aB", "aa", "aab", "abc", "a b", "a\nb", "a\n", "a\r\nb", "a.b", "a-b", "a_1", "k", "S",
	"0", "12345", "١٢٣٤٥", "ж", "Ж", "é", "aéa", "aéb", "ß", "\u017f", "\u212a", "σ", "ς", "契約", "🙂", "\u0301",
	" ", "\t", "\n", "\v", "\f", "\u00a0", "\u0085", "\x00", "\a", "\ue000", "\u0378",
	"-", "&", "~", "^", "[", "]", "\\", "<a>", "{", "a{,2}", "a{2", "a{02}", "a{ 2}", ":", "#", "*",
}

// White space separates the patterns.
const chosen = `
^\d{5}$ ^\w+$ ^[\w.-]{1,255}$ ^\D+$ ^\W+$ \s \S [\s] [^\s] [\d] [^\d] [\D] [^\W] [\w-a] [a-\w] [\d-\w]
\b \B \ba\b a\B \Bb \bж\b aéb|\B ^\B$ \b+ [\b] \b{start} \< \> \<a\> \A \z \Z a\z \Aa \G \C \h \R \K \e \_ \- \# \é \
^a$ a$ ^b (?m)^b (?m)a$ a.b (?s)a.b ^.$ ^..$ (?U)a+ (?i)ab (?i:a)b a(?i)b (a(?i))b (?i)a(?-i)b (?i)a|b (?i-s:a.b)
(?) (?-) (?i-) (?ii)a (?i-i)a (?--i)a (?x)a (?u)a (?-u)a (?R)a (?#a) (?=a) (?!a) (?<=a)b (?<!a)b (?>a) (?i
(?i)k (?i)s (?i)ß (?i)σ (?i)ж (?i)\w (?i)\W (?i)[^k] (?i)[\W] (?i)[^\W] (?i)[a-z] (?i)[[:^lower:]] (?i)\p{Lu} (?i)\P{Lu}
(?P<n>a) (?<n>a) (?P<1>a) (?P<n>a)(?P<n>b) (?P<>a) (?P<a.b>a) (?P<é>a) (?P<n (?P=n) () (|a) a| | ( ) (a a)
a{2} a{2,} a{1,2}b a{0} a{,2} a{2 a{02} a{2,1} { } {2} a{} a{1000} a{1001} a{1,1001} a{99999999999} (a{10}){100}
(a{10}){101} ((a{10}){0}){101} (a{10,}){101} (a{2}|b{500}){3} a** a*+ a+? a?? a??? a{2}{3} a{2}? a{2}* * ^* $+ (*) a|*
^a(?i)*$ ^a+(?i)?$ (?i)* \Qa.b\E \Qa.b \Q\E ^\Qab\E+$ \Q\\E \E [\Qa\E] (?i)\Qab
[] []] [^]] []a] [a [^ [a-] [-a] [a-b-c] [b-a] [--a] [a&&b] [a~~b] [a--b] [+--] [[a]] [[] [a[^b]] [\]] [\\] [\^] [a^]
[[:alpha:]] [[:^alpha:]] [[:space:]] [[:word:]] [[:punct:]] [[:ascii:]] [[:blank:]] [[:cntrl:]] [[:graph:]] [[:print:]]
[[:alnum:]] [[:digit:]] [[:upper:]] [[:xdigit:]] [[:foo:]] [:alpha:] [[:alpha] [[:] [^\x00-\x{10FFFF}] [\x00-\x{10FFFF}]
\0 \07 \141 \1411 \1 \8 \18 (a)\1 [\141] \x61 \x6 \x{61} \x{0000000061} \x{} \x{+61} \x+1 \x{1F642} \x{110000} \xe9 \u0061
\U00000061 \a \f \t \n \v a\r [\x{D800}] [^\x{D800}] [a-\x{D800}] [\x{DFFF}-\x{E000}]
\pL \PL \pN \p{L} \p{^L} \P{^L} \p{Lu} \p{Ll} \p{Nd} \pM \pZ \pS \pP \pC \p{Cc} \p{Cn} \p{Co} \p{Cs} \P{Cs} \p{LC} \pl
\p{Greek} \p{greek} \p{Cyrillic} \p{Han} \p{Latin} \p{Common} \p{Any} \P{Any} \p{ASCII} \p{Assigned} \p{Letter}
\p{Uppercase_Letter} \p{Alphabetic} \p{Emoji} \p{sc=Greek} \p{L&} \p{} \p{L \p \pX [\pL\d] [^\pL] [\PL] [\pL-a]
^[\pL\pN]{1,255}$ ^.{1,1000}$ ^[a-z]+/[a-z0-9.+-]+$
`

var withSpaces = []string{"", "a b", `a\ b`, "a{ 2}", "[ ]", "a\nb", `\p{Lowercase Letter}`}

// Random patterns are made of these.
const pieces = `
a a b A k 1 é ж - & ~ : , . . ^ $ | | * + ? {2} {1,2} {0} {2,} { } ( ) (a|b) (?:a*) (?i) (?s) (?m) (?-i) (?i:
[ ] [^ [a-c] [^a] [:alpha:] \d \D \w \W \s \S \b \B \A \z \pL \P{Ll} \Q \E \n \. \x41 \0 \
`

func main() {
	patterns := append(strings.Fields(chosen), withSpaces...)
	random, parts := rand.New(rand.NewSource(1)), strings.Fields(pieces)
	for range 1000 {
		pattern := ""
		for range 2 + random.Intn(5) {
			pattern += parts[random.Intn(len(parts))]
		}
		patterns = append(patterns, pattern)
	}

	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	write := func(line any) {
		if err := out.Encode(line); err != nil {
			log.Fatal(err)
		}
	}
	write(texts)
	for _, pattern := range patterns {
		write([]any{pattern, matched(pattern)})
	}
}

func matched(pattern string) []int {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil
	}
	indexes := []int{}
	for index, text := range texts {
		if compiled.MatchString(text) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}
