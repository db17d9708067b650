package stacks

import "golang.org/x/sys/unix"

// olderCalls are those that newer architectures do without.
var olderCalls = [...]namedCall{
	{unix.SYS_POLL, "poll", nothing},
	{unix.SYS_SELECT, "select", nothing},
	{unix.SYS_EPOLL_WAIT, "epoll_wait", nothing},
	{unix.SYS_PAUSE, "pause", nothing},
}
