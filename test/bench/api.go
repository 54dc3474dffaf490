package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ehbilling/ehbilling/internal/access"
	"github.com/ehbilling/ehbilling/test/child"
	"github.com/ehbilling/ehbilling/test/stack"
)

const apiToken = "benchmark-0123456789abcdef"

// An apiClient looks up accounts on the listener of an instance that is started later.
type apiClient struct {
	addr   string
	client *http.Client
}

func (t *trial) enableAPI() (apiClient, error) {
	port, err := child.FindFreePort()
	c := apiClient{child.FormatLoopbackAddr(port), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: access.MaxConcurrentRequests}}}
	t.addCleanup(c.client.CloseIdleConnections)
	t.Stack.Settings["CONSOLE_ADDR"], t.Stack.Settings["ACCESS_TOKENS"] = c.addr, "benchmark:operator:"+apiToken
	return c, err
}

func (c apiClient) lookUpAccount(ctx context.Context, accountIndex int) (body string, err error) {
	return c.sendRequest(ctx, fmt.Sprint("/api/v1/charges?account=acc-ok_", accountIndex), "")
}

// sendRequest posts requestBody, or sends a GET if it is empty. It returns an error unless the status is 200.
func (c apiClient) sendRequest(ctx context.Context, path, requestBody string) (body string, err error) {
	method := http.MethodGet
	if requestBody != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.addr+path, strings.NewReader(requestBody))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+apiToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: status %d: %.200s", method, path, response.StatusCode, content)
	}
	return string(content), err
}

// newLookupWorkload times sequential lookups of accounts throughout a seeded ledger. chargeCount is zero for the size that -ledger gives.
func newLookupWorkload(chargeCount int) workload {
	return func(ctx context.Context, t *trial) error {
		if err := t.openStack(ctx, stack.Config{}); err != nil {
			return err
		}
		size := chargeCount
		if size == 0 {
			size = max(1000, t.scaleCount(t.ledgerSize))
		}
		if err := t.useLedger(ctx, size); err != nil {
			return err
		}
		client, err := t.enableAPI()
		if err == nil {
			_, err = t.startInstance("a")
		}
		if err == nil {
			err = t.WaitUntil(ctx, func(ctx context.Context) error { _, err := client.lookUpAccount(ctx, 0); return err })
		}
		if err != nil {
			return err
		}
		latencies := make([]float64, t.scaleCount(access.RequestBurst-1))
		for i := range latencies {
			startTime := time.Now()
			if body, err := client.lookUpAccount(ctx, i*7919%(size/seededMonths)); err != nil {
				return err
			} else if itemCount := strings.Count(body, `"accountId"`); itemCount != seededMonths {
				return fmt.Errorf("a lookup returned %d charges, expected %d", itemCount, seededMonths)
			}
			latencies[i] = toMilliseconds(time.Since(startTime))
		}
		t.report("p99 ms", computeQuantile(latencies, 0.99))
		t.report("p50 ms", computeQuantile(latencies, 0.5))
		return nil
	}
}

// runMonthEndWithAPIClients adds 200 clients that share a token. Each sends its next request immediately, or a second after an error.
func runMonthEndWithAPIClients(ctx context.Context, t *trial) error {
	var clients sync.WaitGroup
	var lookupCount atomic.Int64
	clientCtx, stopClients := context.WithCancel(ctx)
	err := monthEnd{prepare: func(_ context.Context, t *trial) error {
		client, err := t.enableAPI()
		for i := range 200 {
			clients.Go(func() {
				for clientCtx.Err() == nil {
					if _, err := client.lookUpAccount(clientCtx, i); err == nil {
						lookupCount.Add(1)
					} else {
						_ = sleep(clientCtx, time.Second) // the loop checks the context
					}
				}
			})
		}
		return err
	}}.run(ctx, t)
	stopClients()
	clients.Wait()
	t.report("lookups answered", float64(lookupCount.Load()))
	return err
}
