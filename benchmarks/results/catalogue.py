"""Every scenario, by the name that the command line takes."""

from benchmarks.results import packing, repairing, spreading

_SMALL = (
    spreading.doubled,
    spreading.scale_up,
    spreading.grown,
    repairing.violations,
    repairing.singletons,
    packing.idle_pools,
    packing.managed_pools,
    packing.scale_down,
    packing.slow_starts,
    packing.stock,
    packing.mixed_gpus,
    repairing.upgrade,
    repairing.fragmented,
)
_LARGE = (spreading.spread_300, packing.pack_300)

SCENARIOS = {build.__name__.replace("_", "-"): build for build in _SMALL + _LARGE}
SMALL = [name for name, build in SCENARIOS.items() if build in _SMALL]
