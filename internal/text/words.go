package text

import (
	"errors"
	"strings"
)

// Words undoes [Command], and also reads double quotes and backslashes. It expands nothing, and refuses
// what a shell would take for more than one command.
func Words(line string) (words []string, err error) {
	var word []byte
	var quote byte
	begun := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && i+1 < len(line) && (quote == 0 || quote == '"' && strings.IndexByte(`"\$`, line[i+1]) >= 0):
			i++
			word, begun = append(word, line[i]), true
		case quote != 0:
			word = append(word, c)
		case c == '\'' || c == '"':
			quote, begun = c, true
		case strings.IndexByte("|&;<>`\n", c) >= 0:
			return nil, errors.New("it holds a shell's syntax")
		case c != ' ' && c != '\t':
			word, begun = append(word, c), true
		case begun:
			words, word, begun = append(words, string(word)), nil, false
		}
	}
	if begun {
		words = append(words, string(word))
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	} else if len(words) == 0 {
		return nil, errors.New("it is empty")
	}
	return words, nil
}
