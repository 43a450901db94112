"""Schedules, which map a KernelSpec and a Target to guarded passes, by structure and never by name."""

from codegen.ir.spec import KernelSpec
from codegen.schedule.base import Schedule
from codegen.schedule.pointwise import PointwiseSchedule
from codegen.schedule.reduction import ReductionSchedule

# The most specialized first.
SCHEDULES: tuple[Schedule, ...] = (ReductionSchedule(), PointwiseSchedule())


def select_schedule(spec: KernelSpec) -> Schedule:
    return next(schedule for schedule in SCHEDULES if schedule.accepts_spec(spec))
