// Package hint attaches a remedy to an error.
package hint

import "errors"

type hinted struct {
	error
	remedy string
}

func (h hinted) Hint() string  { return h.remedy }
func (h hinted) Unwrap() error { return h.error }

// With returns err with a remedy, which takes the place of any that err has.
func With(err error, remedy string) error {
	if err == nil {
		return nil
	}
	return hinted{err, remedy}
}

// Of returns the remedy of any error in err's chain that has a Hint method.
func Of(err error) string {
	var h interface{ Hint() string }
	if errors.As(err, &h) {
		return h.Hint()
	}
	return ""
}
