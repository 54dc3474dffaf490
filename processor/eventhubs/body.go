package eventhubs

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
)

// encodeBody converts any AMQP body to bytes. Text and binary are unchanged, data sections are joined, other
// values become JSON, and a sequence becomes one line per element.
func encodeBody(event *azeventhubs.ReceivedEventData) []byte {
	if event.Body != nil {
		return event.Body
	}
	raw := event.RawAMQPMessage.Body
	if raw.Value != nil {
		return encodeValue(raw.Value)
	}
	if len(raw.Sequence) == 0 {
		return bytes.Join(raw.Data, nil)
	}
	var lines [][]byte
	for _, section := range raw.Sequence {
		for _, value := range section {
			lines = append(lines, encodeValue(value))
		}
	}
	return bytes.Join(lines, []byte("\n"))
}

func encodeValue(value any) []byte {
	switch value := value.(type) {
	case string:
		return []byte(value)
	case []byte:
		return value
	}
	// Sorted keys make an event produce the same bytes each time it is read.
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		// JSON cannot represent the value (NaN, for example). The handler still gets text that it can report.
		return fmt.Appendf(nil, "%v", value)
	}
	return text
}
