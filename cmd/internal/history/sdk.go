package history

import (
	"context"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// longestSDKRead is how long others wait for a probe that has taken the turn, and may have been killed.
const longestSDKRead = 10 * time.Second

// An sdkTurn is the node's last reading of libtpu's SDK, and when a read last began.
type sdkTurn struct {
	Taken   time.Time           `json:"taken"`
	Reading snapshot.SDKReading `json:"reading"`
}

func (t sdkTurn) takenWithin(d time.Duration) bool {
	age := time.Since(t.Taken)
	return age >= 0 && age < d
}

func (t sdkTurn) underWay() bool {
	return t.Reading.Time.Before(t.Taken) && t.takenWithin(longestSDKRead)
}

// readTurn takes a file that cannot be read for none, as the next reading replaces it.
func (f folder) readTurn() sdkTurn {
	var st state
	if data, err := f.readFile(sdkFile); err != nil || st.decode(data) != nil {
		return sdkTurn{}
	}
	return st.turn
}

func (f folder) writeTurn(t sdkTurn) error {
	return f.replace(sdkFile, encode([]record{{Turn: &t}}), false)
}

// LastSDK implements [probe.SDKTurns]. It waits for a read that is under way.
func (m *Memory) LastSDK(ctx context.Context) snapshot.SDKReading {
	for {
		turn, err := visit(ctx, m, func(f folder) (sdkTurn, error) { return f.readTurn(), nil })
		if err != nil || !turn.underWay() {
			return turn.Reading
		}
		select {
		case <-ctx.Done():
			return turn.Reading
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// TakeSDK implements [probe.SDKTurns].
func (m *Memory) TakeSDK(ctx context.Context, metrics []string) bool {
	if !m.Writes() { // so it cannot ask the next reader for what the last one left out
		last := m.LastSDK(ctx)
		lacks := slices.ContainsFunc(metrics, func(name string) bool { return !last.Has(name) })
		return lacks || !last.Within(snapshot.SDKSpacing, time.Now())
	}
	taken, err := visit(ctx, m, func(f folder) (taken bool, err error) {
		err = f.locked(m.patience(), func() error {
			turn := f.readTurn()
			if turn.takenWithin(snapshot.SDKSpacing) {
				return nil
			}
			taken, turn.Taken = true, time.Now()
			return f.writeTurn(turn)
		})
		return taken, err
	})
	return taken || err != nil // a folder that cannot be used must not hide a dead link
}

// ShareSDK implements [probe.SDKTurns].
func (m *Memory) ShareSDK(ctx context.Context, reading snapshot.SDKReading) {
	if m.Writes() {
		// Recording the verdict tells the user of trouble with the folder.
		_, _ = visit(ctx, m, func(f folder) (struct{}, error) {
			return struct{}{}, f.locked(m.patience(), func() error { return f.writeTurn(sdkTurn{reading.Time, reading}) })
		})
	}
}

// dropReading forgets the values from before a repair, and still spaces out the next read.
func (f folder) dropReading() error {
	turn := f.readTurn()
	if turn.Taken.IsZero() {
		return nil
	}
	return f.writeTurn(sdkTurn{Taken: turn.Taken, Reading: snapshot.SDKReading{Time: turn.Taken}})
}
