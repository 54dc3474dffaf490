package telemetry

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ehbilling/ehbilling/internal/health"
)

func getResponse(handler http.Handler, path string) string {
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil))
	return fmt.Sprint(reply.Code, " ", reply.Body)
}

func TestProbesReflectMonitorState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := NewRegistry("v1.2.3")
		monitor := health.NewMonitor(zap.NewNop(), registry, "ledger", "hub")
		probes := NewProbeHandler(monitor, registry)
		monitor.Report("ledger", "request", nil)
		require.Equal(t, "503 starting: not yet reached hub\n", getResponse(probes, "/readyz"))
		monitor.Report("hub", "request", nil)
		monitor.Report("hub", "request", fmt.Errorf("receive: %w", context.Canceled))
		require.Equal(t, "200 ready\n", getResponse(probes, "/readyz"))

		monitor.Report("ledger", "request", errors.New("refused\x1b[2J"))
		require.Equal(t, "503 ledger: refused\\x1b[2J\n", getResponse(probes, "/readyz"))
		require.Equal(t, "200 live\n", getResponse(probes, "/livez"))
		require.Contains(t, getResponse(probes, "/metrics"), `ehbilling_dependency_up{dependency="ledger"} 0`)
		require.Contains(t, getResponse(probes, "/metrics"), "ehbilling_ready 0")

		monitor.Report("ledger", "request", nil)
		synctest.Sleep(time.Second)
		require.Contains(t, getResponse(probes, "/metrics"), `ehbilling_dependency_up{dependency="ledger"} 1`)
		require.Contains(t, getResponse(probes, "/metrics"), "ehbilling_ready 1")

		monitor.MarkDraining()
		require.Equal(t, "503 draining\n", getResponse(probes, "/readyz"))
		require.True(t, strings.HasPrefix(getResponse(probes, "/debug/pprof/"), "404"))
	})
}

func TestLogsAreJSONExceptOnTerminal(t *testing.T) {
	var written bytes.Buffer
	log := NewLogger(&written, zap.InfoLevel)
	log.Debug("hidden")
	log.Info("paid", zap.String("charge", "chg_1"))
	var line map[string]string
	require.NoError(t, json.Unmarshal(written.Bytes(), &line))
	require.Equal(t, []string{"info", "paid", "chg_1"}, []string{line["level"], line["msg"], line["charge"]})

	plain, err := newEncoder(true).EncodeEntry(zapcore.Entry{Message: "paid"}, []zap.Field{zap.String("account", "a\x1b")})
	require.NoError(t, err)
	require.Equal(t, `INFO paid {"account": "a\u001b"}`+"\n", plain.String())
}

func TestProfilesAreServed(t *testing.T) {
	require.Contains(t, getResponse(NewProfileHandler(), "/debug/pprof/goroutine?debug=1"), "TestProfilesAreServed")
}
