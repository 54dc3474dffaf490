package service

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/internal/settings"
	"github.com/ehbilling/ehbilling/processor"
)

// maxConnections bounds the memory of each listener. Further connections wait in the kernel's backlog.
const maxConnections = 2048

// ServeHandler serves handler at addr, the value of setting, unless addr is empty. The server runs until Close, so
// probes are answered during a drain.
func (r *Resources) ServeHandler(ctx context.Context, setting string, addr settings.Address, handler http.Handler) (net.Addr, error) {
	if addr == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", string(addr))
	if err != nil {
		return nil, &processor.SettingError{Setting: setting, Err: err}
	}
	log := r.Log.With(zap.String("setting", settings.Prefix+setting), zap.Stringer("address", listener.Addr()))
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       15 * time.Second,
		WriteTimeout:      access.ActionTimeout + time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    24 << 10,
		ErrorLog:          zap.NewStdLog(log),
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped listening", zap.Error(err))
		}
	}()
	r.OnClose(func() {
		shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if server.Shutdown(shutdownCtx) != nil {
			_ = server.Close() // Stripe resends a webhook that was interrupted
		}
		<-stopped
	})
	log.Info("listening")
	return listener.Addr(), nil
}
