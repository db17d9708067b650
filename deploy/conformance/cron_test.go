package conformance

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestCronMailsWhenTheHostsStateChanges(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"cron", "crontab"}, func() {
		const path = "/usr/share/tpuprobe/cron/tpuprobe"
		must(t, "crontab", "-n", path)
		// The job runs as cron starts, not in ten minutes.
		crontab := regexp.MustCompile(`(?m)^\*\S*( \S+){4}`).ReplaceAllString(read(t, path), "@reboot")
		// None of the machine's own jobs may run.
		must(t, "rm", "-rf", "/etc/crontab", "/etc/cron.d", "/var/spool/cron/crontabs")

		// One host through time, which has the crontab's own state folder.
		for _, tt := range []struct {
			name   string
			faults []string
			want   string
		}{
			{"idle", nil, ""},
			{"a job's warning", []string{"hbm-full"}, ""},
			{"a job's failure", []string{"multislice-hang"}, ""},
			{"a failure", []string{"dead-chip"}, "chip-status"},
			{"the same failure", []string{"dead-chip"}, ""},
			{"its end", nil, "PASS"},
			{"no verdict", []string{"no-sysfs"}, "chips-present"},
		} {
			t.Run(tt.name, func(t *testing.T) {
				h := startHost(t, "v4-8", tt.faults...)
				write(t, h.root+"/proc/sys/kernel/random/boot_id", read(t, "/proc/sys/kernel/random/boot_id"))
				write(t, "/etc/default/tpuprobe", strings.Replace(h.defaults(), "TPUPROBE_STATE=", "UNUSED=", 1))
				mail := runCron(t, crontab)
				if (mail == "") != (tt.want == "") || !strings.Contains(mail, tt.want) || strings.Contains(mail, "\x1b") {
					t.Errorf("want plain mail about %q, got %q", tt.want, mail)
				}
			})
		}
		contains(t, must(t, "tpuprobe", "history"), "chip-status")
	})
}

// runCron runs the daemon until the crontab's job has ended, and returns the mail that it sent.
func runCron(t *testing.T, crontab string) string {
	t.Helper()
	const sendmail, mailbox = "/usr/sbin/sendmail", "/run/mailbox"
	write(t, mailbox, "")
	write(t, sendmail, "#!/bin/sh\ncat >>"+mailbox+"\n")
	check(t, os.Chmod(sendmail, 0o755))
	write(t, "/etc/cron.d/tpuprobe", crontab)
	must(t, "rm", "-f", "/run/crond.reboot", "/dev/log")
	syslog := startSyslog(t, "CRON[")
	// Level 2 logs the end of a job, which comes after its mail.
	daemon(t, command(nil, "cron", "-f", "-L", "2"))
	await(t, syslog, "END (", "tpuprobe check")
	return read(t, mailbox)
}
