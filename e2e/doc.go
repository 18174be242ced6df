// Package e2e tests the oxpen binary as a user would run it. Most tests are the scripts in testdata.
package e2e
