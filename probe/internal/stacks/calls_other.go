//go:build !amd64

package stacks

var olderCalls [0]namedCall
