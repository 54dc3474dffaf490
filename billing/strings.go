package billing

// ToStrings converts values such as states and reason codes to strings.
func ToStrings[T ~string](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}
