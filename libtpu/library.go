package libtpu

import "context"

// A Library is a libtpu.so, or any other PJRT plugin, and the place to load it.
type Library struct {
	Path string

	// InProcess loads the library into this process for good, where a crash in
	// it ends the program. Such calls run one at a time, and one that outlives
	// its context holds up the later ones. Otherwise each call starts a child
	// of the same binary, which needs [Main].
	InProcess bool

	// Flags, if not empty, stand in for this process's LIBTPU_INIT_ARGS.
	Flags string
}

// A request is one call's work. Exactly one field is set.
type request struct {
	Describe *Shape           `json:",omitempty"`
	ReadSDK  *sdkRequest      `json:",omitempty"`
	Exercise *exerciseRequest `json:",omitempty"`
}

// serve does the work in this process. It reports as it goes, so that a crash
// loses only what was under way. The last event is the end.
func (r request) serve(path string, report func(event)) {
	report(at(stageLoad))
	var err error
	switch {
	case r.Describe != nil:
		err = describe(path, *r.Describe, report)
	case r.ReadSDK != nil:
		err = readSDK(path, r.ReadSDK.Names, report)
	case r.Exercise != nil:
		err = exercise(path, *r.Exercise, report)
	}
	report(event{End: &ending{Failure: failureOf(err)}})
}

// observe serves a request that must leave the host as it is.
func (l Library) observe(ctx context.Context, r request) (*transcript, error) {
	// Either variable keeps libtpu from taking the lock.
	harmless := l.unobtrusive("TPU_LOAD_LIBRARY=1", "ALLOW_MULTIPLE_LIBTPU_LOAD=1")
	t := newTranscript(nil)
	if l.InProcess {
		return t, runInProcess(ctx, l.Path, r, harmless, t)
	}
	return t, runInChild(ctx, l.Path, r, harmless, t)
}
