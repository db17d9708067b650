// Package logs fills a snapshot with what matters in the kernel's log and in libtpu's.
package logs
