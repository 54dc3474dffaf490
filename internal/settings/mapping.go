package settings

import (
	"io"
	"os"
	"strings"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/event/jq"
)

// compileMapping reads EVENT_MAPPING_FILE only once, because a changed mapping must pass the check at start.
func (e *Events) compileMapping(l *loader) {
	name, source := "EVENT_MAPPING", e.MappingSource
	if e.MappingFile != "" {
		if source != "" {
			l.addProblem(name, "is set both as a value and as %sEVENT_MAPPING_FILE; set only one", Prefix)
			return
		}
		name = "EVENT_MAPPING_FILE"
		text, err := readMappingFile(e.MappingFile)
		if source = string(text); err != nil || strings.TrimSpace(source) == "" {
			l.addProblem(name, "expected the path of a readable file that contains a jq program")
			return
		}
	}
	if source == "" {
		return
	}
	var err error
	if e.mapping, err = jq.Compile(source); err != nil {
		l.addProblem(name, "%v", err)
	}
}

func readMappingFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(event.NewUTF8Reader(file), jq.MaxSourceBytes+1))
}
