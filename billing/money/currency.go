// Package money formats and parses amounts in Stripe's minor units.
//
// An amount is always an integer in the currency's minor unit and is never
// converted to a float. Where Stripe and ISO 4217 disagree on the number of
// decimals, Stripe is the source of truth.
package money

import "strings"

// MaxMinor is the largest amount that Stripe accepts for any payment method.
const MaxMinor = 999_999_999_999

// codesByDecimals lists the ISO 4217 currencies, and a few withdrawn ones that old
// payments still use. ISK and UGX have no minor unit, but Stripe expects two
// decimals; HUF and TWD are charged with two decimals, and MGA with none.
var codesByDecimals = map[int]string{
	0: "bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf",
	2: `aed afn all amd ang aoa ars aud awg azn bam bbd bdt bgn bmd bnd bob brl bsd btn bwp byn bzd
	    cad cdf chf cny cop crc cve czk dkk dop dzd egp ern etb eur fjd fkp gbp gel ghs gip gmd gtq
	    gyd hkd hnl hrk htg huf idr ils inr isk jmd kes kgs khr kyd kzt lak lbp lkr lrd lsl mad mdl
	    mkd mmk mnt mop mro mru mur mvr mwk mxn myr mzn nad ngn nio nok npr nzd pab pen pgk php pkr
	    pln qar ron rsd rub sar sbd scr sdg sek sgd shp sle sll sos srd ssp std stn svc szl thb tjs
	    tmt top try ttd twd tzs uah ugx usd uyu uzs ves wst xcd xcg yer zar zmw zwg`,
	3: "bhd jod kwd omr tnd",
}

var decimalsByCode = func() map[string]int {
	byCode := map[string]int{}
	for decimals, codes := range codesByDecimals {
		for code := range strings.FieldsSeq(codes) {
			byCode[code] = decimals
		}
	}
	return byCode
}()

// IsCurrency reports whether code, in any letter case, names a currency.
func IsCurrency(code string) bool {
	_, known := decimalsByCode[strings.ToLower(code)]
	return known && len(code) == 3 // the Kelvin sign also converts to lower-case "k"
}

// Decimals is the number of digits after the decimal point in Stripe's amounts
// of a currency. An unknown currency gets Stripe's default of two.
func Decimals(currency string) int {
	if decimals, known := decimalsByCode[strings.ToLower(currency)]; known {
		return decimals
	}
	return 2
}
