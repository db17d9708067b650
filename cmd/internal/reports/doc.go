// Package reports has what the commands tell, as plain data. A command fills a report, and
// package render turns it into bytes, so that neither imports the other.
package reports
