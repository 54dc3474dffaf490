package output

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLineWriterWritesOnlyCompleteLines(t *testing.T) {
	var terminal strings.Builder
	w := &lineWriter{w: &terminal, terminalMutex: new(sync.Mutex)}
	for _, text := range []string{"one\ntw", "o\n"} {
		n, err := fmt.Fprint(w, text)
		require.NoError(t, err)
		require.Len(t, text, n)
	}
	require.Equal(t, clearLine+"one\n"+clearLine+"two\n", terminal.String())
}
