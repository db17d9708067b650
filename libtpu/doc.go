// Package libtpu talks to libtpu. [Find] locates libtpu.so, and [Library] loads it
// and calls PJRT and the monitoring SDK. Package rpc calls the gRPC service of a running job.
package libtpu
