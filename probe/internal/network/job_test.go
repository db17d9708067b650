package network

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func TestAJobsPorts(t *testing.T) {
	root := t.TempDir()
	host, err := hostfs.New(root)
	err = errors.Join(err, os.WriteFile(root+"/list", []byte("p:8471, q:8471\r\n"), 0o644), os.WriteFile(root+"/other", []byte("KEY=1\n"), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	const two = "TPU_WORKER_HOSTNAMES=a,b TPU_WORKER_ID=0 "
	for _, tt := range []struct{ env, framework, listens, dials string }{
		{"", "jax 0.8.1", "8431", ""},
		{"TPU_WORKER_HOSTNAMES=localhost TPU_PROCESS_ADDRESSES=local MEGASCALE_COORDINATOR_ADDRESS=c MEGASCALE_NUM_SLICES=1", "jax 0.8.1", "8431", ""},
		{two + "TPU_PROCESS_BOUNDS=1,1,1", "jax 0.8.1", "8431", ""},
		{two, "jax 0.8.1", "8431 8471 8482", "a:8471 b:8471 a:8482"},
		{two, "jax 0.10.2.dev1", "8431 8471 8482", "a:8471 b:8471 a:8482"},
		{two, "jax 0.8.0", "8431 8471 8476", "a:8471 b:8471 a:8476"},
		{two, "torch-xla 2.8.0", "8431 8471", "a:8471 b:8471"},
		{two + "TPU_WORKER_ID=1 TPU_PROCESS_PORT=9000 JAX_COORDINATOR_PORT=1234", "", "8431 9000", "a:9000 b:9000 a:1234"},
		{two + "JAX_COORDINATOR_ADDRESS=c:1234", "jax 0.8.1", "8431 8471 1234", "a:8471 b:8471 c:1234"},
		{two + "TPU_PROCESS_ADDRESSES=[fd00::1]:8471,[fd00::1]:8472", "jax 0.8.1", "8431 8471 8482", "fd00::1:8471 fd00::1:8472 fd00::1:8482"},
		{two + "MEGASCALE_COORDINATOR_ADDRESS=a MEGASCALE_NUM_SLICES=1", "jax 0.8.1", "8431 8471 8482", "a:8471 b:8471 a:8482"},
		{two + "MEGASCALE_COORDINATOR_ADDRESS=c MEGASCALE_NUM_SLICES=2 MEGASCALE_SLICE_ID=1", "jax 0.8.1", "8431 8471 8080", "a:8471 b:8471 c:8080 c:8482"},
		{"MEGASCALE_COORDINATOR_ADDRESS=c:8081 MEGASCALE_NUM_SLICES=2", "torch-xla 2.8.0", "8431 8081", "c:8081"},
		{"MEGASCALE_COORDINATOR_ADDRESS=c:8081 MEGASCALE_PORT=8082 MEGASCALE_NUM_SLICES=2", "torch-xla 2.8.0", "8431 8082", "c:8081"},
		{"MEGASCALE_COORDINATOR_ADDRESS=c MEGASCALE_PORT=8081 MEGASCALE_NUM_SLICES=2", "torch-xla 2.8.0", "8431 8081", "c:8081"},
		{two + "TPU_PROCESS_ADDRESSES=x:1,y:1 TPU_PROCESS_ADDRESSES_PATH=/list", "jax 0.11.2", "8431 8471 8482", "p:8471 q:8471 p:8482"},
		{two + "TPU_PROCESS_ADDRESSES_PATH=/list", "jax 0.11.1", "8431 8471 8482", "a:8471 b:8471 a:8482"},
		{two + "TPU_PROCESS_ADDRESSES_PATH=/none", "jax 0.11.2", "8431", "error"},
		{two + "TPU_PROCESS_ADDRESSES_PATH=/other", "jax 0.11.2", "8431", "error"},
		{"TPU_WORKER_HOSTNAMES=localhost", "torch-tpu 0.2.0", "8431", ""},
		{two, "torch-tpu 0.2.0", "8431 8070 8071 29500", "a:8070 a:8071 b:8070 b:8071 a:29500"},
		{two + "TORCH_TPU_BASE_PORT=9000 MASTER_ADDR=m MASTER_PORT=7", "torch-tpu 0.2.0", "8431 9000 9001 7", "a:9000 a:9001 b:9000 b:9001 m:7"},
		{"TPU_WORKER_ID=1 TORCH_TPU_SLICEBUILDER_ADDRESSES=a:8471,b:8472", "", "8431 8472", "a:8471 b:8472 a:29500"},
	} {
		env := source.Environment(strings.Fields(tt.env))
		name, version, _ := strings.Cut(tt.framework, " ")
		job, err := readJobNetwork(t.Context(), &source.Input{FS: host, Env: env, Snapshot: &snapshot.Snapshot{
			Bus:      snapshot.Known(snapshot.Bus{Chips: []snapshot.Chip{{Generation: "7x"}}}, snapshot.Origin{}),
			Env:      snapshot.Known(env.Allowed(), snapshot.Origin{}),
			Software: snapshot.Known(snapshot.Software{Packages: []snapshot.Package{{Name: name, Version: version}}}, snapshot.Origin{}),
		}})
		var listens, dials []string
		if err != nil {
			dials = []string{"error"}
		}
		for _, p := range job.listens {
			listens = append(listens, fmt.Sprint(p.Port))
		}
		for _, p := range job.dials {
			dials = append(dials, fmt.Sprint(p.Host, ":", p.Port))
		}
		if strings.Join(listens, " ") != tt.listens || strings.Join(dials, " ") != tt.dials {
			t.Errorf("%s with %s listens on %v and dials %v", tt.env, tt.framework, listens, dials)
		}
	}
}

func TestBarredAddresses(t *testing.T) {
	for address, want := range map[string]bool{
		"169.254.169.254": true, "169.254.0.1": true, "fe80::1%eth0": true, "fd20:ce::254": true, "0.0.0.0": true, "224.0.0.1": true, "255.255.255.255": true,
		"10.0.0.1": false, "127.0.0.1": false, "fd20:1::1": false, "::1": false,
	} {
		if barred(netip.MustParseAddr(address)) != want {
			t.Errorf("%s: want barred to be %v", address, want)
		}
	}
}
