package output

import (
	"bytes"
	"encoding/csv"
	"encoding/json/v2"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type row struct {
	name   string
	amount int64
	paidAt *time.Time
}

var columns = []Column[row]{
	{Name: "name", Title: "NAME", Value: func(r *row) any { return r.name }},
	{Name: "amount", Title: "AMOUNT", Right: true, Value: func(r *row) any { return r.amount }},
	{Name: "paidAt", Value: func(r *row) any { return r.paidAt }},
	{Title: "NOTE", Value: func(*row) any { return Table }},
}

func renderRows(t *testing.T, format Format, rows ...row) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, WriteList(&out, format, columns, IterateRows(rows)))
	return out.String()
}

func TestFormats(t *testing.T) {
	rows := []row{{"株式会社", 9007199254740993, new(time.Unix(0, 0).In(time.FixedZone("", 3600)))}, {"a,b", -5, nil}}
	require.Equal(t, `NAME                AMOUNT  NOTE
株式会社  9007199254740993  table
a,b                     -5  table
`, renderRows(t, "", rows...))
	require.Equal(t, "name,amount,paidAt\n株式会社,9007199254740993,1970-01-01T00:00:00Z\n\"a,b\",-5,\n", renderRows(t, CSV, rows...))
	//nolint:testifylint // JSONEq would round the amount, and the layout matters too
	require.Equal(t, `[
{"name":"株式会社","amount":9007199254740993,"paidAt":"1970-01-01T00:00:00Z"},
{"name":"a,b","amount":-5,"paidAt":null}
]
`, renderRows(t, JSON, rows...))
	require.Equal(t, "[]\n", renderRows(t, JSON))
}

func TestTableAlignsByDisplayWidth(t *testing.T) {
	require.Equal(t, "NAME  AMOUNT  NOTE\ne\u0301          0  table\n👩\u200d💻         0  table\n", renderRows(t, Table, row{name: "e\u0301"}, row{name: "👩\u200d💻"}))
}

func TestCSVEscapesFormulas(t *testing.T) {
	for text, expected := range map[string]string{
		"=1+1": "'=1+1", "  @SUM(A1)": "'  @SUM(A1)", "+1": "'+1", "-1+1": "'-1+1", "＝1": "'＝1",
		"\t=1": `\t=1`, "a;=1": "a;'=1", "-12.50": "-12.50", "acc-1": "acc-1",
	} {
		records, err := csv.NewReader(strings.NewReader(renderRows(t, CSV, row{name: text}))).ReadAll()
		require.NoError(t, err)
		require.Equal(t, expected, records[1][0])
	}
}

func FuzzOutputEscapesControlCharacters(f *testing.F) {
	for _, text := range []string{"\x1b]0;title\a", "a\r\nb", "\u009b2J", "\u202egpj.exe", "\xff\x9b", "\x7f", "Müller"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for format, lines := range map[Format]int{Table: 2, CSV: 2, JSON: 3} {
			out := renderRows(t, format, row{name: text})
			require.Equal(t, lines, strings.Count(out, "\n"))
			flat := strings.ReplaceAll(out, "\n", "")
			require.Equal(t, flat, strings.ToValidUTF8(flat, ""))
			require.False(t, strings.ContainsFunc(flat, isControlRune), "%q", out)
		}
		var decoded []map[string]any
		require.NoError(t, json.Unmarshal([]byte(renderRows(t, JSON, row{name: text})), &decoded))
		require.Equal(t, string([]rune(text)), decoded[0]["name"], "JSON keeps the text")
	})
}

func TestWriteListStreamsRowsAndReturnsReadError(t *testing.T) {
	errRead := errors.New("connection lost")
	for _, format := range []Format{Table, JSON, CSV} {
		var out bytes.Buffer
		err := WriteList(&out, format, columns, func(yield func(row, error) bool) {
			for range 20_000 {
				yield(row{name: "acc-1"}, nil)
			}
			require.Positive(t, out.Len(), "rows are written before the last is read")
			yield(row{}, errRead)
		})
		require.ErrorIs(t, err, errRead)
		require.Equal(t, 20_000, strings.Count(out.String(), "acc-1"))
		require.NotContains(t, out.String(), "]")
	}
}

func TestWriteErrorStopsIteration(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	for _, format := range []Format{Table, JSON, CSV} {
		err := WriteList(writer, format, columns, func(yield func(row, error) bool) {
			for more := true; more; {
				more = yield(row{}, nil)
			}
		})
		require.ErrorIs(t, err, io.ErrClosedPipe)
	}
}

func TestProgressRedrawsOneLineAndErasesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		NewProgress(&out, "not a terminal", "row").Done()
		var p Progress
		p.startRedrawLoop(&out, "checking", "event")
		p.Add(12000)
		synctest.Sleep(redrawInterval)
		p.Done()
		p.Done()
		require.Equal(t, clearLine+"checking: 12,000 events, 0s"+clearLine, out.String())
	})
}

func BenchmarkList(b *testing.B) {
	for _, format := range []Format{Table, JSON, CSV} {
		b.Run(string(format), func(b *testing.B) {
			require.NoError(b, WriteList(io.Discard, format, columns, func(yield func(row, error) bool) {
				for b.Loop() {
					yield(row{name: "acc-1", amount: 9900}, nil)
				}
			}))
		})
	}
}
