package software

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	megascaleWrong      = mendable("megascale-variables-wrong")
	megascaleIncomplete = mendable("megascale-variables-missing")
)

var megascaleEnv = &engine.HostRule{
	ID:   "megascale-env",
	Asks: "Are Megascale's variables right?",
	Checks: "Trips when MEGASCALE_SLICE_ID is not below MEGASCALE_NUM_SLICES or either is no number, and in a job of " +
		"several slices when MEGASCALE_PORT or MEGASCALE_COORDINATOR_ADDRESS is malformed. Warns when a later " +
		"slice has its coordinator on localhost, and when one of the variables is missing while " +
		"TPU_SKIP_MDS_QUERY rules the metadata out.",
	Why:    "Every slice waits until the coordinator has heard from each id below the count. Values left from an earlier, larger job make all of them hang.",
	Fix:    "Give all slices the same count and coordinator, and each its own id from 0. A job of one slice needs none of the variables.",
	Levels: engine.Levels{Preflight: engine.Fail},
	After:  []string{"chips-present"},
	Kinds:  []engine.Kind{megascaleWrong, megascaleIncomplete},
	Check:  withVariables(checkMegascale),
}

func checkMegascale(h *engine.Host, env snapshot.Env) engine.Finding {
	countVar, idVar := env.First(tpuenv.Slices), env.First(tpuenv.SliceID)
	coordinator, port := env.First(tpuenv.Coordinator), env.First(tpuenv.MegascalePort)
	if countVar.Value == "" && idVar.Value == "" {
		return engine.Skipped("no variable tells of several slices")
	}
	var fs engine.Findings
	const effect = "the slices wait until each of them has reached the coordinator"
	wrong := func(v snapshot.Variable, complaint, fix string) {
		fs.Add(failure(megascaleWrong, v.String()+" "+complaint, remedy{fix: fix + whereVariablesLive(h)}, effect))
	}
	count, err := strconv.Atoi(strings.TrimSpace(countVar.Value))
	if countVar.Value != "" && (err != nil || count < 1) {
		wrong(countVar, "is not a number of slices", "set it to how many slices the job has")
	}
	id, err := strconv.Atoi(strings.TrimSpace(idVar.Value))
	switch {
	case idVar.Value == "":
	case err != nil || id < 0:
		wrong(idVar, "is not a slice's number", "number the slices from 0")
	case count > 0 && id >= count:
		wrong(idVar, "is outside the "+phrase.Count(count, "slice")+" of "+countVar.String(),
			fmt.Sprintf("correct the count, or number the slices 0 to %d", count-1))
	}
	if count <= 1 && (id <= 0 || countVar.Value != "") {
		return fs.Or(engine.Passed("the job has one slice")) // GKE sets the variables for such a job too
	}

	if port.Value != "" && !isPort(port.Value) {
		wrong(port, "is not a port", "set it to the same port on every slice")
	}
	host := strings.TrimSpace(coordinator.Value)
	name, number, hasPort := strings.Cut(host, ":")
	switch isIPv6 := strings.Count(host, ":") > 1; {
	case coordinator.Value == "":
	case !phrase.MadeOf(host, "-_.:[]%") || !isIPv6 && (name == "" || hasPort && !isPort(number)):
		wrong(coordinator, "is not a host, or a host and a port", "set it to the first host of slice 0")
	case id > 0 && (name == "localhost" || name == "127.0.0.1"):
		fs.Add(warning(megascaleWrong, coordinator.String()+" names this host, and "+idVar.String()+" is not the first slice",
			remedy{fix: "set it to the first host of slice 0" + whereVariablesLive(h)}, "that works only if both slices share this host"))
	}
	missing := slices.DeleteFunc([]string{tpuenv.Slices, tpuenv.SliceID, tpuenv.Coordinator}, func(name string) bool { return env.First(name).Value != "" })
	if len(missing) > 0 && tpuenv.Enabled(env.First(tpuenv.NoMetadata)) {
		fs.Add(warning(megascaleIncomplete, "a job of several slices lacks "+strings.Join(missing, " and "),
			remedy{fix: "set the count, the slice's id and the coordinator on every host" + whereVariablesLive(h)}, effect))
	}
	return fs.Or(engine.Passed("the variables of a job of several slices agree"))
}

func isPort(s string) bool {
	n, err := strconv.ParseUint(strings.TrimSpace(s), 10, 16)
	return err == nil && n > 0
}
