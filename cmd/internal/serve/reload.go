package serve

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"time"
)

// Settings is a file that the server follows.
type Settings struct {
	// Read returns the file's content. It is nil for one that can be read only once, such as a pipe.
	Read func(context.Context) ([]byte, error)
	// Apply puts that content in force, or refuses it and changes nothing. It may run during a probe.
	Apply func([]byte) error
	// Loaded is the content that is in force at the start.
	Loaded []byte
	// Signal asks for the file to be read at once.
	Signal <-chan os.Signal
}

// lookEvery is how often the file is compared with what is in force.
const lookEvery = 2 * time.Second

// A content is what one look at the file gave.
type content struct {
	data    []byte
	trouble string
}

func (c content) equal(o content) bool { return c.trouble == o.trouble && bytes.Equal(c.data, o.data) }

// followSettings applies each change of the file, and then asks for a probe.
func (s *state) followSettings(ctx context.Context) {
	settings := s.cfg.Settings
	ticker := time.NewTicker(min(s.cfg.Interval, lookEvery))
	defer ticker.Stop()
	tried := content{data: settings.Loaded}
	seen := tried
	for {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-settings.Signal:
			asked = true
		case <-ticker.C:
		}
		now := s.look(ctx)
		// A file that is being written may be empty or half there, so a change must be seen twice.
		settled := now.equal(seen)
		if seen = now; ctx.Err() == nil && (asked || settled && !now.equal(tried)) {
			tried = now
			s.apply(now)
		}
	}
}

func (s *state) look(ctx context.Context) content {
	if s.cfg.Settings.Read == nil {
		return content{data: s.cfg.Settings.Loaded}
	}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	data, err := s.cfg.Settings.Read(ctx)
	if err != nil {
		return content{trouble: err.Error()}
	}
	return content{data: data}
}

func (s *state) apply(c content) {
	if c.trouble == "" {
		if err := s.cfg.Settings.Apply(c.data); err != nil {
			c.trouble = err.Error()
		}
	}
	s.badSettings.Store(c.trouble != "")
	if c.trouble != "" {
		s.cfg.Log.Error("keeping the last good config", slog.String("error", c.trouble))
		return
	}
	s.cfg.Log.Info("config reloaded")
	select {
	case s.probeNow <- struct{}{}:
	default: // one is asked for already
	}
}
