package logs

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The forms of a failure that tell nothing of its cause, and so are in no vocabulary.
const (
	tracebackHeader = "Traceback (most recent call last)"
	pythonFatal     = "Fatal Python error: "
	gcloudExit      = "Command execution on worker "
	gcloudStopped   = "Command killed by keyboard interrupt"
)

var (
	statuses = [...]string{
		"INTERNAL: ", "UNAVAILABLE: ", "ABORTED: ", "DEADLINE_EXCEEDED: ", "FAILED_PRECONDITION: ",
		"RESOURCE_EXHAUSTED: ", "INVALID_ARGUMENT: ", "UNIMPLEMENTED: ", "DATA_LOSS: ", "UNKNOWN: ",
		"PERMISSION_DENIED: ", "UNAUTHENTICATED: ",
	}
	fatalTexts = [...]string{
		"Check failed: ", "Check failure stack trace", "terminate called ", "panicked at ", "Non-OK-status: ", "LLVM ERROR: ",
	}
	// exitTexts stand before a launcher's number wherever they are.
	exitTexts = [...]string{
		"EXIT_CODE=", "command terminated with exit code ", "Exited with exit code ", "Process completed with exit code ",
		"Job entrypoint command failed with exit code ", "The command exited with status ",
		"Main process exited, code=exited, status=", "process to finish... (failed ",
	}
	// signals are those that end jobs, with Linux's numbers and a shell's words for them.
	signals = [...]struct {
		number      int
		name, words string
	}{
		{1, "SIGHUP", "Hangup"}, {2, "SIGINT", "Interrupt"}, {4, "SIGILL", "Illegal instruction"}, {6, "SIGABRT", "Aborted"},
		{7, "SIGBUS", "Bus error"}, {8, "SIGFPE", "Floating point exception"}, {9, "SIGKILL", "Killed"},
		{11, "SIGSEGV", "Segmentation fault"}, {13, "SIGPIPE", "Broken pipe"}, {15, "SIGTERM", "Terminated"},
	}
)

// formPhrases returns texts of which every line in a known form has one.
func formPhrases() (phrases []phrase) {
	add := func(s sign, texts ...string) {
		for _, text := range texts {
			phrases = append(phrases, phrase{text: text, known: -1, sign: s})
		}
	}
	add(formSign, slices.Concat(statuses[:], fatalTexts[:], exitTexts[:], dumpTexts[:])...)
	add(formSign, tracebackHeader, `.py", line `, pythonFatal, gcloudExit, gcloudStopped, "tpuprobe:", "tpuprobe[",
		"Error: ", "RayTaskError", "AssertionError", "MemoryError", "NotImplementedError", "Exception", "KeyboardInterrupt",
		"F0", "F1", "F2", ": F ", "FATAL", " received by PID ", " received at time=",
		"Killed", "Terminated", "Aborted  ", "Segmentation fault", "Bus error", "Illegal instruction", "(core dumped)")
	add(formSign, reportExit, reportCause)
	add(stepSign, stepTexts[:]...)
	add(nanSign, nanTexts[:]...)
	add(factSign, slices.Concat(idTexts[:], peerTexts[:], versionTexts[:])...)
	add(factSign, createdHeader, machineHeader, zoneHeader)
	return phrases
}

func containsAny(s string, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(s, text) })
}

func isStatus(body string) bool {
	return slices.ContainsFunc(statuses[:], func(status string) bool { return strings.HasPrefix(body, status) })
}

// HasStatus reports whether a text quotes a status of the runtime's, such as INTERNAL.
func HasStatus(text string) bool { return containsAny(text, statuses[:]...) }

// formOf returns the kind of a line that is not part of a traceback, and its exit if it has one.
func formOf(l *line) (Kind, *Exit) {
	text := strings.TrimSpace(l.body)
	switch {
	case l.signs&formSign == 0, l.level == Info, l.level == Warning: // it only quotes one
		return Message, nil
	case strings.Contains(text, "*** SIG") && strings.Contains(text, " received "), strings.HasPrefix(text, pythonFatal):
		return Crash, nil
	case l.level == FatalLevel:
		return Fatal, nil
	}
	if exit := exitOf(l.body); exit != nil {
		return Ended, exit
	}
	_, named := exceptionName(text)
	switch {
	case named, l.level == NoLevel && isStatus(l.body):
		return Exception, nil
	case l.level == NoLevel && containsAny(text, fatalTexts[:]...):
		return Fatal, nil
	case l.level == NoLevel && shaped(text, "[") && strings.Contains(text, "] FATAL: "): // a script gives up
		return Ended, &Exit{Status: UnknownStatus}
	}
	return Message, nil
}

// exitOf reads a shell's or a launcher's word on how a process ended.
func exitOf(body string) *Exit {
	text := strings.TrimSpace(body)
	switch {
	case text == gcloudStopped:
		return new(exitBySignal("SIGINT"))
	case strings.Contains(text, gcloudExit):
		return exitAfter(text, " failed with exit status ")
	case isReport(body):
		return exitInReport(text)
	case strings.Contains(text, exitTexts[0]) && !strings.HasPrefix(text, exitTexts[0]):
		return nil // a script sets the variable: "+ EXIT_CODE=1", "MAX_EXIT_CODE=1"
	}
	return cmp.Or(exitAfter(text, exitTexts[:]...), shellDeath(text))
}

// lastWord matches how launchers, test runners and scripts say that a job is over. These are
// anybody's words, and so count only at the end of a log.
var lastWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?i)" + strings.Join([]string{
		`(?:exit ?code:?|exit status|exited with (?:code|status)|return code) \[?(?P<status>\d{1,3})\b`,
		`(?:^\W*|[\]:] ?)(?:[a-z]+ )?(?P<failed>training|job(?: '\S+'| \d+)?|run|workload) (?:has )?failed\b`,
		`^(?:\++|\[\d+\][+-]? +) ?exit (?P<status>\d{1,3})\b`, // a shell that traces, or tells of a background job
		`^(?:zsh:|\[\d+\])[ +\d-]+(?P<failed>killed|segmentation fault|abort)`,
		`^make.*\] Error (?P<status>\d+)$`,
		`^=* ?[1-9]\d* (?:(?P<failed>failed|errors?)|(?P<passed>passed))\b.* in \d`, // pytest
		`^(?P<failed>FAILED) \(\w+=\d`,                                              // unittest
		`\(status: (?P<failed>FAILED)`,                                              // SkyPilot
		`JOB \d+ .*(?P<failed>CANCELLED) AT`,                                        // Slurm
	}, "|"))
})

// exitInLastLine reads the last line of a log, or returns nil.
func exitInLastLine(text string) *Exit {
	for i, part := range lastWord().FindStringSubmatch(text) {
		switch name := lastWord().SubexpNames()[i]; {
		case part == "":
		case name == "status":
			return &Exit{Status: number(part)}
		case name == "failed":
			return &Exit{Status: UnknownStatus}
		case name == "passed":
			return &Exit{}
		}
	}
	return nil
}

// exitAfter returns the exit whose status follows one of some texts, or nil.
func exitAfter(text string, before ...string) *Exit {
	for _, words := range before {
		if status, ok := numberAfter(text, words); ok {
			return &Exit{Status: status}
		}
	}
	return nil
}

func exitBySignal(name string) Exit {
	for _, s := range signals {
		if s.name == name {
			return Exit{Status: 128 + s.number, Signal: name}
		}
	}
	return Exit{Status: UnknownStatus, Signal: name}
}

// By returns the signal that ended the process, or that a shell would mean by its status, or "".
func (e Exit) By() string {
	for _, s := range signals {
		if e.Signal == "" && e.Status == 128+s.number {
			return s.name
		}
	}
	return e.Signal
}

// String says how the process ended, as "the job exited with code 3".
func (e Exit) String() string {
	switch {
	case e.Refusal != nil:
		return notStarted + e.Refusal.Summary
	case e.Signal != "":
		return "the job was ended by " + e.Signal
	case e.Status == UnknownStatus:
		return "the job was reported as failed"
	case e.By() != "":
		return "the job exited with code " + strconv.Itoa(e.Status) + ", which stands for " + e.By()
	}
	return "the job exited with code " + strconv.Itoa(e.Status)
}

// shellDeath reads a shell's or srun's word on a child that a signal ended: "Killed", or
// "run.sh: line 3: 4711 Killed    python train.py".
func shellDeath(text string) *Exit {
	if _, rest, ok := strings.Cut(text, ": line "); ok {
		text = strings.TrimLeft(rest, "0123456789: ")
	} else if _, rest, ok := strings.Cut(text, ": task"); ok && strings.HasPrefix(text, "srun: ") {
		text = strings.TrimLeft(rest, "s0123456789,-: ")
	}
	for _, s := range signals {
		rest, ok := strings.CutPrefix(text, s.words)
		if ok && (rest == "" || strings.HasPrefix(rest, "  ") || strings.HasPrefix(rest, " (core dumped)")) {
			return new(exitBySignal(s.name))
		}
	}
	return nil
}

// exitWorker returns the worker that gcloud or srun names with an exit.
func exitWorker(text string) int {
	for _, before := range [...]string{gcloudExit, ": task "} {
		if id, ok := numberAfter(text, before); ok {
			return id
		}
	}
	return NoWorker
}
