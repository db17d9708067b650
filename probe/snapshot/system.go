package snapshot

import "time"

// System is what the host booted, and when. What could not be read is empty.
type System struct {
	Release string    `json:"release,omitempty"` // its name and build, from /etc/os-release
	Booted  time.Time `json:"booted,omitzero"`
}

// Image returns the name of the VM's boot image, or else of its operating system.
func (s *Snapshot) Image() string {
	if meta, _ := s.Metadata.Get(); meta.Image != "" {
		return meta.Image
	}
	system, _ := s.System.Get()
	return system.Release
}
