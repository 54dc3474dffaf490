package settings

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/caarlos0/env/v11"
	"go.uber.org/zap/zapcore"

	"github.com/ehbilling/ehbilling/billing/event"
	"github.com/ehbilling/ehbilling/billing/money"
	"github.com/ehbilling/ehbilling/checkpoint"
)

var parsers = map[reflect.Type]env.ParserFunc{
	reflect.TypeFor[time.Duration](): func(text string) (any, error) { return parseDuration(text) },
	reflect.TypeFor[bool]():          func(text string) (any, error) { return parseBool(text) },
	reflect.TypeFor[int]():           func(text string) (any, error) { return parseCount(text) },
	reflect.TypeFor[float64]():       func(text string) (any, error) { return parseRate(text) },
}

const currencyHint = "a currency code such as usd, or `event` if each event names its own"

var requiredHints = map[string]string{"CURRENCY": ": " + currencyHint}

// redactedMessages replace the parse errors of other packages' types, which include the value.
var redactedMessages = map[reflect.Type]string{
	reflect.TypeFor[event.Currency]():   "expected " + currencyHint,
	reflect.TypeFor[event.Identity]():   "expected account or order",
	reflect.TypeFor[event.PeriodKind](): "expected month or day",
	reflect.TypeFor[zapcore.Level]():    "expected debug, info, warn or error",
	reflect.TypeFor[checkpoint.Start](): "expected earliest, latest, checkpoint, or a time such as 2026-10-01T00:00:00Z",
}

func describeParseError(err env.ParseError) string {
	if message, ok := redactedMessages[err.Type]; ok {
		return message
	}
	return err.Err.Error()
}

func isOff(text string) bool {
	return slices.Contains([]string{"off", "none", "false", "no"}, strings.ToLower(text))
}

func parseBool(text string) (bool, error) {
	switch text = strings.ToLower(text); {
	case slices.Contains([]string{"true", "yes", "on", "1"}, text):
		return true, nil
	case isOff(text) || text == "0":
		return false, nil
	}
	return false, errors.New("expected true or false")
}

// Helm writes a million as 1e+06, so counts are read as floats.
func parseCount(text string) (int, error) {
	const maxCount = 1_000_000
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n < 1 || n > maxCount || n != float64(int(n)) || groupedByDots.MatchString(text) {
		return 0, fmt.Errorf("expected a whole number from 1 to %d, without separators", maxCount)
	}
	return int(n), nil
}

var groupedByDots = regexp.MustCompile(`\.\d{3}$`)

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, "/s")), 64)
	if err != nil || rate != 0 && !(rate >= 1 && rate <= 1e6) {
		return 0, errors.New("expected requests per second, 1 or more, or 0 for no limit")
	}
	return rate, nil
}

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(.*)$`)

func parseUnboundedDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	var days int
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.Atoi(match[1]) // at maxCount four digits
		text = "0s" + match[2]
	}
	rest, err := time.ParseDuration(text)
	return time.Duration(days)*24*time.Hour + rest, err
}

func parseDuration(text string) (time.Duration, error) {
	total, err := parseUnboundedDuration(text)
	if err != nil || total < time.Millisecond || total > 366*24*time.Hour {
		return 0, errors.New("expected a duration from 1ms to a year, with its unit, such as 90s, 5m or 3d")
	}
	return total, nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

// A List is a list of items separated by commas, semicolons or white space.
type List []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *List) UnmarshalText(text []byte) error {
	*l = splitList(string(text))
	return nil
}

// A Schedule is the delay before each retry. It is empty when retries are off.
type Schedule []time.Duration

var spaceBeforeUnit = regexp.MustCompile(`(\d)\s+([a-zA-Z])`)

// UnmarshalText reads "24h,72h,168h" or "off".
func (s *Schedule) UnmarshalText(text []byte) error {
	*s = Schedule{}
	if isOff(string(text)) || string(text) == "0" {
		return nil
	}
	for _, item := range splitList(spaceBeforeUnit.ReplaceAllString(string(text), "$1$2")) {
		delay, err := parseDuration(item)
		if err != nil {
			return errors.New("expected delays with their units, such as 24h,72h,168h, or off")
		}
		*s = append(*s, delay)
	}
	return nil
}

// Caps are limits in minor units, by lower-case currency. They are nil when there are none.
type Caps map[string]int64

var spacedColon = regexp.MustCompile(`\s*[:=]\s*`)

// UnmarshalText reads "usd:100000,eur:90000" or "none".
func (c *Caps) UnmarshalText(text []byte) error {
	if isOff(string(text)) {
		return nil
	}
	errMalformed := errors.New("expected currency:amount pairs such as usd:100000,eur:90000, in whole minor units (cents) without separators")
	caps := Caps{}
	for _, item := range splitList(spacedColon.ReplaceAllString(strings.ToLower(string(text)), ":")) {
		currency, amount, _ := strings.Cut(item, ":")
		limit, err := strconv.ParseInt(amount, 10, 64)
		if err != nil || limit < 0 {
			return errMalformed
		}
		if !money.IsCurrency(currency) {
			return fmt.Errorf("pair %d does not start with a currency code", len(caps)+1)
		}
		if _, duplicate := caps[currency]; duplicate {
			return fmt.Errorf("%s is listed duplicate", currency)
		}
		caps[currency] = limit
	}
	if len(caps) == 0 {
		return errMalformed
	}
	*c = caps
	return nil
}

// An Address is host:port to listen on, or "" when the listener is off.
type Address string

// UnmarshalText reads ":8080", "127.0.0.1:8080", a bare port or "off".
func (a *Address) UnmarshalText(text []byte) error {
	address := string(text)
	if isOff(address) {
		return nil
	}
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	if !isHostPort(address) {
		return errors.New("expected host:port or :port, such as 127.0.0.1:8080, or off")
	}
	*a = Address(address)
	return nil
}

// IsLoopback reports whether only this machine can reach the address.
func (a Address) IsLoopback() bool {
	host, _, _ := net.SplitHostPort(string(a))
	return isLoopback(host)
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, "/@") {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
