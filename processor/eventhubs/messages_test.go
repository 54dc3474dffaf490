package eventhubs_test

import (
	"encoding/binary"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/hub"
)

func encodeDataSection(body string) string {
	return "\x00\x53\x75\xb0" + string(binary.BigEndian.AppendUint32(nil, uint32(len(body)))) + body
}

// encodePropertySection returns application properties with one entry, named "p".
func encodePropertySection(encodedValue string) string {
	return "\x00\x53\x74\xc1" + string([]byte{byte(4 + len(encodedValue))}) + "\x02\xa1\x01p" + encodedValue
}

func TestEveryMessageReachesTheHandler(t *testing.T) {
	const decimal128 = "\x94\x30\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x04\xe2"
	const invalidMessage = "\x00\x53\x74\xc1\x04\x02\x54\x01\x41" // a property whose name is an integer
	large := strings.Repeat("x", 300_000)                         // five frames
	cases := []struct {
		event    hub.Event
		body     string
		property any
	}{
		{hub.Event{Body: []byte("a"), IntegerKey: 7}, "a", nil},
		{hub.Event{Body: []byte("b"), IntegerKey: 8}, "b", nil},
		{hub.Event{Body: []byte("c"), Key: "text"}, "c", nil},
		{hub.Event{Body: []byte(large), IntegerKey: 9}, large, nil},
		{hub.Event{Message: []byte(encodePropertySection("\x54\x05") + encodeDataSection("int"))}, "int", 5},
		{hub.Event{Message: []byte(encodePropertySection(decimal128) + encodeDataSection("decimal"))}, "decimal", "12.50"},
		{hub.Event{Message: []byte(encodePropertySection("\x73\x00\x00\x20\xac") + encodeDataSection("char"))}, "char", "€"},
		{hub.Event{Message: []byte("\x00\x53\x77\xc1\x15\x02\xa1\x01n" + decimal128)}, `{"n":"12.50"}`, nil},
		{hub.Event{Message: []byte(invalidMessage)}, "undecodable AMQP message", nil},
		// Quoting makes these larger than one frame, and than the link's maximum message size.
		{hub.Event{Message: []byte(invalidMessage + encodeDataSection(strings.Repeat("\xff", 60_000)))}, "undecodable AMQP message", nil},
		{hub.Event{Message: []byte(invalidMessage + encodeDataSection(strings.Repeat("\xff", 400_000)))}, "undecodable AMQP message", nil},
		{hub.Event{Body: []byte("d")}, "d", nil},
	}
	f := newFixture(t, 1)
	for _, c := range cases {
		must(f.hub.Publish(t.Context(), c.event))
	}
	events := must(f.newSource("").Sample(t.Context(), len(cases)))
	require.Len(t, events, len(cases))
	var bodies []string
	for i, c := range cases {
		body := string(events[i].Body)
		if message := string(c.event.Message); strings.HasPrefix(message, invalidMessage) {
			require.True(t, strings.HasPrefix(body, c.body) && strings.HasSuffix(body, strconv.QuoteToASCII(message)[1:]), "%.200q", body)
		} else {
			require.Equal(t, c.body, body)
		}
		require.Equal(t, c.property, events[i].Properties.ToMap()["p"])
		require.False(t, events[i].EnqueuedAt.IsZero())
		bodies = append(bodies, body)
	}

	f.startInstance("a")
	f.requireSeenOnce(bodies...)
	f.requireCheckpoints(strconv.Itoa(len(cases) - 1))
	require.Empty(t, f.ledger.Backup().Incidents)
}
