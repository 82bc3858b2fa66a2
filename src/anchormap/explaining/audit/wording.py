"""What the audit's parts tell, in the order in which their sentences stand."""

from anchormap.explaining.audit import added, probe_wording, shortcut_wording
from anchormap.explaining.findings import Told

TOLD: tuple[Told, ...] = (shortcut_wording.TOLD, added.TOLD, probe_wording.TOLD)
