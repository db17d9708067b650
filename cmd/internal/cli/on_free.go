package cli

import (
	"context"

	"github.com/tpuprobe/tpuprobe/cmd/internal/free"
	"github.com/tpuprobe/tpuprobe/cmd/internal/on"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
)

// freeSlice is free for all hosts. It lists their holders, and asks once.
func (a *app) freeSlice(ctx context.Context, hosts on.Hosts, o free.Options, yes, asJSON bool) (err error) {
	style, unchanged := render.StyleOf(a.stdout), false
	report := hosts.Free(ctx, o, func(survey reports.SliceFree) (agreed bool) {
		question := render.SliceFreeQuestion(survey)
		agreed, err = a.agreeToFree(ctx, question, yes, asJSON, func(st render.Style) []byte { return render.SliceHolders(survey, st) })
		unchanged = !agreed && question != ""
		return agreed
	})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
	case asJSON:
		err = emitJSON(a, report)
	default:
		err = a.emit(render.SliceFreeVerdict(report, style, unchanged))
	}
	if err == nil && !report.Free {
		return exitCode(1)
	}
	return err
}
