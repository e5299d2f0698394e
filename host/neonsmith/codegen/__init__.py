"""Plans a model's memory, and renders its C."""

from neonsmith.codegen.balance import busiest_thread_share
from neonsmith.codegen.branches import conditions
from neonsmith.codegen.interface import Interface, WorkloadInfo, describe_workloads
from neonsmith.codegen.memory import plan_memory
from neonsmith.codegen.sources import Sources, completed_tensors, device_file, generate

__all__ = [
    "Interface",
    "Sources",
    "WorkloadInfo",
    "busiest_thread_share",
    "completed_tensors",
    "conditions",
    "describe_workloads",
    "device_file",
    "generate",
    "plan_memory",
]
