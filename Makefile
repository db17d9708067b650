GO ?= go
VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),0.0.0-g$(shell git rev-parse --short HEAD 2>/dev/null || echo unknown))
# grpcnotrace drops gRPC's debug pages, whose templates keep the linker from pruning code.
GOTAGS ?= grpcnotrace
LDFLAGS ?= -X github.com/tpuprobe/tpuprobe/cmd/internal/cli.version=$(VERSION)
PACKAGES ?= ./...

.PHONY: build demo test lint bench generate clean

build:
	$(GO) build -tags '$(GOTAGS)' -ldflags '$(LDFLAGS)' -o bin/ ./cmd/tpuprobe ./cmd/faketpu

demo: build
	@docs/demo.sh

# Tests build the programs that they run, so Go's cache would miss a change to them.
# Many wait for a deadline, so more run at once than a small machine has cores.
test:
	$(GO) test -count=1 -parallel=8 $(TESTFLAGS) $(PACKAGES)

lint:
	$(GO) vet ./...
	golangci-lint run ./...

# TPU_INFO names tpu-info's executable, and AGAINST the commits, to compare with.
AGAINST ?= $(shell git log -1 --format=%h -- .ci/released)
bench: build
	$(GO) run ./cmd/internal/bench -tags '$(GOTAGS)' -against '$(AGAINST)' $(BENCHFLAGS) bin/tpuprobe

generate:
	$(GO) -C .tools run ./protogen ../libtpu/metricspb/metrics.proto
	$(GO) test ./cmd/internal/render -run TestDocs -update

clean:
	rm -rf bin dist

include deploy/package/package.mk
