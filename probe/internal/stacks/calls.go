package stacks

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// A subject says which argument of a system call names a file.
type subject int

const (
	nothing    subject = iota
	descriptor         // the first
	pathAt             // the second
)

type namedCall struct {
	number int
	name   string
	about  subject
}

// waitingCalls are those that a thread is likely to wait in. Variants have the name that people know.
var waitingCalls = [...]namedCall{
	{unix.SYS_FUTEX, "futex", nothing},
	{unix.SYS_NANOSLEEP, "sleep", nothing},
	{unix.SYS_CLOCK_NANOSLEEP, "sleep", nothing},
	{unix.SYS_PSELECT6, "select", nothing},
	{unix.SYS_PPOLL, "poll", nothing},
	{unix.SYS_EPOLL_PWAIT, "epoll_wait", nothing},
	{unix.SYS_EPOLL_PWAIT2, "epoll_wait", nothing},
	{unix.SYS_WAIT4, "wait", nothing},
	{unix.SYS_WAITID, "wait", nothing},
	{unix.SYS_RT_SIGTIMEDWAIT, "sigwait", nothing},
	{unix.SYS_RT_SIGSUSPEND, "sigsuspend", nothing},
	{unix.SYS_RESTART_SYSCALL, "restart_syscall", nothing},
	{unix.SYS_KILL, "kill", nothing},
	{unix.SYS_TGKILL, "kill", nothing},
	{unix.SYS_IO_URING_ENTER, "io_uring_enter", nothing},
	{unix.SYS_MMAP, "mmap", nothing},
	{unix.SYS_MUNMAP, "munmap", nothing},
	{unix.SYS_CLOSE, "close", nothing},
	{unix.SYS_READ, "read", descriptor},
	{unix.SYS_READV, "read", descriptor},
	{unix.SYS_PREAD64, "read", descriptor},
	{unix.SYS_PREADV, "read", descriptor},
	{unix.SYS_PREADV2, "read", descriptor},
	{unix.SYS_WRITE, "write", descriptor},
	{unix.SYS_WRITEV, "write", descriptor},
	{unix.SYS_PWRITE64, "write", descriptor},
	{unix.SYS_PWRITEV, "write", descriptor},
	{unix.SYS_PWRITEV2, "write", descriptor},
	{unix.SYS_SENDFILE, "sendfile", descriptor},
	{unix.SYS_FSYNC, "fsync", descriptor},
	{unix.SYS_FDATASYNC, "fsync", descriptor},
	{unix.SYS_FLOCK, "flock", descriptor},
	{unix.SYS_FCNTL, "fcntl", descriptor},
	{unix.SYS_IOCTL, "ioctl", descriptor},
	{unix.SYS_FSTAT, "stat", descriptor},
	{unix.SYS_GETDENTS64, "getdents", descriptor},
	{unix.SYS_ACCEPT, "accept", descriptor},
	{unix.SYS_ACCEPT4, "accept", descriptor},
	{unix.SYS_CONNECT, "connect", descriptor},
	{unix.SYS_RECVFROM, "recv", descriptor},
	{unix.SYS_RECVMSG, "recv", descriptor},
	{unix.SYS_SENDTO, "send", descriptor},
	{unix.SYS_SENDMSG, "send", descriptor},
	{unix.SYS_OPENAT, "open", pathAt},
	{unix.SYS_NEWFSTATAT, "stat", pathAt},
	{unix.SYS_STATX, "stat", pathAt},
}

func systemCall(number int) (name string, about subject) {
	for _, c := range append(waitingCalls[:], olderCalls[:]...) {
		if c.number == number {
			return c.name, c.about
		}
	}
	return "syscall_" + strconv.Itoa(number), nothing
}
