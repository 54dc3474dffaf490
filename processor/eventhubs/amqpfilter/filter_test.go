package amqpfilter

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/event/jq"
)

type readerConn struct {
	net.Conn
	reader io.Reader
}

func (c readerConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func filterStream(stream []byte) ([]byte, error) {
	return io.ReadAll(Wrap(readerConn{reader: bytes.NewReader(stream)}, nil))
}

func encodeFrame(channel, code byte, hasMore bool, payload []byte) []byte {
	more := map[bool][]byte{false: {0x42}, true: {0x41}}[hasMore]
	performative := encodeSection(code, encodeCompound(list32Format, append(slices.Repeat([][]byte{{0x40}}, moreField), more)))
	size := binary.BigEndian.AppendUint32(nil, uint32(frameHeaderSize+len(performative)+len(payload)))
	return slices.Concat(size, []byte{2, 0, 0, channel}, performative, payload)
}

func encodeMessage(t testing.TB, key any) []byte {
	message := amqp.NewMessage([]byte("body"))
	message.Annotations = amqp.Annotations{
		"x-opt-sequence-number": int64(7), "x-opt-offset": "70", "x-opt-enqueued-time": time.Unix(1, 0), "x-opt-partition-key": key,
	}
	encoded, err := message.MarshalBinary()
	require.NoError(t, err)
	return encoded
}

func TestInterleavedMessagesAreJoinedByChannel(t *testing.T) {
	readable, unreadable := encodeMessage(t, "key"), encodeMessage(t, int64(1))
	prefix := slices.Concat([]byte("AMQP\x00\x01\x00\x00"), []byte{0, 0, 0, 8, 2, 0, 0, 0}, encodeFrame(1, transferCode, false, readable))
	output, err := filterStream(slices.Concat(prefix,
		encodeFrame(2, transferCode, true, []byte("abandoned")), encodeFrame(2, detachCode, false, nil),
		encodeFrame(1, transferCode, true, readable[:9]), encodeFrame(2, transferCode, true, unreadable[:9]),
		encodeFrame(1, transferCode, false, readable[9:]), encodeFrame(2, transferCode, false, unreadable[9:])))
	require.NoError(t, err)
	require.Equal(t, slices.Concat(prefix,
		encodeFrame(2, detachCode, false, nil),
		encodeFrame(1, transferCode, true, readable), encodeFrame(1, transferCode, false, nil),
		encodeFrame(2, transferCode, true, rewriteMessage(unreadable)), encodeFrame(2, transferCode, false, nil)), output)
}

func TestDecimalsBecomeExactText(t *testing.T) {
	for encoded, expected := range map[string]string{
		"7432800001": "1", "74b1800307": "-7.75", "7477f8967f": "9999999e90", "747c000000": "NaN",
		"8431c0000000000064": "100", "94303c00000000000000000000000004e2": "12.50",
	} {
		value, err := hex.DecodeString(encoded)
		require.NoError(t, err)
		require.Equal(t, encodeVariable(string32Format, []byte(expected)), replaceUnsupported(value, 0), encoded)
	}
}

func TestCorruptMessagesAreReadableOnlyIfTheyDecode(t *testing.T) {
	properties, err := (&amqp.Message{ApplicationProperties: map[string]any{"a": 1.5, "b": "text", "c": true}}).MarshalBinary()
	require.NoError(t, err)
	original := slices.Concat(encodeMessage(t, "key"), properties)
	require.Zero(t, testing.AllocsPerRun(10, func() { require.True(t, isReadable(original)) }))
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		message := slices.Clone(original)
		for range 1 + rng.IntN(3) {
			message[rng.IntN(len(message))] = byte(rng.IntN(256))
		}
		if !isReadable(message) {
			rewritten := rewriteMessage(message)
			if bytes.Equal(rewritten, message) {
				continue // it has no annotations
			}
			message = rewritten
		} else if decoded, _ := decodeMessage(message); decoded.Annotations[partitionKeyAnnotation] != nil {
			require.IsType(t, "", decoded.Annotations[partitionKeyAnnotation])
		}
		// The service sets the position, so only corrupt annotations of its own can remain unreadable.
		if annotations, _ := splitValue(message); isReadable(annotations) {
			_, err := decodeMessage(message)
			require.NoError(t, err, "%x", message)
		}
	}
}

const valueCode = 0x77

// requirePosition checks that go-amqp decodes a message that starts as encodeMessage's does, with its position.
func requirePosition(t *testing.T, message []byte) amqp.Message {
	var decoded amqp.Message
	require.NoError(t, decoded.UnmarshalBinary(message))
	require.Equal(t, int64(7), decoded.Annotations["x-opt-sequence-number"])
	require.Equal(t, "70", decoded.Annotations["x-opt-offset"])
	return decoded
}

// filterMessage sends message in two frames, of which the first has up to firstSize bytes.
func filterMessage(t *testing.T, message []byte, firstSize int) []byte {
	firstSize = min(firstSize, len(message))
	output, err := filterStream(slices.Concat(
		encodeFrame(1, transferCode, true, message[:firstSize]), encodeFrame(1, transferCode, false, message[firstSize:])))
	require.NoError(t, err)
	var filtered []byte
	frameCount, headSize := 0, len(encodeFrame(1, transferCode, true, nil))
	for ; len(output) > 0; frameCount++ {
		size := int(binary.BigEndian.Uint32(output))
		require.LessOrEqual(t, size, maxFrameSize)
		payload := output[headSize:size]
		require.True(t, bytes.Equal(encodeFrame(1, transferCode, size < len(output), payload), output[:size]))
		filtered, output = append(filtered, payload...), output[size:]
	}
	require.GreaterOrEqual(t, frameCount, 2)
	return filtered
}

func TestMessagesBeyondTheDecodersLimitsKeepTheirPosition(t *testing.T) {
	annotations, _ := splitValue(encodeMessage(t, "key"))
	nested := []byte{0x40}
	for range 2000 {
		nested = encodeCompound(list32Format, [][]byte{nested})
	}
	// Each list declares the largest count, for which go-amqp allocates 1 MiB before it reads an element.
	overcounted := bytes.Repeat([]byte{0x40}, 65536)
	for range 90 {
		overcounted = encodeVariable(list32Format, slices.Concat([]byte{0, 1, 0, 0}, overcounted))
	}
	for name, sections := range map[string][]byte{
		"too many properties": encodeSection(applicationPropertiesCode, encodeCompound(map32Format, slices.Repeat([][]byte{{0xa1, 0}, {0x40}}, 40_000))),
		"second annotations":  encodeSection(annotationsCode, encodeCompound(map32Format, nil)),
		"nested lists":        encodeSection(valueCode, nested),
		"80 nested values":    encodeSection(valueCode, append(bytes.Repeat([]byte{describedFormat, 0x40}, 80), 0x40)),
		"nested descriptors":  encodeSection(valueCode, append(bytes.Repeat([]byte{describedFormat, 0x40}, 50_000), 0x40)),
		"wrong counts":        encodeSection(valueCode, overcounted),
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			filtered := filterMessage(t, slices.Concat(annotations, sections), 100)
			runtime.ReadMemStats(&after)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
			require.True(t, isWellFormed(filtered))
			requirePosition(t, filtered)
		})
	}
}

func TestEveryCompoundTypeOfTheSDKIsReadable(t *testing.T) {
	for _, value := range []any{
		[]any{}, []any{1, "a", []any{nil}}, map[string]any{}, map[any]any{int32(1): map[string]any{"a": true}},
		[]string{}, []string{"a", strings.Repeat("b", 300)}, []amqp.Symbol{"a"}, [][]byte{{1}, {}}, []bool{true, false},
		[]int8{1}, []int32{1, 1 << 20}, []int64{1}, []uint32{0}, []float64{0.5}, []time.Time{time.Unix(1, 0)}, []amqp.UUID{{1}},
		[]map[any]any{{"a": "b"}, {}},
	} {
		encoded, err := (&amqp.Message{Value: value}).MarshalBinary()
		require.NoError(t, err)
		require.True(t, isReadable(encoded), "%#v: %x", value, encoded)
	}
}

func TestUndecodableMessageBecomesOneInvalidRecord(t *testing.T) {
	annotations, _ := splitValue(encodeMessage(t, "key"))
	const propertyWithIntegerName = "\x00\x53\x74\xc1\x04\x02\x54\x01\x41"
	lines := bytes.Repeat([]byte(`{"accountId":"a"}`+"\n"), 3)
	message := slices.Concat(annotations, []byte(propertyWithIntegerName), encodeSection(dataCode, encodeVariable(binary32Format, lines)))
	decoded := requirePosition(t, filterMessage(t, message, 0))

	mapping, err := jq.Compile(`select($properties.type == "bill")`)
	require.NoError(t, err)
	records := event.Rules{Mapping: mapping}.DecodeMessage(decoded.GetData(), nil)
	require.Len(t, records, 1)
	require.NotErrorIs(t, records[0].Err, event.ErrIgnored)
	require.Contains(t, string(records[0].Raw), strconv.QuoteToASCII(string(message)))
}

// Whatever the input, the output consists of whole frames.
func FuzzReadFrames(f *testing.F) {
	message := encodeMessage(f, int64(1))
	f.Add(slices.Concat([]byte("AMQP\x00\x01\x00\x00"), encodeFrame(1, transferCode, true, message[:9]), encodeFrame(1, transferCode, false, message[9:])))
	f.Add(slices.Concat(encodeFrame(1, transferCode, true, message), encodeFrame(1, detachCode, false, nil), encodeFrame(1, attachCode, false, nil)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		findSequenceAttach(stream)
		output, _ := filterStream(stream)
		for len(output) > 0 {
			size := int(binary.BigEndian.Uint32(output))
			if bytes.HasPrefix(output, []byte("AMQP")) {
				size = frameHeaderSize
			}
			require.GreaterOrEqual(t, size, frameHeaderSize)
			require.LessOrEqual(t, size, len(output))
			output = output[size:]
		}
	})
}

// Whatever follows its annotations, a message is delivered with its position.
func FuzzRewriteMessage(f *testing.F) {
	for _, seed := range []string{"", "\x00\x53\x77\x73\x00\x00\x00\x41", "\x00\x53\x74\xc1\x04\x02\x54\x01\x41", "\x00\x53\x72\xc1\x01\x00", "\x00\x00\x00", "\xd1\xff\xff\xff\xff"} {
		f.Add([]byte(seed))
	}
	seed, err := (&amqp.Message{
		Properties: &amqp.MessageProperties{MessageID: "id"}, ApplicationProperties: map[string]any{"a": 1.5},
		Value: map[any]any{"list": []any{1, "a"}, "array": []string{"a"}, "maps": []map[any]any{{"a": "b"}}},
	}).MarshalBinary()
	require.NoError(f, err)
	f.Add(seed)
	readable, _ := splitValue(encodeMessage(f, "key"))
	unreadable, _ := splitValue(encodeMessage(f, int64(1)))
	f.Fuzz(func(t *testing.T, sections []byte) {
		for _, annotations := range [][]byte{readable, unreadable} {
			filtered := filterMessage(t, slices.Concat(annotations, sections), len(sections))
			require.True(t, isReadable(filtered))
			requirePosition(t, filtered)
		}
	})
}
