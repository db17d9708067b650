package on

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/remote"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// The times of a watch are our choice.
const (
	// All hosts send a whole snapshot at one moment, this often, or soon after something has changed on one.
	judgeEvery, judgeSoon = 10 * time.Second, 3 * time.Second
	// Soon is later on a large slice, so that one host that flaps cannot keep this machine busy.
	soonPerHost = 25 * time.Millisecond
	// A host that works on an answer says so each second.
	silentAfter = 5 * time.Second
	// A frame waits this long for the hosts, at most.
	longestWait = time.Second

	// Frequent reads of the SDK can crash the control agent, and a new agent knows nothing of the last one's.
	sdkPause = time.Minute

	firstRedial, lastRedial = time.Second, 30 * time.Second
)

// A Watch makes the frames of the view of a slice. It keeps one connection to each host.
type Watch struct {
	Hosts
	Config health.Config
	Rate   time.Duration
	// Detail is what the page of one host shows.
	Detail snapshot.Request

	hurried chan struct{}
	members []*member

	mu      sync.Mutex // guards what follows, and the members
	focus   reports.Focus
	ballot  *ballot // nil between two
	changed bool    // a host has come, gone or changed since its part in the verdict
	verdict *health.SliceReport
	stacks  *reports.SliceStacks
	newDump bool // one has come since the stacks were compared
}

// A member is a host, and the last that was heard of it.
type member struct {
	*remote.Host
	index  int
	orders chan order
	conn   *remote.Conn // nil while there is none
	idle   bool         // it waits for an order
	lost   time.Time    // when its last connection ended
	err    error        // why it gives no answer

	seen sight
	// judged came with its last whole snapshot, and report has that one's verdict and first finding.
	judged *sight
	report health.Report
	// These are what it has sent for the page in focus.
	page *snapshot.Snapshot
	dump *dump
}

// An order is what one round wants of one host.
type order struct {
	whole bool
	focus reports.Focus // zero unless the host has a part in that page
	done  func()
}

// NewWatch returns a watch that has no connection yet.
func NewWatch(hosts Hosts, config health.Config, rate time.Duration, detail snapshot.Request) *Watch {
	w := &Watch{Hosts: hosts, Config: config, Rate: rate, Detail: detail, hurried: make(chan struct{}, 1)}
	w.ballot = newBallot(config, len(hosts.Hosts))
	for i, host := range hosts.Hosts {
		w.members = append(w.members, &member{Host: host, index: i, orders: make(chan order, 1)})
	}
	return w
}

// Focus has the next frames bring what a page needs. It may be called at any time.
func (w *Watch) Focus(f reports.Focus) {
	w.mu.Lock()
	w.focus, w.stacks = f, nil
	for _, m := range w.members {
		m.page, m.dump = nil, nil
	}
	w.mu.Unlock()
	w.hurry()
}

// hurry brings the next frame forward.
func (w *Watch) hurry() {
	select {
	case w.hurried <- struct{}{}:
	default:
	}
}

// Once returns a single frame, for which every host has answered or failed.
func (w *Watch) Once(ctx context.Context) reports.SliceFrame {
	w.each(ctx, func(i int, c *remote.Conn, err error) {
		if err == nil {
			err = w.obey(w.members[i], c, order{whole: true})
		}
		w.lose(w.members[i], err)
	})
	return w.frame()
}

// Run hands each frame to show, until ctx ends or show fails. All connections have then ended.
func (w *Watch) Run(ctx context.Context, show func(reports.SliceFrame) error) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, m := range w.members {
		following.Go(func() { w.follow(ctx, m) })
	}
	for judged := time.Now(); ; {
		next := time.After(w.Rate)
		answered, judging := w.beginRound(time.Since(judged))
		if judging {
			judged = time.Now()
		}
		select {
		case <-answered:
		case <-time.After(min(w.Rate, longestWait)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil // the connections that we have ended say nothing of the hosts
		}
		if err := show(w.frame()); err != nil {
			return err
		}
		select {
		case <-next:
		case <-w.hurried:
		case <-ctx.Done():
		}
	}
}

// beginRound gives an order to each host that is free for one, and returns a channel that is closed once those are through.
func (w *Watch) beginRound(sinceJudged time.Duration) (answered <-chan struct{}, began bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	soon := max(judgeSoon, soonPerHost*time.Duration(len(w.members)))
	due := sinceJudged >= judgeEvery || w.changed && sinceJudged >= soon
	if began = due && w.ballot == nil; began {
		w.ballot, w.changed = newBallot(w.Config, len(w.members)), false
	}
	var round sync.WaitGroup
	for i, m := range w.members {
		if !m.idle {
			continue
		}
		o := order{whole: w.ballot.awaits(i), done: round.Done}
		opened := w.focus == reports.Focus{Page: reports.HostPage, Host: i}
		if opened || w.focus.Page == reports.StacksPage && (o.whole || m.dump == nil) {
			o.focus = w.focus
		}
		round.Add(1)
		m.idle = false
		m.orders <- o
	}
	done := make(chan struct{})
	go func() {
		round.Wait()
		close(done)
	}()
	return done, began
}

// follow keeps a connection to one host.
func (w *Watch) follow(ctx context.Context, m *member) {
	for pause := firstRedial; ; pause = min(2*pause, lastRedial) {
		c, err := w.Dial(ctx, m.Host)
		if err == nil {
			began := time.Now()
			err = w.serve(ctx, m, c)
			if c.Close(); time.Since(began) > lastRedial {
				pause = firstRedial
			}
		}
		if ctx.Err() != nil {
			return
		}
		if w.lose(m, err); remote.Refused(err) {
			pause = lastRedial // that takes a person
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// serve passes orders on to a host until its connection ends.
func (w *Watch) serve(ctx context.Context, m *member, c *remote.Conn) error {
	o := order{whole: true, done: func() {}}
	for {
		err := w.obey(m, c, o)
		w.mu.Lock()
		m.idle = err == nil
		w.mu.Unlock()
		if o.done(); err != nil {
			return err
		}
		select {
		case o = <-m.orders:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// obey asks a host what an order wants, and takes in the answers.
func (w *Watch) obey(m *member, c *remote.Conn, o order) error {
	w.mu.Lock()
	m.conn = c
	flags := w.Flags
	if time.Since(m.lost) < sdkPause {
		flags = append(slices.Clone(flags), "--no-sdk")
	}
	w.mu.Unlock()
	q := look{Request: glanceRequest(), Brief: true}
	if o.whole {
		q = look{Flags: flags, Request: snapshot.Everything(), Past: true}
	}
	seen, whole, err := ask(c, q)
	var page *snapshot.Snapshot
	var stacks dump
	switch {
	case err != nil:
	case o.focus.Page == reports.HostPage:
		_, page, err = ask(c, look{Request: w.Detail.With(snapshot.Request{Sources: []snapshot.Source{snapshot.SourceLock}})})
	case o.focus.Page == reports.StacksPage:
		stacks, err = w.askStacks(c)
	}
	if err != nil {
		return err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	back := m.err != nil
	if m.seen, m.err = seen, nil; o.whole {
		w.judge(m, whole)
	}
	w.changed = w.changed || back || seen.Situation != m.judged.Situation
	if o.focus == w.focus && o.focus.Page == reports.HostPage {
		m.page = page
	} else if o.focus == w.focus && o.focus.Page == reports.StacksPage {
		m.dump, w.newDump = &stacks, true
	}
	return nil
}

// judge takes in a host's whole snapshot, and keeps little of it.
func (w *Watch) judge(m *member, s *snapshot.Snapshot) {
	if id, ok := s.WorkerID(); ok {
		m.Worker = id
	}
	report := health.Check(s, w.Config)
	m.judged, m.report = new(m.seen), health.Report{Status: report.Status, LeadRule: report.LeadRule}
	if lead, ok := report.Lead(); ok {
		m.report.Results = []health.Result{lead}
	}
	if w.ballot.awaits(m.index) {
		w.ballot.add(m.index, source(m.Host, s, nil))
		w.hurryFirstVerdict()
	}
}

// glanceRequest is what a cell shows. The scan tells whether a job has come or gone.
func glanceRequest() snapshot.Request {
	return snapshot.Request{
		Sources: []snapshot.Source{snapshot.SourceGRPC, snapshot.SourceProcesses, snapshot.SourceListeners},
		Metrics: []string{snapshot.MetricHBM, snapshot.MetricDuty},
	}
}

// lose notes that a host's connection has ended, and with an error that the host is silent.
func (w *Watch) lose(m *member, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if m.conn != nil {
		m.lost = time.Now()
	}
	if m.conn = nil; err != nil {
		w.changed = w.changed || m.err == nil && m.judged != nil
		m.err, m.page, m.dump = err, nil, nil
		w.hurryFirstVerdict()
	}
}

func (w *Watch) hurryFirstVerdict() {
	if w.verdict == nil && w.canCount() {
		w.hurry()
	}
}

// noteSilence takes a host for silent long before its connection is given up.
func (w *Watch) noteSilence(m *member) {
	if m.err == nil && m.conn != nil && m.conn.Quiet() > silentAfter {
		m.err, w.changed = fmt.Errorf("it has said nothing since %s", time.Now().Add(-m.conn.Quiet()).UTC().Format("15:04:05 MST")), true
	}
}
