package stack

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/ehbilling/ehbilling/test/azurite"
	"github.com/ehbilling/ehbilling/test/hub"
	"github.com/ehbilling/ehbilling/test/postgres"
)

// Servers holds the server processes and the binary, which any number of stacks can share.
type Servers struct {
	Binary   string // the path of ehbilling
	Postgres *postgres.Server
	Azurite  *azurite.Server
	Hubs     *hub.Server
	built    *Binary
}

// StartServers starts each server. If binary is empty, it builds ehbilling meanwhile.
func StartServers(ctx context.Context, binary string) (*Servers, error) {
	s := &Servers{Binary: binary}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { s.Postgres, err = postgres.Start(ctx); return err })
	group.Go(func() (err error) { s.Azurite, err = azurite.Start(ctx); return err })
	group.Go(func() (err error) { s.Hubs, err = hub.Start(ctx); return err })
	if binary == "" {
		group.Go(func() (err error) {
			if s.built, err = Build(ctx); err == nil {
				s.Binary = s.built.Path
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops the servers and deletes their files. Close each Stack first.
func (s *Servers) Close() {
	if s.Hubs != nil {
		s.Hubs.Close()
	}
	if s.Azurite != nil {
		s.Azurite.Close()
	}
	if s.Postgres != nil {
		s.Postgres.Close()
	}
	if s.built != nil {
		s.built.Close()
	}
}
