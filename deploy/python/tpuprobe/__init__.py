"""Is this Cloud TPU host fit to run a job? If not, why, and what fixes it?

    tpuprobe.check("preflight").raise_for_status()
    wandb.log(tpuprobe.metrics().flat())

Each call runs the tpuprobe binary and decodes its JSON, so libtpu, gRPC and
protobuf never enter this process. Keyword arguments are the command's flags.
"""

from ._commands import check, check_slice, explain, metrics, snapshot, stacks, topology
from ._errors import Error
from ._explanation import Event, Explanation
from ._metrics import Chip, Cores, CoreState, Device, Gap, Holder, Metric, Metrics, Point
from ._report import CheckFailed, Report, Result, Silence, SliceReport, Subjects
from ._slice import Load, SliceHost, SliceMetrics
from ._snapshot import Snapshot
from ._stacks import Frame, HostStacks, Process, SliceStacks, Stacks, Thread
from ._stream import Stream, stream
from ._topology import Library, Topology, TopologyDevice

__all__ = [
    "CheckFailed",
    "Chip",
    "CoreState",
    "Cores",
    "Device",
    "Error",
    "Event",
    "Explanation",
    "Frame",
    "Gap",
    "Holder",
    "HostStacks",
    "Library",
    "Load",
    "Metric",
    "Metrics",
    "Point",
    "Process",
    "Report",
    "Result",
    "Silence",
    "SliceHost",
    "SliceMetrics",
    "SliceReport",
    "SliceStacks",
    "Snapshot",
    "Stacks",
    "Stream",
    "Subjects",
    "Thread",
    "Topology",
    "TopologyDevice",
    "check",
    "check_slice",
    "explain",
    "metrics",
    "snapshot",
    "stacks",
    "stream",
    "topology",
]
